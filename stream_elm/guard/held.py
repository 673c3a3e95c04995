"""Remembers by which rules each observed row was mended, until it comes back as it first came.

A Python program gives back the plain row when its label is known. By then the fault may be over,
or another may have begun, so the rules of that moment would mend it wrongly.
"""

import copy
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from stream_elm.features.observed import NO_MATCH, ObservedRows
from stream_elm.guard.rules import NO_RULES, MendingRules
from stream_elm.kernels.arrays import Ints
from stream_elm.rows.batch import NO_ENTRIES, Batch

MOST_VERSIONS = 256  # of the rules, that are kept


@dataclass
class HeldRules:
    """Each held row is stamped with the number of a version of the rules."""

    rows: ObservedRows = field(default_factory=ObservedRows)
    versions: list[MendingRules] = field(default_factory=list)  # the latest
    n_versions: int = 0  # in all
    n_waiting: int = 0  # rows

    def __deepcopy__(self, _: object) -> "HeldRules":
        return HeldRules(
            copy.deepcopy(self.rows), list(self.versions), self.n_versions, self.n_waiting
        )

    def hold(self, batch: Batch, rules: MendingRules) -> None:
        if not self.versions or self.versions[-1] is not rules:
            self.versions = [*self.versions, rules][-MOST_VERSIONS:]
            self.n_versions += 1
        self.rows.add(batch.entries, NO_ENTRIES, self.n_versions, even_plain=True)
        self.n_waiting += batch.size

    def as_observed(self, batch: Batch, otherwise: MendingRules) -> Batch:
        """Return rows as they were last mended. Those that are not held are mended `otherwise`."""
        return self._mended(batch, self.rows.latest_matches(batch.entries), otherwise)

    def take(self, batch: Batch) -> Batch:
        """Return rows as they were first mended, if they were, and hold them no longer."""
        matches = self.rows.take_oldest(batch.entries, 0)
        self.n_waiting -= batch.size - matches.n_unmatched
        return self._mended(batch, matches.lines, NO_RULES)

    def _mended(self, batch: Batch, matches: Ints, otherwise: MendingRules) -> Batch:
        stamps = np.where(matches == NO_MATCH, 0, self.rows.stamps(matches)).tolist()
        parts = []
        start = 0
        for stamp, run in groupby(stamps):
            stop = start + len(list(run))
            age = self.n_versions - stamp
            rules = self.versions[-1 - age] if 0 <= age < len(self.versions) else otherwise
            parts.append(rules.apply(batch.part(start, stop)))
            start = stop
        return Batch.concat(parts) if parts else batch
