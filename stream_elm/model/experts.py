"""The experts, each of which gives every class a score, and a whole prediction in one call."""

from typing import NamedTuple

import numpy as np

from stream_elm.network import sampling
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.blend import combine
from stream_elm.network.compiler import direct, kernel
from stream_elm.network.layer import Layer, activate, dot
from stream_elm.network.memory import Memory, confine, vote
from stream_elm.network.trees import Trees, add_up
from stream_elm.schema.batch import Entries
from stream_elm.schema.encoder import Encoder, encode
from stream_elm.schema.lessons import Lessons

N_EXPERTS = 7
LONG, SHORT, ODDS, TREES, SHARE, RECENT, NEAREST = range(N_EXPERTS)  # their order is stored
SCORE_RANGE = (-1.0, 2.0)  # targets are 0 and 1; far beyond them a ridge head is extrapolating
# A logit of this size counts as a score of 1, and one that far below the best as no lower. Odds of
# 160,000 to 1 then lie at the end of the densities' grid.
ODDS_SCALE, ODDS_REACH = 8.0, 12.0
SCORING_ROWS = 256  # scored at once, which bounds the memory that a large frame takes
ALL_EXPERTS, NO_VOTES = np.ones(N_EXPERTS), np.zeros(N_EXPERTS)


class Odds(NamedTuple):
    """The expert whose scores are logits: the logistic head, or for many classes the wide model."""

    columns: Ints
    direct: Floats  # classes × those columns, in float32
    nodes: Floats  # classes × the first nodes

    @classmethod
    def none(cls) -> "Odds":
        return cls(np.zeros(0, np.int64), *np.zeros((2, 0, 0), np.float32))

    def is_logistic(self) -> bool:
        return bool(self.nodes.size)

    def logits(self, codes: Floats, outputs: Floats) -> Floats:
        nodes = outputs[:, : self.nodes.shape[1]]
        return codes[:, self.columns] @ self.direct.T + nodes @ self.nodes.T


class Experts(NamedTuple):
    """Only the memory is ever changed in place."""

    encoder: Encoder
    layer: Layer
    betas: Floats  # ridge heads × classes × nodes, in float32
    odds: Odds
    trees: Trees  # they give the second of two classes a logit
    memory: Memory

    def frozen(self) -> "Experts":
        return self._replace(memory=self.memory.copy())

    def logits(self, rows: Entries) -> Floats:
        """The logistic head's, for the second class."""
        codes = self.encoder.encode(rows)
        return self.odds.logits(codes, self.layer.outputs(codes))[:, 1].astype(np.float64)

    def surprises(self, lessons: Lessons) -> Floats:
        return sampling.surprises(self.logits(lessons.entries), lessons.labels)

    def scores(self, codes: Floats, n_classes: int, unseen: Ints | None = None) -> Floats:
        """Rows × experts × classes. Without `unseen`, the votes are left at zero.

        Otherwise row `r` does not see the `unseen[r]` latest rows. `codes` are confined in place.
        """
        scores = np.zeros((len(codes), N_EXPERTS, n_classes))
        if unseen is None:
            _score(self, codes, np.zeros(0, np.int64), NO_VOTES, scores)
        else:
            _score(self, codes, unseen, ALL_EXPERTS, scores)
        return scores


@kernel
def score(experts: Experts, codes: Floats, unseen: Ints, wanted: Floats, out: Floats) -> None:
    _, layer, betas, odds, trees, memory = experts
    outputs = np.empty(len(layer.bias), np.float32)
    chosen = np.empty(len(odds.columns), np.float32)
    for row in range(len(codes)):
        confine(codes[row], memory.metric)
        activate(layer, codes[row], outputs)
        for head in range(len(betas)):
            for label in range(betas.shape[1]):
                found = dot(outputs, betas[head, label])
                out[row, head, label] = min(max(found, SCORE_RANGE[0]), SCORE_RANGE[1])
        for at in range(len(chosen)):
            chosen[at] = codes[row, odds.columns[at]]
        logits, top = out[row, ODDS], -np.inf
        for label in range(len(odds.direct)):
            logits[label] = dot(odds.direct[label], chosen) + dot(odds.nodes[label], outputs)
            top = max(top, logits[label])
        for label in range(len(logits) if len(odds.direct) else 0):
            below = logits[label] - top if label < len(odds.direct) else -ODDS_REACH
            logits[label] = max(below, -ODDS_REACH) / ODDS_SCALE
        if len(trees.leaves):
            logit = min(max(add_up(trees, codes[row]), -ODDS_REACH), ODDS_REACH)
            out[row, TREES, 1], out[row, SHARE, 1] = logit / ODDS_SCALE, trees.base / ODDS_SCALE
    vote(memory, codes, unseen, wanted, out)


_score = direct(score)


@direct
@kernel
def predict(experts: Experts, rows: Entries, blend: Floats, shift: Floats, logits: Floats) -> int:
    """Fill in `logits` (rows × classes). Return the last row's decision, or -1 if it has none."""
    if not logits.size:
        return -1
    for first in range(0, len(logits), SCORING_ROWS):
        part = Entries(rows.starts[first : first + SCORING_ROWS + 1], rows.slots, rows.values)
        codes = encode(experts.encoder, part)
        scores = np.zeros((len(codes), N_EXPERTS, len(shift)))
        score(experts, codes, np.zeros(len(codes), np.int64), blend, scores)
        combine(scores, blend, shift, logits[first : first + SCORING_ROWS])
    best = 0
    for label in range(len(shift)):
        if logits[-1, label] > logits[-1, best]:
            best = label
    return best
