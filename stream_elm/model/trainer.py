"""The loop that learns from rows of columns: score, accumulate, solve and rebuild.

Every step is due at a count of rows, never at a call or a time, so any split of a stream into
calls gives the same model. Classes are numbers here, and attributes ids.
"""

import copy
import functools
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_elm.model import novelty
from stream_elm.model.fit import Fit
from stream_elm.model.importance import Audit, audit
from stream_elm.model.intake import take_in
from stream_elm.model.journal import Journal
from stream_elm.model.later import Later
from stream_elm.model.rebuild import Order, Rebuilt, rebuild
from stream_elm.model.schedule import BATCH, Schedule
from stream_elm.model.tuning import Tuning
from stream_elm.network.arrays import Mask, one_blas_thread
from stream_elm.network.sampling import TAIL_SHARE
from stream_elm.schema.batch import Entries
from stream_elm.schema.lessons import Lessons
from stream_elm.schema.names import Names
from stream_elm.schema.presence import Presence
from stream_elm.schema.window import Window

WINDOW, WINDOW_PER_NODE = 4096, 16
CHANGE_LAG = 256  # rows, at most, that a merge is put off: answers are worse until it is in
IN_LINE_ROWS = 128  # a rebuild from fewer rows is quick, and too much needed to be put off


class Pending(NamedTuple):
    """A rebuild that has started. Observed rows count towards `due` as learned ones do."""

    rebuilt: Later[Rebuilt]
    learned: int
    due: int
    again: bool = False  # whether the attributes have changed since


class Beside(NamedTuple):
    executor: Executor
    lag: int


