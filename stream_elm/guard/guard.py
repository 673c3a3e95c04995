"""The guard's one face: it takes rows as they came, and says how they are to be mended.

It acts at exact counts of rows, so any split of a stream into calls mends the same rows.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_elm.guard import entities, lines, renaming, response
from stream_elm.guard.actions import GuardAction
from stream_elm.guard.held import HeldRules
from stream_elm.guard.rules import NO_ENTITIES, NO_RULES, MendingRules, entity_hash, entity_hashes
from stream_elm.guard.state import GuardState
from stream_elm.guard.watch import ENTITIES, NEWCOMER, NO_KEY, REVIEW_GAP, SIGNALLED
from stream_elm.kernels.arrays import Ints
from stream_elm.rows.batch import Batch, Entries
from stream_elm.rows.forms import ATTRIBUTE
from stream_elm.rows.names import attribute_id
from stream_elm.rows.values import level_hashes, meaning_of


class Screened(NamedTuple):
    """A run of rows to which the same rules applied."""

    raw: Batch
    rules: MendingRules
    actions: Sequence[GuardAction] = ()  # that its last row led to
    n_watched: int = 0  # rows, up to that one
    # Only for a single row: its numbers that are so far from its key's own that they may be the
    # start of a fault. They count for this row's answer, but must not enter the key's history.
    doubted: Ints | None = None


@dataclass(frozen=True)
class GuardSummary:
    """What the guard now does, or would do, by the attributes' names in the rows."""

    acts: bool = True
    quarantined: list[Hashable] = field(default_factory=list)  # for the whole stream
    quarantined_for: dict[Hashable, list[str]] = field(default_factory=dict)  # for these entities
    renamed: dict[Hashable, Hashable] = field(default_factory=dict)  # new names, by the old
    rescaled: list[Hashable] = field(default_factory=list)
    restarted: list[Hashable] = field(default_factory=list)  # that are learned afresh


