"""Feeds rows through the feature stages, and then to the trainer.

Each tells the other something at fixed counts of rows. So rows are cut at those counts, and any
split of a stream into calls gives the same model.
"""

from itertools import pairwise

from stream_elm.features.features import REVIEW_GAP, Features
from stream_elm.kernels.arrays import quick_tuple
from stream_elm.rows.batch import NO_ENTRIES, Batch, Entries
from stream_elm.rows.labelled import LabelledRows
from stream_elm.settings import Settings
from stream_elm.training.trainer import Trainer

PREFERENCE_GAP = 1024  # observed rows between the moments at which history hears what is wanted
DELAY_GAP = 256  # learned rows between the moments at which a measured label delay is taken up


def observe(features: Features, trainer: Trainer, settings: Settings, batch: Batch) -> Entries:
    """Show unlabelled rows to history and to the trainer. Return their history entries."""
    if not (settings.history and (batch.keyed or features.history)):
        trainer.observe(batch.entries, features.derive)
        return NO_ENTRIES

    room = PREFERENCE_GAP - trainer.schedule.observed % PREFERENCE_GAP
    size = batch.size
    if size > room:
        spans = pairwise([0, *range(room, size, PREFERENCE_GAP), size])
        parts = [observe(features, trainer, settings, batch.part(*span)) for span in spans]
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
    update: int,
    measures_delay: bool,
) -> None:
    """Learn the stream's next rows, which are the batch's with their labels."""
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
            matches = features.take_held(part.entries, learned)
            if measures_delay and features.observed and learned % DELAY_GAP == 0:
                trainer.label_delay = features.observed.measured_delay()
            if batch.keyed:
                entries = features.learn_plain(part, n_classes, update, trainer.label_delay)
                if settings.history:
                    plain = quick_tuple(Batch, (part.entries, batch.names, True, False))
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
