"""All that has been learned on one basis: the heads' sums, and the experts solved from them."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from stream_elm.model.basis import Basis
from stream_elm.model.experts import Experts, Odds
from stream_elm.model.odds import odds_of
from stream_elm.model.statistics import Statistics
from stream_elm.network import sampling
from stream_elm.network.arrays import Ints
from stream_elm.network.heads import Heads
from stream_elm.network.logistic import Logistic
from stream_elm.network.memory import Memory
from stream_elm.network.trees import Trees
from stream_elm.schema.batch import FORM, PROFILE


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
        experts = Experts(basis.encoder, basis.layer, betas, Odds.none(), Trees.none(), memory)
        return cls(basis, Heads.empty(1, 0), None, experts, none, none)

    def __deepcopy__(self, _: object) -> "Fit":
        heads, logistic = copy.deepcopy((self.heads, self.logistic))
        return replace(self, heads=heads, logistic=logistic, experts=self.experts.frozen())

    def table_columns(self) -> int:
        """How many of the tables' logits the logistic head has to go by."""
        return (
            int(np.count_nonzero(self.basis.encoder.slots & FORM >= PROFILE))
            if self.logistic
            else 0
        )

    def add_class(self) -> None:
        self.basis = replace(self.basis, n_classes=self.basis.n_classes + 1)
        self.heads.add_class()
        self.logistic = None
        self.experts = self.experts._replace(odds=odds_of(self.basis, None), trees=Trees.none())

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
