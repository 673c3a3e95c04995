"""Feeds rows through the guard and the feature stages, and then to the trainer.

Each tells the other something at fixed counts of rows. So rows are cut at those counts, and any
split of a stream into calls gives the same model.
"""

import logging
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from stream_elm.features.features import REVIEW_GAP, Features
from stream_elm.guard.guard import Guard, Screened, without_doubted
from stream_elm.kernels.arrays import Floats, Ints, quick_tuple
from stream_elm.rows.batch import NO_ENTRIES, Batch, Entries
from stream_elm.rows.labelled import LabelledRows
from stream_elm.rows.names import printable
from stream_elm.settings import Settings
from stream_elm.training.trainer import Trainer

log = logging.getLogger("stream_elm")

PREFERENCE_GAP = 1024  # observed rows between the moments at which history hears what is wanted
DELAY_GAP = 256  # learned rows between the moments at which a measured label delay is taken up


class FedParts(Protocol):
    """The parts of a `Model` that rows pass through. That class says what each is."""

    settings: Settings
    guard: Guard
    features: Features
    trainer: Trainer
    edits: int
    measures_delay: bool
    logs_actions: bool


class Observed(NamedTuple):
    rows: Batch  # as the guard has mended them
    history: Entries  # only their entries of that


def observe(model: FedParts, batch: Batch, runs: list[Screened], frozen: bool) -> Observed:
    """Observe rows that the guard has screened, and cut into these runs if it had to.

    If `frozen`, the trainer does not see them.
    """
    if not runs:
        observed: Observed = quick_tuple(Observed, (batch, _show(model, batch, frozen)))
        return observed
    parts = [_observe_run(model, run, frozen) for run in runs]
    rows = Batch.concat([part.rows for part in parts])
    return Observed(rows, _concat([part.history for part in parts]))


def learn(model: FedParts, batch: Batch, labels: Ints, weights: Floats, update: int) -> int:
    """Learn rows of known classes. Return how many had never been observed.

    The guard watches those now. It has seen the others already.
    """
    size = len(labels)
    guard = model.guard
    if batch.derived or guard.n_ahead >= size:
        _teach(model, batch, guard.to_learn(batch), labels, weights, update)
        return 0
    if n_observed := guard.n_ahead:
        observed = slice(0, n_observed)
        rest = slice(n_observed, size)
        learn(model, batch.part(0, n_observed), labels[observed], weights[observed], update)
        return learn(model, batch.part(n_observed, size), labels[rest], weights[rest], update)

    runs = guard.screen(batch)
    if not runs:
        _teach(model, batch, batch, labels, weights, update)
    start = 0
    for run in runs:
        part = slice(start, start + run.raw.size)
        _teach(model, run.raw, run.rules.apply(run.raw), labels[part], weights[part], update)
        _record(model, run)
        start = part.stop
    return size


def tell_preference(model: FedParts) -> None:
    """Tell history which of its groups the trainer wants derived."""
    if history := model.features.history:
        model.trainer.history_choice.groups = history.plan.groups
        history.prefer(model.trainer.history_preference())


def _observe_run(model: FedParts, run: Screened, frozen: bool) -> Observed:
    rows = run.rules.apply(run.raw)
    history = model.features.history
    if run.doubted is not None and history and model.settings.history:
        entries = history.entries_if_next(rows.entries)
        _show(model, without_doubted(rows, run.doubted), frozen)
    else:
        entries = _show(model, rows, frozen)
    _record(model, run)
    return Observed(rows, entries)


def _show(model: FedParts, batch: Batch, frozen: bool) -> Entries:
    """Show mended rows to history and to the trainer. Return history's entries."""
    features = model.features
    trainer = model.trainer
    settings = model.settings
    if not (settings.history and (batch.keyed or features.history)):
        if not frozen:
            trainer.observe(batch.entries, features.derive)
        return NO_ENTRIES
    if frozen:
        return features.started_history().observe(batch, settings.clock)

    room = PREFERENCE_GAP - trainer.schedule.observed % PREFERENCE_GAP
    size = batch.size
    if size > room:
        spans = pairwise([0, *range(room, size, PREFERENCE_GAP), size])
        return _concat([_show(model, batch.part(*span), frozen) for span in spans])

    history = features.started_history()
    entries = history.observe(batch, settings.clock)
    trainer.history_choice.groups = history.plan.groups
    trainer.observe(batch.entries, features.derive, entries)
    if size == room:
        tell_preference(model)
    return entries


def _record(model: FedParts, run: Screened) -> None:
    """Put what the guard did at the end of a run in the journal, and in the log."""
    trainer = model.trainer
    for action in run.actions:
        detail = action.in_words(model.guard.acts)
        trainer.journal.record(
            action.kind,
            trainer.schedule.learned,
            action.attributes,
            nodes_kept=trainer.n_nodes - 1,
            observed=run.n_watched,
            detail=detail,
            entity=action.entity,
        )
        model.edits += 1
        if model.logs_actions:
            log.warning("%s: %s", action.kind, printable(detail))


def _teach(
    model: FedParts, raw: Batch, mended: Batch, labels: Ints, weights: Floats, update: int
) -> None:
    """Give the stream's next rows their positions, and learn them as they were mended."""
    if not len(labels):
        return
    trainer = model.trainer
    features = model.features
    if mended.names is not trainer.names.last_noted:
        trainer.names.note(mended.names, trainer.presence.attributes)
    first = trainer.schedule.learned
    positions = np.arange(first, first + len(labels))
    rows = quick_tuple(LabelledRows, (mended.entries, labels, weights, positions))
    if raw.keyed or features.chain or features.observed:
        _teach_through_stages(model, raw, mended, rows, update)
    else:
        trainer.learn(rows)


def _teach_through_stages(
    model: FedParts, raw: Batch, mended: Batch, rows: LabelledRows, update: int
) -> None:
    features = model.features
    trainer = model.trainer
    n_classes = trainer.fit.n_classes
    size = len(rows.labels)
    start = 0
    while start < size:
        learned = trainer.schedule.learned
        stop = min(size, start + _rows_until_cut(learned, model.measures_delay))
        is_whole = stop - start == size
        part = rows if is_whole else rows.part(start, stop)
        if raw.keyed and raw.derived:
            features.learn_answered(part, n_classes, update)
        else:
            as_they_came = raw.entries if is_whole else raw.entries.part(start, stop)
            matches = features.take_held(as_they_came, learned)
            if model.measures_delay and features.observed and learned % DELAY_GAP == 0:
                trainer.label_delay = features.observed.measured_delay()
            if raw.keyed:
                entries = features.learn_plain(part, n_classes, update, trainer.label_delay)
                if model.settings.history:
                    plain = quick_tuple(Batch, (part.entries, mended.names, True, False, None))
                    entries = features.with_history(plain, entries, matches, model.settings.clock)
                    trainer.history_choice.groups = features.started_history().plan.groups
                part = quick_tuple(LabelledRows, (entries, *part[1:]))

        trainer.learn(part)
        if trainer.schedule.learned % REVIEW_GAP == 0:
            features.review(trainer.fit.telling_numbers, trainer.schedule.learned, n_classes)
        start = stop


def _rows_until_cut(learned: int, measures_delay: bool) -> int:
    """Return how many rows may go together. One at which a delay is taken up goes alone."""
    if not measures_delay:
        return REVIEW_GAP - learned % REVIEW_GAP
    return DELAY_GAP - learned % DELAY_GAP if learned % DELAY_GAP else 1


def _concat(parts: list[Entries]) -> Entries:
    return Batch.concat([Batch(part, {}) for part in parts]).entries
