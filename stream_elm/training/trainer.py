"""The loop that learns from rows: score, accumulate, solve and rebuild.

Every step is due at a count of rows, never at a call or a time, so any split of a stream into
calls gives the same model. `schedule.py` names the steps.
"""

import copy
import functools
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from stream_elm.features.history.stage import Preference
from stream_elm.kernels.arrays import Mask, no_ints
from stream_elm.kernels.blas import one_blas_thread
from stream_elm.rows.batch import NO_ENTRIES, Entries
from stream_elm.rows.labelled import LabelledRows
from stream_elm.rows.names import Names
from stream_elm.training import gaps, growth, observing
from stream_elm.training.deferred import Deferred
from stream_elm.training.fit import Fit
from stream_elm.training.history_choice import HistoryChoice, groups_in, groups_in_latest
from stream_elm.training.importance import Audit, audit
from stream_elm.training.intake import take_in
from stream_elm.training.journal import Journal
from stream_elm.training.presence import Presence, track
from stream_elm.training.rebuild import RebuildRequest, Rebuilt, rebuild
from stream_elm.training.schedule import Schedule
from stream_elm.training.standby import Standby, Standbys
from stream_elm.training.tuning import Tuning
from stream_elm.training.window import Window

# The window keeps this many latest rows for each node, and at least `LEAST_WINDOW`.
WINDOW_PER_NODE = 16
LEAST_WINDOW = 4096
# When rebuilds run in the background, one that an attribute's loss or return has caused is
# installed within this many rows, since answers are worse until it is.
URGENT_LAG = 256
HISTORY_WAIT = 2048  # rows with history that a grown model learns before it first judges that
FOREGROUND_ROWS = 128  # up to here, rebuilds and audits are quick, and too much needed to wait


class Background(NamedTuple):
    """Where rebuilds run, and how many observed or learned rows later they are installed."""

    executor: Executor
    lag: int


class PendingRebuild(NamedTuple):
    """A rebuild that has started, and is not yet installed."""

    result: Deferred[Rebuilt]
    started_at: int  # learned rows
    due: int  # learned and observed rows together
    again: bool = False  # whether another was asked for in the meantime