@dataclass
class Guard:
    """Unless it `acts`, it watches and reports all the same, but leaves every row as it is."""

    acts: bool = True
    state: GuardState = field(default_factory=GuardState)
    held: HeldRules | None = None  # only once a held row has needed more than a rename
    n_ahead: int = 0  # rows that were observed and held, less those that have been learned

    @property
    def rules(self) -> MendingRules:
        """The rules that are in force."""
        return self.state.rules if self.acts else NO_RULES

    @property
    def has_mended(self) -> bool:
        """Whether a row may be in need of `to_answer`."""
        return self.held is not None or not self.state.rules.are_empty

    def screen(self, batch: Batch, holds: bool = False) -> list[Screened]:
        """Watch the stream's next rows. Return them in runs, or nothing if all pass untouched.

        `holds` says that they will come back as they are now, to be answered or learned.
        """
        watch = self.state.watch
        size = len(batch.entries.starts) - 1
        if holds:
            self.n_ahead += size
        if (batch.entities is None) == watch.has_entities:
            watch.set_key(NO_KEY if batch.entities is None else ENTITIES)

        followed = None
        if size == 1 and self.state.rules.are_empty and batch.entities is None:
            followed = watch.follow(batch.entries, NO_ENTITIES)
            if not followed[1]:  # as for nearly every row, so this way is kept short
                return []
        runs = self._runs_of(batch, followed)
        if holds and runs:
            self._hold(runs)
        return runs

    def switch(self, acts: bool) -> None:
        """Turn the guard on or off. Off, it drops its renames and maps, which may be wrong."""
        rules = self.state.rules
        if not acts and (rules.routes or rules.maps):
            self.state = GuardState()
        self.acts = acts

    def release_held(self) -> None:
        self.held = None
        self.n_ahead = 0

    def to_answer(self, batch: Batch) -> Batch:
        """Return rows as they were mended if they are held, or else as if they came next."""
        return self.held.as_observed(batch, self.rules) if self.held else self.rules.apply(batch)

    def to_learn(self, batch: Batch) -> Batch:
        """Return rows that were observed as they are to be learned.

        That is as they were answered. But those that came just before a rename was recognised get
        the old name too, or the new one would be learned as an attribute of its own.
        """
        if not batch.derived:
            self.n_ahead -= len(batch.entries.starts) - 1
            if self.held:
                batch = self.held.take(batch)
                self.held = self.held if self.held.n_waiting > 0 else None
        return self.rules.renames.apply(batch) if self.state.rules.routes else batch

    def names_of(self, name: Hashable) -> list[Hashable]:
        """Return all the names under which the model may know an attribute's values."""
        rules = self.state.rules
        attribute = attribute_id(name)
        target = rules.routes[attribute].target if attribute in rules.routes else attribute
        sources = [source for source, route in rules.routes.items() if route.target == target]
        return [rules.names[each] for each in (target, *sources)] if sources else [name]

    def forget(self, name: Hashable, values: Collection[Any]) -> None:
        """Erase the rows that have these values of an attribute, and entities of these names."""
        state = self.state
        meanings = [meaning_of(name, value) for value in values]
        numbers = [meaning for meaning in meanings if isinstance(meaning, float)]
        levels = level_hashes(name, values)
        owners = [*levels, *(entity_hash(str(value)) for value in values)]
        state.watch.forget(attribute_id(name), [*numbers, *levels], owners)
        state.rules = entities.without_lapsed(state.watch, state.rules)
        if self.held:
            self.held.versions = [each.without_entities(owners) for each in self.held.versions]

    def summary(self) -> GuardSummary:
        rules = self.state.rules
        names = {**rules.names, **self.state.watch.names}
        quarantined = []
        quarantined_for: dict[Hashable, list[str]] = {}
        for quarantine in rules.quarantines:
            name = rules.name_in_rows(names.get(quarantine.feature & ATTRIBUTE))
            if quarantine.entity is None:
                quarantined.append(name)
            else:
                quarantined_for.setdefault(name, []).append(quarantine.entity)
        renamed = {
            names[each.target]: names[source] for source, each in rules.renames.routes.items()
        }
        restarted = [names[source] for source, route in rules.routes.items() if route.is_restart]
        rescaled = [rules.name_in_rows(names.get(attribute)) for attribute in rules.maps]
        return GuardSummary(self.acts, quarantined, quarantined_for, renamed, rescaled, restarted)

    def _runs_of(self, batch: Batch, followed: tuple[int, int] | None) -> list[Screened]:
        """Do the work of `screen`. `followed` is what the watch has said of the first rows."""
        watch = self.state.watch
        hashes = entity_hashes(batch)
        runs: list[Screened] = []
        run_start = 0
        start = 0
        while start < batch.size:
            rows = self.state.rules.translate(batch.part(start, start + REVIEW_GAP))
            n_taken, reason = followed or watch.follow(rows.entries, hashes[start:])
            followed = None
            if self.state.rules.routes:
                renaming.note_new_names(self.state, batch.entries.part(start, start + n_taken))
            start += n_taken
            if reason == NEWCOMER:
                watch.admit(rows.entries.part(n_taken, n_taken + 1), rows.names)
            elif reason == SIGNALLED and (ended := self._take_stock(batch.part(run_start, start))):
                runs += ended
                run_start = start
        if run_start < batch.size and (runs or not self.rules.are_empty):
            runs.append(Screened(batch.part(run_start, start) if runs else batch, self.rules))
        return runs

    def _hold(self, runs: list[Screened]) -> None:
        if self.rules.hold_for_late_rows and all(run.rules.hold_for_late_rows for run in runs):
            return
        self.held = self.held or HeldRules()
        for run in runs:
            self.held.hold(run.raw, run.rules)

    def _take_stock(self, run: Batch) -> list[Screened]:
        """Answer the signals of a run's last row, and review the stream if that is due.

        Return the run, in one piece or two, if it must end here.
        """
        state = self.state
        watch = state.watch
        rules = self.rules
        is_doubted = watch.counts[:, lines.SIGNALS].astype(np.int64) & lines.DOUBT > 0
        doubted = watch.features[is_doubted]

        with np.errstate(all="ignore"):  # extreme values overflow, and then pass no test
            actions = response.respond(state, run.entities[-1] if run.entities else None)
            if watch.n_rows % REVIEW_GAP == 0:
                actions += response.tidy(state)

        if len(doubted) and self.acts and run.keyed:
            last = Screened(run.part(run.size - 1, run.size), rules, actions, watch.n_rows, doubted)
            earlier = Screened(run.part(0, run.size - 1), rules)
            return [earlier, last] if earlier.raw.size else [last]
        has_ended = actions or self.rules is not rules
        return [Screened(run, rules, actions, watch.n_rows)] if has_ended else []


def without_doubted(row: Batch, doubted: Ints) -> Batch:
    """Return a row with these features missing."""
    starts, features, values = row.entries.trimmed()
    values = np.where(np.isin(features, doubted), np.nan, values)
    return row._replace(entries=Entries(starts, features, values))
