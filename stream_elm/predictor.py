"""All that a prediction needs: the encoder, the layer, the heads' β and the memory."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from stream_elm.network.arrays import Floats, Ints, composite
from stream_elm.network.blend import combine
from stream_elm.network.layer import Layer, score_heads
from stream_elm.network.memory import Memory, confine, vote
from stream_elm.schema.encoder import Encoder, encode
from stream_elm.schema.vocabulary import Rows

SCORING_ROWS = 256  # scored at once, which bounds the memory that a large frame takes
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

    def head_scores(self, codes: Floats, n_classes: int) -> Floats:
        """Rows × experts × classes, with the votes left at zero."""
        scores = np.zeros((len(codes), N_EXPERTS, n_classes))
        score_heads(codes, self.layer.weights, self.layer.bias, self.betas, scores)
        return scores

    def add_votes(self, codes: Floats, hidden: Ints, scores: Floats) -> None:
        """Complete `head_scores`. Row `r` does not see the `hidden[r]` latest rows."""
        vote(codes, hidden, *self.memory.arrays, self.memory.count, scores)

    def experts(self, rows: Rows, chosen: Ints, n_classes: int) -> Floats:
        """All the experts' scores for some of the rows, as a prediction would have them."""
        codes = self.encoder.encode(rows)[chosen]
        confine(codes, self.memory.metric)
        scores = self.head_scores(codes, n_classes)
        self.add_votes(codes, np.zeros(len(codes), np.int64), scores)
        return scores

    def decide(self, rows: Rows, blend: Floats, shift: Floats, logits: Floats) -> int:
        """Fill in `logits` (rows × classes). Return the last row's decision."""
        layer, memory = self.layer, self.memory
        return _decide(
            *rows, *self.encoder.arrays, layer.weights, layer.bias, self.betas,
            *memory.arrays, memory.count, blend, shift, logits,
        )  # fmt: skip

    def logits(self, rows: Rows, blend: Floats, shift: Floats) -> Floats:
        logits = np.empty((rows.size, len(shift)))
        self.decide(rows, blend, shift, logits)
        return logits

    def importance(self) -> Floats:
        """Each column's importance to the two heads, over the latest rows."""
        codes = self.memory.latest(IMPORTANCE_ROWS)[0]
        return self.layer.importance(codes, self.betas.sum(axis=0).T)

    def frozen(self) -> "Predictor":
        """A copy that further learning leaves alone. Only the memory is changed in place."""
        return replace(self, memory=copy.deepcopy(self.memory))

    def renumbered(self, new_tokens: Ints) -> "Predictor":
        return replace(self, encoder=replace(self.encoder, tokens=new_tokens[self.encoder.tokens]))


@composite
def _decide(
    starts: Ints, tokens: Ints, values: Floats,
    column_of: Ints, centre: Floats, scale: Floats, usual: Floats, linked: Ints, precision: Floats,
    node_weights: Floats, bias: Floats, betas: Floats,
    codes: Floats, norms: Floats, labels: Ints, weights: Floats, metric: Floats, count: int,
    blend: Floats, shift: Floats, logits: Floats,
) -> int:  # fmt: skip
    """A whole prediction in one call, since each call from Python costs as much as its work."""
    if not logits.size:
        return -1
    for first in range(0, len(logits), SCORING_ROWS):
        part = starts[first : first + SCORING_ROWS + 1]
        queries = encode(part, tokens, values, column_of, centre, scale, usual, linked, precision)
        confine(queries, metric)
        scores = np.zeros((len(queries), N_EXPERTS, len(shift)))
        score_heads(queries, node_weights, bias, betas, scores)
        hidden = np.zeros(len(queries), np.int64)
        vote(queries, hidden, codes, norms, labels, weights, metric, count, scores)
        combine(scores, blend, shift, logits[first : first + SCORING_ROWS])
    best = 0
    for label in range(len(shift)):
        if logits[-1, label] > logits[-1, best]:
            best = label
    return best