@dataclass
class Trainer:
    """Owns all that is learned from rows, apart from the feature stages."""

    n_nodes: int
    entropy: int  # with the count of rebuilds, the seed of each
    label_delay: int
    tuning: Tuning = field(default_factory=Tuning)
    fit: Fit = field(default_factory=Fit.blank)
    window: Window = field(default_factory=Window)
    presence: Presence = field(default_factory=Presence.empty)
    names: Names = field(default_factory=Names)
    schedule: Schedule = field(default_factory=Schedule)
    journal: Journal = field(default_factory=Journal)
    audit: Deferred[Audit] = field(default_factory=lambda: Deferred.finished(Audit({}, {})))
    pending: PendingRebuild | None = None
    history_choice: HistoryChoice = field(default_factory=HistoryChoice)
    standbys: Standbys = field(default_factory=Standbys)

    # These belong to the process, so they are neither copied nor stored.
    background: Background | None = None
    shown_audit: Audit | None = None  # the latest that is known to have ended
    started_audit: Deferred[Audit] | None = None  # the one in the background that is to replace it

    def __deepcopy__(self, memo: dict[int, Any]) -> "Trainer":
        own = replace(self, background=None, shown_audit=None, started_audit=None)
        return Trainer(**copy.deepcopy(vars(own), memo))

    def window_rows(self) -> int:
        """Return how many of the latest rows the window keeps."""
        return max(LEAST_WINDOW, WINDOW_PER_NODE * self.n_nodes)

    def observe(
        self, rows: Entries, derive: observing.Derive | None = None, history: Entries = NO_ENTRIES
    ) -> None:
        """Note which attributes unlabelled rows have, and rebuild when one goes or returns.

        A few of the rows may be scored. For that, `derive` adds the learning stages' entries to
        rows, and `history` has each row's history entries.
        """
        schedule = self.schedule
        start = 0
        end = len(rows.starts) - 1
        while start < end:
            offered = rows.part(start, end) if start else rows
            if self.pending:
                offered = offered.part(0, self._rows_until_install())
            n_taken, schema_changed = track(self.presence, offered)
            stop = start + n_taken

            chosen = observing.sampled(start, stop, schedule.observed, self.label_delay)
            if chosen and self.tuning.cuts_at_shares():
                sample = observing.as_answered(rows, chosen, derive, history)
                self.tuning.score_observed(self.fit.ensemble, sample, chosen.step)
            schedule.note_observed(n_taken, max(LEAST_WINDOW, 2 * self.label_delay))

            if schema_changed:
                self._score_block()
                self._follow_schema()
            if self.pending and not self._rows_until_install():
                self._install()
            start = stop

    def learn(self, rows: LabelledRows) -> None:
        """Learn the stream's next rows, whose classes must have been added."""
        schedule = self.schedule
        start = 0
        end = len(rows.labels)
        while start < end:
            # Take rows up to the next moment at which something is due.
            stop = start + schedule.next_block - schedule.learned
            if stop > end:
                stop = end
            tracks_presence = not schedule.untracked_rows
            if not tracks_presence:
                stop = min(stop, start + schedule.untracked_rows)
            if self.pending:
                stop = min(stop, start + self._rows_until_install())

            log = self.window.log
            ensemble = self.fit.ensemble
            n_taken, schema_changed = take_in(
                rows,
                start,
                stop,
                tracks_presence,
                self.presence,
                log.buffer,
                log.size,
                ensemble.encoder,
                ensemble.memory,
            )
            if not n_taken:  # the window's buffer is full
                log.make_room(rows.entries.part(start, stop))
            log.size += n_taken
            start += n_taken
            schedule.learned += n_taken
            if not tracks_presence:
                schedule.untracked_rows -= n_taken

            if schema_changed or schedule.learned == schedule.next_block:
                self._take_due_steps(schema_changed)
            if self.pending and not self._rows_until_install():
                self._install()

    def add_class(self, comes_next: bool) -> None:
        """Add a class. `comes_next` says that the next row to be learned is its first."""
        self._score_block()
        if comes_next:
            self.schedule.scored += 1  # skip that row, since no model could have got it right
        self.fit.add_class()
        self.standbys = Standbys()
        self.tuning.add_class(self.fit.ensemble, n_rows=int(comes_next))

    def flush(self) -> None:
        """Score and accumulate the rows that wait for their steps."""
        self._score_block()
        with one_blas_thread:
            self._accumulate()

    def forget(self, rows: Mask) -> None:
        """Drop these rows of the window, and rebuild, since the memory holds them too."""
        if self.pending:
            self._install()
        self.flush()
        self.window.drop(rows)
        self.tuning.note_changed_columns()
        self.pending = None  # installing one rebuild can start another, from the old rows
        if self.window.log.size:
            self._start_rebuild(in_foreground=True)
        else:
            self._start_afresh()
        self.standbys = Standbys()  # their memories hold the rows too

    def drop_history(self) -> None:
        """Rebuild at the next step without history's columns, which rows no longer have."""
        self.history_choice = HistoryChoice()
        self.standbys = Standbys()
        if groups_in(self.fit.basis.encoder.features):
            self.schedule.hasten_rebuilds(wait=0, gap=self.schedule.rebuild_gap)

    def history_preference(self) -> Preference:
        """Return which of history's groups to derive. A standby's must be there when it is."""
        features = np.concatenate([self.fit.basis.encoder.features, self.standbys.features()])
        return self.history_choice.preference(features, self.schedule.learned)

    def plan_audit(self) -> None:
        """Set up an audit of the model as it is now. It runs only if someone asks for it."""
        ensemble = self.fit.ensemble.frozen(shares_memory=True)
        work = functools.partial(audit, ensemble, copy.deepcopy(self.window))
        self.audit = Deferred(work)
        self.schedule.plan_audit()

    def latest_audit(self) -> Audit:
        """Return the audit, which is worked out now if it has not been.

        A service cannot stop for that. So with a background, once there is an audit to show, the
        next one runs there, and the older is returned until it has ended.
        """
        is_quick = self.audit.done or self.schedule.learned <= FOREGROUND_ROWS
        if not self.background:
            return self.audit.result()
        if is_quick or self.shown_audit is None:
            self.shown_audit = self.audit.result()
            self.started_audit = None
            return self.shown_audit

        if self.started_audit and self.started_audit.done:
            self.shown_audit = self.started_audit.result()
            self.started_audit = None
        if not self.started_audit:
            self.started_audit = self.audit
            self.audit.start(self.background.executor)
        return self.shown_audit

    def _rows_until_install(self) -> int:
        assert self.pending
        return self.pending.due - self.schedule.learned - self.schedule.observed

    def _usable_delay(self) -> int:
        """Return the label delay, as far as there are rows old enough to imitate it with."""
        return min(self.label_delay, self.schedule.learned // 2)

    def _take_due_steps(self, schema_changed: bool) -> None:
        """Score a block, and take whichever of the rarer steps are due too."""
        schedule = self.schedule
        since_drift = self._score_block()
        if since_drift and not self.pending:
            self._handle_drift(since_drift)

        is_batch_due = schedule.learned >= schedule.next_batch
        if is_batch_due and not self.history_choice.has_begun:
            self._look_for_history()
        if schema_changed:
            self._follow_schema()
        elif schedule.learned >= schedule.next_rebuild and not self.pending:
            self._start_rebuild()
        elif is_batch_due and self._has_news():
            schedule.note_growth(schedule.learned - schedule.accumulated)
            self._start_rebuild()
        elif is_batch_due:
            with one_blas_thread:
                self._accumulate()
                self.fit.solve(self.label_delay)
            self.tuning.aim()
        elif self.tuning.is_unsteady():
            self.tuning.aim()

        if schedule.learned >= schedule.next_audit:
            self.plan_audit()
        self.tuning.freeze_if_due(self.fit.ensemble, schedule.learned, self._usable_delay())
        schedule.plan_block()

    def _score_block(self) -> int:
        """Tune on the rows that wait for it. Return the rows since the error rose, or 0."""
        count = self.schedule.take_block()
        if not count:
            return 0
        block = self.window.log.latest(count)
        ensemble = self.fit.ensemble
        is_gap = gaps.in_gap(self.presence, block)
        since_drift = self.tuning.score_block(ensemble, block, self._usable_delay(), is_gap)
        if is_gap is not None:  # the sums take their rows from the memory
            ensemble.memory.reweigh_latest(np.where(is_gap, gaps.GAP_WEIGHT, 1))
        return since_drift

    def _handle_drift(self, since: int) -> None:
        schedule = self.schedule
        self.tuning.restart_detector()
        schedule.note_drift(since)
        nodes_kept = self.n_nodes - 1  # all of them, not counting the constant
        self.journal.record("drift", schedule.learned, (), nodes_kept)
        with one_blas_thread:
            self._accumulate()
            self.fit.note_drift(self.fit.latest_statistics(since, schedule.learned))
            self.fit.solve(self.label_delay)
        schedule.plan_after_drift(since, self.label_delay)

    def _accumulate(self) -> None:
        """Add the rows that wait for it to the sums, and keep the window within its bounds."""
        self._add_to_sums()
        if self.window.is_overfull(self.window_rows()) and not self.pending:
            surprise = self.fit.ensemble.surprise if self.fit.has_regression() else None
            awaited = np.concatenate([self.presence.retired(), self.presence.returned()])
            self.window.trim(self.window_rows(), self.presence.expected(), awaited, surprise)

    def _add_to_sums(self) -> None:
        if count := self.schedule.take_batch():
            self.fit.add(self.fit.latest_statistics(count, self.schedule.learned))

    def _has_news(self) -> bool:
        """Return whether the mini-batch holds a new attribute or level that needs a column."""
        if self.pending or not self.schedule.may_grow():
            return False
        batch = self.window.log.latest(self.schedule.learned - self.schedule.accumulated)
        return growth.has_news(batch.entries, self.fit, self.presence.retired())

    def _look_for_history(self) -> None:
        """Note when labelled rows begin to have history. A grown model then rebuilds sooner."""
        has_begun = self.history_choice.begins_with(self.window.log.latest(1).entries)
        if has_begun and self.schedule.learned > LEAST_WINDOW:
            self.schedule.hasten_rebuilds(HISTORY_WAIT, gap=LEAST_WINDOW)

    def _start_afresh(self) -> None:
        """With no row to rebuild from, drop the fit, and build one at the next row."""
        self.fit = Fit.blank()
        self._catch_up(n_rows=0)
        self.schedule.next_rebuild = self.schedule.learned + 1
        self.schedule.rebuild_gap = 1
        self.schedule.plan_block()
        self.plan_audit()

    def _follow_schema(self) -> None:
        """Answer a loss or a return: with a standby if one will do, or else with a rebuild."""
        schedule = self.schedule
        n_on_their_way = max(self.label_delay, schedule.untracked_rows)
        self.presence.end_gaps(schedule.learned + n_on_their_way)
        standby = self.standbys.take(self.presence)
        if standby and standby.is_up_to_date(self.fit, schedule.concept_start):
            self._reinstate(standby)
        else:
            self._start_rebuild(urgent=True)

    def _reinstate(self, standby: Standby) -> None:
        """Put a standby back in place of the fit, and teach it what it has missed."""
        schedule = self.schedule
        returned = np.setdiff1d(standby.attributes(), self.fit.basis.encoder.attributes())
        has_missed_rebuild = self.pending or schedule.rebuilds > standby.rebuilds
        self.pending = None
        schedule.rebuilds += 1
        self.fit = copy.deepcopy(standby.fit)
        self.tuning.return_to(standby)

        n_missed = self.window.affordable(
            min(schedule.learned - standby.learned, self.window_rows())
        )
        if n_missed:
            missed = gaps.thinned(self.presence, self.window.log.latest(n_missed))
            with one_blas_thread:
                self.fit.catch_up(missed, self.label_delay)
        schedule.take_batch()
        if has_missed_rebuild:  # make up for it once the latest rows hold the attributes again
            schedule.hasten_rebuilds(self.label_delay + self.window_rows(), schedule.rebuild_gap)

        self.history_choice.note(self.fit.basis.encoder, no_ints(), schedule.learned)
        names = self.names.of(np.intersect1d(returned, self.presence.active()).tolist())
        self.journal.record("growth", schedule.learned, names, self.n_nodes - 1)
        schedule.plan_block()
        self.tuning.aim()
        self.plan_audit()

    def _start_rebuild(self, urgent: bool = False, in_foreground: bool = False) -> None:
        """Start a rebuild in the background if there is one, or else do it and install it."""
        schedule = self.schedule
        if self.pending:
            self.pending = self.pending._replace(again=True)
            return
        if not self.window.log.size:
            return
        with one_blas_thread:
            self._accumulate()
        schedule.rebuilds += 1
        result = Deferred(functools.partial(rebuild, self._request()))

        if in_foreground or not self.background or schedule.learned <= FOREGROUND_ROWS:
            self.pending = PendingRebuild(result, schedule.learned, due=schedule.learned)
            self._install(at_once=True)
            return
        result.start(self.background.executor)
        lag = min(self.background.lag, schedule.learned)
        if urgent:
            lag = min(lag, URGENT_LAG)
        due = schedule.learned + schedule.observed + lag
        self.pending = PendingRebuild(result, schedule.learned, due)
        schedule.plan_rebuild()
        schedule.plan_block()

    def _request(self) -> RebuildRequest:
        """Copy out all that a rebuild needs."""
        schedule = self.schedule
        learned = schedule.learned
        # Replaying every row, while the window still has them, beats carrying sums over.
        has_every_row = learned == self.window.log.size and learned <= 2 * self.window_rows()
        n_replayed = self.window.affordable(learned if has_every_row else self.window_rows())
        carries = schedule.decide_on_carrying(replay_start=learned - n_replayed)
        rows = self.window.log.all()
        retired = self.presence.retired()
        return RebuildRequest(
            window=copy.deepcopy(self.window),
            names=copy.deepcopy(self.names),
            old=self.fit.ensemble.frozen(),
            long_head=copy.deepcopy(self.fit.ensemble.ridge.long) if carries else None,
            retired=retired,
            expected=self.presence.expected(),
            gaps=gaps.for_replay(self.presence, self.window, schedule.concept_start),
            tracked_numbers=self.fit.telling_numbers,
            history_groups=self.history_choice.groups,
            lately_derived=groups_in_latest(rows.entries, gaps.in_gap(self.presence, rows)),
            standing=self.history_choice.standing(self.fit.basis.encoder),
            class_counts=self.tuning.class_counts.copy(),
            n_nodes=self.n_nodes,
            label_delay=self.label_delay,
            n_replayed=n_replayed,
            n_judging=learned - max(schedule.concept_start, schedule.growth_start),
            n_since_drift=learned - schedule.concept_start,
            may_grow=schedule.may_grow(),
            seed=(self.entropy, schedule.rebuilds),
        )

    def _install(self, at_once: bool = False) -> None:
        """Put the pending rebuild in place of the fit, waiting for it if need be.

        `at_once` says that it has only just been asked for.
        """
        assert self.pending
        pending = self.pending
        self.pending = None
        rebuilt = pending.result.result()
        schedule = self.schedule
        n_since_start = schedule.learned - pending.started_at

        self._score_block()
        if rebuilt.lost:
            with one_blas_thread:
                self._add_to_sums()
            self.standbys.add(self.tuning.standby_of(self.fit, schedule))
        self.standbys.drop_lacking(rebuilt.gained)
        self.tuning.shares.discount()
        is_reweighed = self.tuning.reweigh_experts(self.fit, rebuilt.fit)
        # If it was pending, copies of this trainer may share the result.
        self.fit = rebuilt.fit if at_once else copy.deepcopy(rebuilt.fit)
        self._catch_up(n_since_start)
        self._note_attributes(rebuilt)
        if (is_reweighed or rebuilt.lost) and self.fit.has_regression():
            ensemble = self.fit.ensemble
            self.tuning.restart_densities(ensemble, self.window.sample(ensemble.surprise))
        self.history_choice.note(self.fit.basis.encoder, rebuilt.failed_groups, schedule.learned)

        if rebuilt.is_arriving:  # a new attribute had few rows, so rebuild again when it has more
            schedule.note_growth(growth.SUPPORT + n_since_start)
        if at_once:
            schedule.plan_rebuild()
        schedule.plan_block()
        self.tuning.aim()
        self.plan_audit()
        if pending.again:
            self._follow_schema()

    def _note_attributes(self, rebuilt: Rebuilt) -> None:
        """Follow the attributes that the new fit has columns for, and record those that changed."""
        learned = self.schedule.learned
        self.presence.note_importance(rebuilt.lost)
        self.presence = self.presence.following(rebuilt.attributes, self.window.log.all().entries)
        if rebuilt.lost:  # the rebuild that follows a loss is called a merge
            self.tuning.note_changed_columns()
            self.journal.record("merge", learned, self.names.of(rebuilt.lost), rebuilt.nodes_kept)
        if len(rebuilt.gained):
            gained = self.names.of(rebuilt.gained.tolist())
            self.journal.record("growth", learned, gained, rebuilt.nodes_kept)

    def _catch_up(self, n_rows: int) -> None:
        """Give a new fit the classes, and the latest rows, that came while it was being built."""
        fit = self.fit
        while fit.n_classes < len(self.tuning.class_counts):
            fit.add_class()
        if not n_rows:
            return
        with one_blas_thread:
            fit.catch_up(self.window.log.latest(n_rows), self.label_delay)
        self.schedule.take_batch()
