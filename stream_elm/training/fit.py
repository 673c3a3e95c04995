"""All that has been learned on one basis, and the statistics by which it learns more."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from stream_elm.experts.basis import Basis
from stream_elm.experts.ensemble import Ensemble
from stream_elm.experts.expert import RowsToLearn
from stream_elm.experts.memory import EncodedRows
from stream_elm.experts.sums import Sums
from stream_elm.kernels.arrays import Ints, no_ints
from stream_elm.rows.forms import are_logits
from stream_elm.rows.labelled import LabelledRows
from stream_elm.training.schedule import BATCH


@dataclass(frozen=True)
class Statistics:
    """The experts' sums over some rows. They add, so any thread or machine can compute them."""

    basis: Basis
    n_rows: int
    sums: tuple[Sums | None, ...]  # one for each expert; None if it learns only at rebuilds

    @classmethod
    def of(
        cls, basis: Basis, ensemble: Ensemble, rows: EncodedRows, first_position: int | None = None
    ) -> "Statistics":
        """Sum up rows. Given their place in the stream, an expert may use only a sample."""
        hidden = basis.layer.outputs(rows.codes)
        to_learn = RowsToLearn(
            rows.codes, hidden, rows.labels, rows.weights, basis.n_classes, first_position
        )
        sums = tuple(expert.summarise(to_learn) for expert in ensemble.experts)
        return cls(basis, len(rows.labels), sums)

    def check(self, basis: Basis) -> None:
        """Raise ValueError unless these are sums on that basis."""
        if self.basis is not basis and self.basis.fingerprint != basis.fingerprint:
            raise ValueError("statistics of different bases cannot be added")

    def __add__(self, other: "Statistics") -> "Statistics":
        self.check(other.basis)
        pairs = zip(self.sums, other.sums, strict=True)
        sums = tuple(left + right if left and right else None for left, right in pairs)
        return Statistics(self.basis, self.n_rows + other.n_rows, sums)


class SignedStatistics(NamedTuple):
    statistics: Statistics
    sign: int  # 1 to add them, and -1 to take them away


@dataclass
class Fit:
    """An ensemble that goes on learning, and what its rebuild found out about the columns."""

    ensemble: Ensemble
    n_classes: int
    constant_columns: Ints  # those that had only one value
    telling_numbers: Ints  # the attributes whose numbers told the most, the best first
    basis: Basis = field(init=False)

    def __post_init__(self) -> None:
        self.basis = Basis(self.ensemble.encoder, self.ensemble.layer, self.n_classes)

    @classmethod
    def blank(cls) -> "Fit":
        return cls(Ensemble.untrained(Basis.blank()), 0, no_ints(), no_ints())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Fit":
        twin = copy.copy(self)
        twin.ensemble = copy.deepcopy(self.ensemble, memo)
        return twin

    def has_regression(self) -> bool:
        """Return whether the logistic head is a regression of its own."""
        return self.ensemble.logistic.is_regression()

    def n_logit_columns(self) -> int:
        """Return how many of the feature stages' logits that regression has to go by."""
        if not self.has_regression():
            return 0
        return int(np.count_nonzero(are_logits(self.basis.encoder.features)))

    def add_class(self) -> None:
        self.n_classes += 1
        self.basis = replace(self.basis, n_classes=self.n_classes)
        old = self.ensemble
        experts = [expert.with_new_class(self.basis) for expert in old.experts]
        self.ensemble = Ensemble(old.encoder, old.layer, old.memory, experts)

    def latest_statistics(self, count: int, learned: int) -> Statistics:
        """Sum up the memory's latest rows, after which the stream has had `learned` rows."""
        rows = self.ensemble.memory.latest(count)
        return Statistics.of(self.basis, self.ensemble, rows, learned - len(rows.labels))

    def add(self, statistics: Statistics) -> None:
        """Decay each accumulator by a mini-batch's rows, and add their sums."""
        statistics.check(self.basis)
        for expert, sums in zip(self.ensemble.experts, statistics.sums, strict=True):
            if sums:
                for own, half_life in expert.accumulators():
                    own.add(sums, keep=0.5 ** (statistics.n_rows / half_life))
                expert.note_added(statistics.n_rows)

    def catch_up(self, rows: LabelledRows, label_delay: int) -> None:
        """Learn rows that came while another fit was in use."""
        for start in range(0, rows.size, BATCH.longest):
            batch = rows.part(start, start + BATCH.longest)
            codes = self.basis.encoder.encode(batch.entries)
            self.ensemble.memory.add(codes, batch.labels, batch.weights)
            self.add(self.latest_statistics(batch.size, int(batch.positions[-1]) + 1))
        self.solve(label_delay)

    def add_long_run(self, parts: list[SignedStatistics]) -> None:
        """Add the sums of a run of rows that may be longer than a half-life.

        Had they come one by one, the first would have decayed while the rest came. So they are
        added with the mean of the weights that they would have been left with.
        """
        n_rows = sum(sign * statistics.n_rows for statistics, sign in parts)
        if not n_rows:
            return
        for index, expert in enumerate(self.ensemble.experts):
            for own, half_life in expert.accumulators():
                keep = 0.5 ** (n_rows / half_life)
                mean_weight = (1 - keep) / (math.log(2) * n_rows / half_life)
                for statistics, sign in parts:
                    if sums := statistics.sums[index]:
                        own.add(sums, keep, share=sign * mean_weight)
                        keep = 1.0  # the old sums decay only once
            expert.note_added(n_rows)

    def note_drift(self, since_drift: Statistics) -> None:
        for expert, sums in zip(self.ensemble.experts, since_drift.sums, strict=True):
            expert.note_drift(sums)

    def solve(self, label_delay: int) -> None:
        for expert in self.ensemble.experts:
            expert.solve(label_delay)
