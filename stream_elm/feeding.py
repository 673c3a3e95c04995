"""Feeds rows through the guard and the feature stages, and then to the trainer.

Each tells the other something at fixed counts of rows. So rows are cut at those counts, and any
split of a stream into calls gives the same model.
"""

from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import NamedTuple

from stream_elm.features.features import REVIEW_GAP, Features
from stream_elm.guard.guard import Screened, without_doubted
from stream_elm.kernels.arrays import quick_tuple
from stream_elm.rows.batch import NO_ENTRIES, Batch, Entries
from stream_elm.rows.labelled import LabelledRows
from stream_elm.settings import Settings
from stream_elm.training.trainer import Trainer

PREFERENCE_GAP = 1024  # observed rows between the moments at which history hears what is wanted
DELAY_GAP = 256  # learned rows between the moments at which a measured label delay is taken up


class Observed(NamedTuple):
    rows: Batch  # as the guard has mended them
    history: Entries  # only their entries of that

    @classmethod
    def joined(cls, parts: list["Observed"]) -> "Observed":
        if len(parts) == 1:
            return parts[0]
        history = Batch.concat([Batch(part.history, {}) for part in parts])
        return cls(Batch.concat([part.rows for part in parts]), history.entries)


def observe_run(
    features: Features, trainer: Trainer, settings: Settings, run: Screened, frozen: bool
) -> Observed:
    """Mend a run of rows that the guard has screened, and observe them."""
    rows = run.rules.apply(run.raw)
    if run.doubted is None or not (settings.history and features.history):
        return Observed(rows, observe(features, trainer, settings, rows, frozen))
    history = features.history.entries_if_next(rows.entries)
    observe(features, trainer, settings, without_doubted(rows, run.doubted), frozen)
    return Observed(rows, history)


def observe(
    features: Features, trainer: Trainer, settings: Settings, batch: Batch, frozen: bool
) -> Entries:
    """Show rows to history, and unless `frozen` to the trainer. Return history's entries."""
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
        parts = [observe(features, trainer, settings, batch.part(*span), frozen) for span in spans]
        return Batch.concat([Batch(part, {}) for part in parts]).entries

    history = features.started_history()
    entries = history.observe(batch, settings.clock)
    trainer.history_choice.groups = history.plan.groups
    trainer.observe(batch.entries, features.derive, entries)
    if size == room:
        tell_preference(features, trainer)
    return entries


def tell_preference(features: Features, trainer: Trainer) -> None:
    """Tell history which of its groups the trainer wants derived."""
    if history := features.history:
        trainer.history_choice.groups = history.plan.groups
        history.prefer(trainer.history_preference())


def learn(
    features: Features,
    trainer: Trainer,
    settings: Settings,
    batch: Batch,
    rows: LabelledRows,
    names: Mapping[int, Hashable],
    update: int,
    measures_delay: bool,
) -> None:
    """Learn the stream's next rows. They are the batch's, mended and with their labels."""
    n_classes = trainer.fit.n_classes
    size = len(rows.labels)
    start = 0
    while start < size:
        learned = trainer.schedule.learned
        stop = min(size, start + _rows_until_cut(learned, measures_delay))
        part = rows if stop - start == size else rows.part(start, stop)
        if batch.keyed and batch.derived:
            features.learn_answered(part, n_classes, update)
        else:
            raw = batch.entries if part is rows else batch.entries.part(start, stop)
            matches = features.take_held(raw, learned)
            if measures_delay and features.observed and learned % DELAY_GAP == 0:
                trainer.label_delay = features.observed.measured_delay()
            if batch.keyed:
                entries = features.learn_plain(part, n_classes, update, trainer.label_delay)
                if settings.history:
                    plain = quick_tuple(Batch, (part.entries, names, True, False, None))
                    entries = features.with_history(plain, entries, matches, settings.clock)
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
