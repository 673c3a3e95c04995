"""Remembers by which rules each observed row was mended, until it comes back as it first came.

A Python program gives back the plain row when its label is known. By then the fault may be over,
or another may have begun, so the rules of that moment would mend it wrongly.
"""

import copy
from dataclasses import dataclass, field
from itertools import pairwise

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

    def __deepcopy__(self, _: object) -> "HeldRules":
        return HeldRules(copy.deepcopy(self.rows), list(self.versions), self.n_versions)

    def hold(self, batch: Batch, rules: MendingRules) -> None:
        if not self.versions or self.versions[-1] is not rules:
            self.versions = [*self.versions, rules][-MOST_VERSIONS:]
            self.n_versions += 1
        self.rows.add(batch.entries, NO_ENTRIES, self.n_versions, even_plain=True)

    def as_observed(self, batch: Batch, otherwise: MendingRules) -> Batch:
        """Return rows as they were last mended. Those that are not held are mended `otherwise`."""
        return self._mended(batch, self.rows.latest_matches(batch.entries), otherwise)

    def take(self, batch: Batch) -> Batch:
        """Return rows as they were first mended, if they were, and hold them no longer."""
        return self._mended(batch, self.rows.take_oldest(batch.entries, 0).lines, NO_RULES)

    def _mended(self, batch: Batch, matches: Ints, otherwise: MendingRules) -> Batch:
        ages = np.where(matches == NO_MATCH, -1, self.n_versions - self.rows.stamps(matches))
        edges = [0, *(1 + np.flatnonzero(ages[1:] != ages[:-1])).tolist(), len(ages)]
        parts = []
        for start, stop in pairwise(edges):
            age = int(ages[start]) if stop else -1
            rules = self.versions[-1 - age] if 0 <= age < len(self.versions) else otherwise
            parts.append(rules.apply(batch if len(edges) == 2 else batch.part(start, stop)))
        return Batch.concat(parts)