@dataclass
class Trainer:
    n_nodes: int
    entropy: int
    delay: int
    tuning: Tuning
    fit: Fit = field(default_factory=Fit.blank)
    window: Window = field(default_factory=Window)
    presence: Presence = field(default_factory=Presence.empty)
    names: Names = field(default_factory=Names)
    schedule: Schedule = field(default_factory=Schedule)
    journal: Journal = field(default_factory=Journal)
    audit: Later[Audit] = field(default_factory=lambda: Later(None, Audit({}, {})))
    pending: Pending | None = None
    beside: Beside | None = None
    shown: list[Later[Audit]] = field(default_factory=list)  # one that has ended, and the next

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"beside": None, "shown": []}

    def observe(self, rows: Entries) -> None:
        while size := len(rows.starts) - 1:
            taken, changed = self.presence.track(
                rows.part(0, self._room()) if self.pending else rows
            )
            self.schedule.note_observed(taken, max(WINDOW, 2 * self.delay))
            if changed:
                self._score()
                self._rebuild(changed)
            if self.pending and not self._room():
                self._install()
            if taken == size:
                break
            rows = rows.part(taken, size)

    def learn(self, lessons: Lessons) -> None:
        """Their classes must have been added, and their numbers go on from `learned`."""
        clock, start, end = self.schedule, 0, len(lessons.labels)
        while start < end:
            ahead, log, experts = clock.observed_ahead, self.window.log, self.fit.experts
            stop = start + min(end - start, clock.next_block - clock.learned, ahead or end)
            if self.pending:
                stop = min(stop, start + self._room())
            taken, changed = take_in(
                lessons, start, stop, not ahead, self.presence, log.store, log.size,
                experts.encoder, experts.memory,
            )  # fmt: skip
            if not taken:
                log.make_room(lessons.entries.part(start, stop))
            start, log.size = start + taken, log.size + taken
            clock.note_learned(taken)
            if changed or clock.learned == clock.next_block:
                self._step(changed)
            if self.pending and not self._room():
                self._install()

    def add_class(self, comes_next: bool) -> None:
        self._score()
        self.schedule.scored += comes_next  # no model could have got a class's first row right
        self.fit.add_class()
        self.tuning.add_class(int(comes_next))

    def flush(self) -> None:
        """Score and accumulate the rows that wait for their step."""
        self._score()
        with one_blas_thread:
            self._accumulate()

    def forget(self, rows: Mask) -> None:
        """Drop these rows, and rebuild, since the memory and the columns hold them too."""
        if self.pending:
            self._install()
        self.flush()
        self.window.drop(rows)
        self.tuning.note_merge()
        if not self.window.log.size:  # nothing to rebuild from, so start again at the next row
            self.fit, self.schedule.next_rebuild = Fit.blank(), self.schedule.learned + 1
            self.schedule.rebuild_gap = 1
            self._catch_up(0)
            self.schedule.plan_block()
            self.plan_audit()
        beside, self.beside, self.pending = self.beside, None, None
        self._rebuild()
        self.beside = beside

    def latest_audit(self) -> Audit:
        """Beside a loop it never waits, and gives the last audit that has ended."""
        if (
            self.beside
            and self.shown
            and not self.audit.done
            and self.schedule.learned > IN_LINE_ROWS
        ):
            if self.shown[-1].done:
                self.shown = [self.shown[-1], self.audit]
                self.audit.start(self.beside.executor)
            return self.shown[0].result()
        self.shown = [self.audit] if self.beside else []
        return self.audit.result()

    def _room(self) -> int:
        assert self.pending
        return self.pending.due - self.schedule.learned - self.schedule.observed

    def _step(self, schema_changed: bool) -> None:
        clock, tuning = self.schedule, self.tuning
        if (since := self._score()) and not self.pending:
            self._drift(since)
        if schema_changed or (clock.learned >= clock.next_rebuild and not self.pending):
            self._rebuild(schema_changed)
        elif clock.learned >= clock.next_batch and self._has_news():
            clock.note_growth(clock.learned - clock.accumulated)
            self._rebuild()
        elif clock.learned >= clock.next_batch:
            with one_blas_thread:
                self._accumulate()
                self.fit.solve(self.delay)
            tuning.aim()
        elif tuning.is_unsteady():
            tuning.aim()
        if clock.learned >= clock.next_audit:
            self.plan_audit()
        tuning.remember(self.fit.experts, clock.learned, self.lag())
        clock.plan_block()

    def _score(self) -> int:
        count = self.schedule.take_block()
        return count and self.tuning.score(
            self.fit.experts, self.window.log.latest(count), self.lag()
        )

    def lag(self) -> int:
        """The delay, as far as there are rows old enough to rehearse it on."""
        return min(self.delay, self.schedule.learned // 2)

    def _drift(self, since: int) -> None:
        """Start the short head again. The rest keep the old concept, which may well come back."""
        clock = self.schedule
        self.tuning.restart_watch()
        clock.note_drift(since)
        self.journal.record("drift", clock.learned, (), self.n_nodes - 1)
        with one_blas_thread:
            self._accumulate()
            self.fit.restart_short_head(self.fit.latest(since, clock.learned))
            self.fit.solve(self.delay)
        clock.plan_after_drift(since, self.delay)

    def _accumulate(self) -> None:
        if count := self.schedule.take_batch():
            self.fit.add(self.fit.latest(count, self.schedule.learned))
        if self.window.overfull(self.capacity()) and not self.pending:
            self.window.trim(
                self.capacity(),
                self.presence.expected(),
                self.fit.experts.surprises if self.fit.logistic else None,
            )

    def capacity(self) -> int:
        return max(WINDOW, WINDOW_PER_NODE * self.n_nodes)

    def _has_news(self) -> bool:
        clock = self.schedule
        if self.pending or not clock.may_grow():
            return False
        rows = self.window.log.latest(clock.learned - clock.accumulated).entries
        return novelty.has_news(rows, self.fit, self.presence.retired())

    def plan_audit(self) -> None:
        self.audit = Later(functools.partial(audit, self.fit.experts, copy.deepcopy(self.window)))
        self.schedule.plan_audit()

    def _rebuild(self, changed: bool = False) -> None:
        clock, learned = self.schedule, self.schedule.learned
        if self.pending:
            self.pending = self.pending._replace(again=True)
            return
        if not self.window.log.size:
            return
        with one_blas_thread:
            self._accumulate()
        # Replaying every row, while the window still has them, beats carrying history over.
        whole = learned <= 2 * self.capacity() and learned == self.window.log.size
        count = self.window.affordable(learned if whole else self.capacity())
        concept, clock.rebuilds = learned - clock.concept_start, clock.rebuilds + 1
        order = Order(
            window=copy.deepcopy(self.window),
            names=copy.deepcopy(self.names),
            old=self.fit.experts.frozen(),
            history=copy.deepcopy(self.fit.heads.long)
            if clock.keeps_history(learned - count)
            else None,
            retired=self.presence.retired(),
            expected=self.presence.expected(),
            class_counts=self.tuning.class_counts.copy(),
            n_nodes=self.n_nodes,
            delay=self.delay,
            replayed_rows=count,
            fitted_rows=min(concept, learned - clock.growth_start),
            concept_rows=concept,
            may_grow=clock.may_grow(),
            seed=(self.entropy, clock.rebuilds),
        )
        rebuilt = Later(functools.partial(rebuild, order))
        if self.beside and learned > IN_LINE_ROWS:
            rebuilt.start(self.beside.executor)
            lag = min(self.beside.lag, learned, CHANGE_LAG if changed else learned)
            self.pending = Pending(rebuilt, learned, learned + clock.observed + lag)
            clock.plan_rebuild()
            clock.plan_block()
        else:
            self.pending = Pending(rebuilt, learned, 0)
            self._install(planned=False)

    def _install(self, planned: bool = True) -> None:
        assert self.pending
        clock, (later, started_at, _, again), self.pending = self.schedule, self.pending, None
        fit, attributes, kept, lost, gained, arriving = later.result()
        self._score()
        counts = self.tuning.class_counts
        new_head = fit.logistic and not self.fit.logistic
        rare = new_head and counts.min() < TAIL_SHARE * counts.sum()
        if len(counts) == 2 and (rare or fit.table_columns() > 2 * self.fit.table_columns()):
            self.tuning.note_logits()
        elif len(counts) == 2 and new_head:
            self.tuning.admit_logits()
        self.fit = copy.deepcopy(fit)
        self._catch_up(clock.learned - started_at)
        self.presence.note_importance(lost)
        self.presence = self.presence.following(attributes, self.window.log.all().entries)
        if lost:
            self.tuning.note_merge()
            if self.fit.logistic:
                experts = self.fit.experts
                self.tuning.restart_densities(experts, self.window.sample(experts.surprises))
            self.journal.record("merge", clock.learned, self.names.of(lost), kept)
        if len(gained):
            self.journal.record("growth", clock.learned, self.names.of(gained.tolist()), kept)
        if arriving:
            clock.note_growth(novelty.SUPPORT + clock.learned - started_at)
        if not planned:
            clock.plan_rebuild()
        clock.plan_block()
        self.tuning.aim()
        self.plan_audit()
        if again:
            self._rebuild(changed=True)

    def _catch_up(self, count: int) -> None:
        """Give a new fit the classes and the rows that came while it was being built."""
        fit, clock = self.fit, self.schedule
        while fit.basis.n_classes < len(self.tuning.class_counts):
            fit.add_class()
        if not count:
            return
        rows = self.window.log.latest(count)
        with one_blas_thread:
            for start in range(0, rows.size, BATCH.most):
                part = rows.part(start, start + BATCH.most)
                fit.experts.memory.add(
                    fit.basis.encoder.encode(part.entries), part.labels, part.weights
                )
                fit.add(fit.latest(part.size, int(part.numbers[-1]) + 1))
            fit.solve(self.delay)
        clock.take_batch()
