"""All that a prediction needs: the encoder, the layer, the heads' β and the memory."""

from dataclasses import dataclass, replace

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.blend import probabilities
from stream_elm.network.layer import Layer, score_heads
from stream_elm.network.memory import Memory
from stream_elm.schema.encoder import Encoder
from stream_elm.schema.vocabulary import Rows

SCORING_ROWS = 4096  # scored at once, which bounds the memory that a large frame takes
IMPORTANCE_ROWS = 256  # the latest, over which gradients are averaged
N_EXPERTS = 4  # the two heads, then the memory's two votes


@dataclass
class Predictor:
    encoder: Encoder
    layer: Layer
    betas: Floats  # heads × classes × nodes, in float32
    memory: Memory

    @classmethod
    def blank(cls) -> "Predictor":
        none = np.zeros(0)
        encoder = Encoder(
            np.zeros(0, np.int32), none, none, none.astype(np.float32),
            np.zeros(0, np.int64), np.zeros((0, 0)),
        )  # fmt: skip
        return cls(encoder, Layer.constant(0), np.zeros((2, 0, 1), np.float32), Memory.empty(none))

    def experts(
        self, rows: Rows, n_classes: int, hidden: Ints | None = None, votes: bool = True
    ) -> Floats:
        """Scores, as rows × experts × classes. Row `r` does not see the `hidden[r]` latest."""
        codes = self.encoder.encode(rows)
        scores = np.zeros((len(codes), N_EXPERTS, n_classes))
        score_heads(codes, self.layer.weights, self.layer.bias, self.betas, scores)
        if votes and n_classes:
            unseen = np.zeros(len(codes), np.int64) if hidden is None else hidden
            self.memory.vote(codes, unseen, scores)
        return scores

    def probabilities(self, rows: Rows, blend: Floats, shift: Floats) -> Floats:
        if rows.size <= SCORING_ROWS:
            return probabilities(self.experts(rows, len(shift)), blend, shift)
        parts = (rows.part(at, at + SCORING_ROWS) for at in range(0, rows.size, SCORING_ROWS))
        return np.concatenate([self.probabilities(part, blend, shift) for part in parts])

    def answers(self, rows: Rows, blend: Floats, shift: Floats) -> tuple[Floats, Ints]:
        """The calibrated probabilities, and the decisions."""
        experts = self.experts(rows, len(shift))
        calibrated = probabilities(experts, blend, np.zeros(len(shift)))
        if not len(shift):
            return calibrated, np.zeros(0, np.int64)
        return calibrated, probabilities(experts, blend, shift).argmax(axis=1)

    def importance(self) -> Floats:
        """Each column's importance to the two heads, over the latest rows."""
        codes = self.memory.latest(IMPORTANCE_ROWS)[0]
        return self.layer.importance(codes, self.betas.sum(axis=0).T)

    def frozen(self) -> "Predictor":
        """A copy that further learning leaves alone. Only the memory is changed in place."""
        return replace(self, memory=self.memory.copy())

    def renumbered(self, new_tokens: Ints) -> "Predictor":
        return replace(self, encoder=replace(self.encoder, tokens=new_tokens[self.encoder.tokens]))
