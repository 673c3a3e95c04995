"""Runs a model's feature stages, so that each row is learned with the columns of its answer.

A caller that holds on to an answered row, as the service does, gives it back with its derived
entries, to `learn_answered`. A caller that gives back the plain row, as River does, goes to
`learn_plain`, which works out what the learning stages' entries were; and to `with_history`, which
looks up history's.
"""

import copy
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from stream_elm.features.chain import StageChain
from stream_elm.features.delayed import DelayedChain
from stream_elm.features.history.stage import MOST_ENTRIES, History
from stream_elm.features.observed import NO_MATCH, Matches, ObservedRows
from stream_elm.features.stage import COUNT_AND_FIT, NOTE
from stream_elm.kernels.arrays import Ints, quick_tuple
from stream_elm.rows.batch import NO_ENTRIES, Batch, Entries, joined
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
    observed: ObservedRows | None = None  # only if plain rows have been observed and held
    _last: _LastAnswer | None = field(default=None, repr=False, compare=False)
    # The row that was last held alone, and its history entries. It is often answered next.
    _last_held: _LastAnswer | None = field(default=None, repr=False, compare=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Features":
        return Features(*copy.deepcopy((self.chain, self.delayed, self.observed), memo))

    @property
    def mark(self) -> int:
        return self.chain.mark if self.chain else 0

    @property
    def history(self) -> History | None:
        return self.chain.history if self.chain else None

    def started_history(self) -> History:
        chain = self._started()
        if not chain.history:
            chain.history = History.new(chain.clock)
        return chain.history

    def replace_history(self, history: History | None) -> None:
        """Drop the history, or take another model's. The clock never goes back."""
        if history or self.chain:
            chain = self._started()
            if history:
                chain.clock[0] = max(chain.mark, history.clock[0])
                history.clock = chain.clock
            chain.history = history
        self.release_held()

    def release_held(self) -> None:
        """Drop the observed rows that are held."""
        self.observed = None
        self._last_held = None

    def hold(self, rows: Entries, history: Entries, learned: int, even_plain: bool) -> None:
        """Keep observed rows' history entries, until the rows are learned."""
        if not self.observed:
            self.observed = ObservedRows()
        self.observed.add(rows, history, learned, even_plain)
        is_alone = len(rows.starts) == 2
        self._last_held = quick_tuple(_LastAnswer, (rows, 0, history)) if is_alone else None

    def derive_all(self, rows: Entries, raw: Entries) -> Entries:
        """Return plain rows with every stage's entries, to be answered. Changes nothing.

        `raw` are the rows as they came, before the guard mended them. One that equals a row that is
        held gets the latest such row's history. Any other is taken as if it came next.
        """
        derived = self.derive(rows)
        history = self.history
        if not history:
            return derived
        if self._last_held and self._last_held.row is raw:
            return joined(derived, self._last_held.derived)
        if not self.observed:
            return joined(derived, history.entries_if_next(rows))
        matches = self.observed.latest_matches(raw)
        of_others = history.entries_if_next(_unmatched(Batch(rows, {}), matches).entries)
        return self.observed.with_entries(derived, matches, of_others, MOST_ENTRIES)

    def take_held(self, rows: Entries, first_position: int) -> Matches | None:
        """Match plain rows that are being learned with the oldest equal rows that are held."""
        self._last_held = None
        return self.observed.take_oldest(rows, first_position) if self.observed else None

    def with_history(
        self, batch: Batch, derived: Entries, matches: Matches | None, clock: Hashable | None
    ) -> Entries:
        """Add to `derived` the history that plain rows were observed with, as they are learned.

        A row that was never observed is observed now, and gets only its spans. It may have been
        answered long ago, and the model would come to trust a past that it cannot have.
        """
        if not (self.observed and matches):
            return joined(derived, self.started_history().observe(batch, clock, only_spans=True))
        if not (matches.n_entries or matches.n_unmatched):
            return derived
        of_others = NO_ENTRIES
        if matches.n_unmatched:
            others = _unmatched(batch, matches.lines)
            of_others = self.started_history().observe(others, clock, only_spans=True)
        return self.observed.with_entries(derived, matches.lines, of_others, MOST_ENTRIES)

    def derive(self, rows: Entries) -> Entries:
        """Return the rows with the entries that the learning stages give them now."""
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

    def learn_plain(self, rows: LabelledRows, n_classes: int, update: int, delay: int) -> Entries:
        """Learn plain rows, and return them with the entries that they had `delay` rows ago."""
        chain = self._started()
        last = self._last
        if delay:
            self.delayed = self.delayed or DelayedChain(copy.deepcopy(replace(chain, history=None)))
            derived = self.delayed.derive(rows, delay, n_classes)
            chain.learn(rows, n_classes, update)
        elif last and last.row is rows.entries and last.mark == chain.mark:
            derived = last.derived
            self.learn_answered(rows, n_classes, update)
        else:
            self.delayed = None
            first = int(rows.positions[0])
            _, derived = chain.learn_and_derive(rows, n_classes, update, rows.entries, first, True)
        return derived

    def review(self, telling_numbers: Ints, learned: int, n_classes: int) -> None:
        """Let each stage change its plan. This is due every `REVIEW_GAP` learned rows."""
        if not (self.chain and self.chain.learned_mark):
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
        if self.observed:  # it cannot tell whose its rows are
            self.observed.drop_entries()
            self._last_held = None
        return self.chain.forget(attribute, levels) if self.chain else 0

    def _started(self) -> StageChain:
        if not self.chain:
            self.chain = StageChain.new()
        return self.chain


def _unmatched(batch: Batch, matches: Ints) -> Batch:
    is_unmatched = matches == NO_MATCH
    return batch if is_unmatched.all() else batch.take(np.flatnonzero(is_unmatched))
