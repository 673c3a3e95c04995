"""All that has been learned on one basis: the heads' sums, and the experts solved from them."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from stream_elm.model.basis import Basis
from stream_elm.model.experts import Experts, Odds
from stream_elm.model.statistics import Statistics
from stream_elm.network import logistic, sampling
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.heads import Heads
from stream_elm.network.logistic import Logistic
from stream_elm.network.memory import Memory
from stream_elm.schema.batch import PLACE, STREAM, WIDE
from stream_elm.schema.lessons import Lessons
from stream_elm.tables.state import CODES

MOST_DIRECT = 256  # columns that the logistic head sees beside its nodes


@dataclass
class Fit:
    basis: Basis
    heads: Heads
    logistic: Logistic | None
    experts: Experts
    flat: Ints  # the columns that had one value when the basis was made
    habits: Ints  # the numbers that are most worth a mean for each key

    @classmethod
    def blank(cls) -> "Fit":
        basis, none = Basis.blank(), np.zeros(0, np.int64)
        betas, memory = np.zeros((2, 0, 1), np.float32), Memory.empty(np.zeros(0))
        experts = Experts(basis.encoder, basis.layer, betas, Odds.none(), memory)
        return cls(basis, Heads.empty(1, 0), None, experts, none, none)

    def __deepcopy__(self, _: object) -> "Fit":
        heads, logistic = copy.deepcopy((self.heads, self.logistic))
        return replace(self, heads=heads, logistic=logistic, experts=self.experts.frozen())

    def add_class(self) -> None:
        self.basis = replace(self.basis, n_classes=self.basis.n_classes + 1)
        self.heads.add_class()
        self.logistic = None
        self.experts = self.experts._replace(odds=odds_of(self.basis, None))

    def latest(self, count: int, learned: int) -> Statistics:
        """Of the latest rows, the last of which was row `learned`."""
        rows = self.experts.memory.latest(count)
        lots = sampling.lots(np.arange(learned - len(rows[1]), learned)) if self.logistic else None
        return Statistics.of(self.basis, self.experts.odds, rows, lots)

    def add(self, statistics: Statistics) -> None:
        statistics.check(self.basis)
        self.heads.add(statistics.squares, statistics.rows)
        if self.logistic and statistics.log_loss:
            self.logistic.add(statistics.log_loss, statistics.rows)

    def restart_short_head(self, latest: Statistics) -> None:
        self.heads.flush()
        self.heads.short.add(latest.squares)

    def solve(self, delay: int) -> None:
        odds = self.experts.odds
        if self.logistic:
            self.logistic.solve()
            odds = odds_of(self.basis, self.logistic)
        betas = self.heads.solve(delay, self.experts.betas)
        self.experts = self.experts._replace(betas=betas, odds=odds)


def fitted_logistic(basis: Basis, sample: Lessons, gradients: Floats, old: Experts) -> Logistic:
    """It starts from the wide model's logit, and its Newton steps from the old head's."""
    codes, offsets = basis.encoder.encode(sample.entries), np.zeros(len(gradients))
    wide, direct = wide_logits(basis)
    offsets[wide] = direct[1]
    order = np.argsort(np.where(offsets, -np.inf, -gradients), kind="stable")
    head = Logistic.untrained(np.sort(order[:MOST_DIRECT]), offsets, len(basis.layer.bias))
    inputs = logistic.inputs(codes[:, head.columns], basis.layer.outputs(codes))
    start = inputs @ head.prior
    if old.odds.is_logistic():
        old_codes = old.encoder.encode(sample.entries)
        start = old.odds.logits(old_codes, old.layer.outputs(old_codes))[:, 1].astype(np.float64)
    head.fit(inputs, sample.labels, sample.weights, start)
    return head


def odds_of(basis: Basis, logistic: Logistic | None) -> Odds:
    if logistic:
        direct, nodes = np.split(np.outer((0, 1), logistic.beta), [len(logistic.columns)], axis=1)
        return Odds(logistic.columns, direct.astype(np.float32), nodes.astype(np.float32))
    columns, direct = wide_logits(basis)
    if basis.n_classes < 3 or not len(columns):
        return Odds.none()
    return Odds(columns, direct.astype(np.float32), np.zeros((len(direct), 0), np.float32))


def wide_logits(basis: Basis) -> tuple[Ints, Floats]:
    """The columns of the wide model's channels, and what each adds to each class's logit."""
    encoder = basis.encoder
    columns = np.flatnonzero(encoder.slots & ~PLACE == STREAM | WIDE)
    bits = CODES[: basis.n_classes, None] >> (encoder.slots[columns] & PLACE) & 1
    return columns, bits * encoder.scale[columns]
