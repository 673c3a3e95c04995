"""Runs a model's feature stages, so that each row is learned with the columns of its answer.

A caller that holds on to an answered row, as the service does, gives it back with its derived
entries, to `learn_answered`. A caller that gives back the plain row, as River does, goes to
`learn_plain`, which works out what those entries were.
"""

import copy
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_elm.features.chain import StageChain
from stream_elm.features.delayed import DelayedChain
from stream_elm.features.stage import COUNT_AND_FIT, NOTE
from stream_elm.kernels.arrays import Ints, quick_tuple
from stream_elm.rows.batch import Entries
from stream_elm.rows.labelled import LabelledRows
from stream_elm.rows.names import attribute_id
from stream_elm.rows.values import level_hashes

REVIEW_GAP = 1024  # learned rows between the moments at which a stage may change its plan


class _LastAnswer(NamedTuple):
    """The row that was last answered alone. It is often learned next, and need not be redone."""

    row: Entries
    mark: int
    derived: Entries


@dataclass
class Features:
    """A model's stages. Their tables are large, so they are made when a row first needs them."""

    chain: StageChain | None = None
    delayed: DelayedChain | None = None  # only while plain rows come back late
    _last: _LastAnswer | None = field(default=None, repr=False, compare=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Features":
        return Features(copy.deepcopy(self.chain, memo), copy.deepcopy(self.delayed, memo))

    @property
    def mark(self) -> int:
        return self.chain.mark if self.chain else 0

    def derive(self, rows: Entries) -> Entries:
        """Return the rows with the entries that the stages give them now."""
        if not self.chain:
            return rows
        derived = self.chain.derive(rows)
        if len(rows.starts) == 2:
            self._last = quick_tuple(_LastAnswer, (rows, self.chain.mark, derived))
        return derived

    def learn_answered(self, rows: LabelledRows, n_classes: int, update: int) -> None:
        """Learn rows that need no entries derived."""
        self.delayed = None
        self._started().learn(rows, n_classes, update)

    def learn_plain(
        self, rows: LabelledRows, n_classes: int, update: int, delay: int
    ) -> LabelledRows:
        """Learn plain rows, and return them with the entries that they had `delay` rows ago."""
        chain = self._started()
        last = self._last
        if delay:
            self.delayed = self.delayed or DelayedChain(copy.deepcopy(chain))
            derived = self.delayed.derive(rows, delay, n_classes)
            chain.learn(rows, n_classes, update)
        elif last and last.row is rows.entries and last.mark == chain.mark:
            derived = last.derived
            self.learn_answered(rows, n_classes, update)
        else:
            self.delayed = None
            first = int(rows.positions[0])
            _, derived = chain.learn_and_derive(rows, n_classes, update, rows.entries, first, True)
        answered: LabelledRows = quick_tuple(LabelledRows, (derived, *rows[1:]))
        return answered

    def review(self, telling_numbers: Ints, learned: int, n_classes: int) -> None:
        """Let each stage change its plan. This is due every `REVIEW_GAP` learned rows."""
        if not (self.chain and self.chain.mark):
            return
        if self.delayed:
            self.delayed.tidy(n_classes)
        for stage in self.chain.stages:
            if change := stage.review(telling_numbers):
                note = LabelledRows(change, np.array([NOTE]), np.zeros(1), np.array([learned - 1]))
                self._last = None
                self.chain.learn(note, n_classes, COUNT_AND_FIT)
                if self.delayed:
                    self.delayed.log.append(note)

    def forget(self, name: Hashable, values: Collection[Any]) -> int:
        """Erase these values of an attribute. Return how many of them the stages knew."""
        attribute = attribute_id(name)
        levels = level_hashes(name, values)
        if self.delayed:
            self.delayed.drop_rows(name, values)
            self.delayed.chain.forget(attribute, levels)
        return self.chain.forget(attribute, levels) if self.chain else 0

    def _started(self) -> StageChain:
        if not self.chain:
            self.chain = StageChain.new()
        return self.chain
