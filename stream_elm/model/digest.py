"""Learning in two halves: `digest` reduces a share of the rows anywhere, and `absorb` takes all.

The model learns the latest rows as it always does. Of the earlier ones it gets the statistics, a
sample of each class, and the entries that the tables read. No result depends on how the rows were
shared out, apart from rounding.
"""

import functools
import math
import operator
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_elm.model.labels import Classes, checked_weights
from stream_elm.model.model import Model
from stream_elm.model.schedule import BLOCK
from stream_elm.model.scorer import Scorer
from stream_elm.model.statistics import Statistics
from stream_elm.model.trainer import Trainer
from stream_elm.network import heads, logistic
from stream_elm.network.arrays import Floats, Ints, Mask, one_blas_thread
from stream_elm.network.ridge import Sums
from stream_elm.schema.batch import FORM, LEVEL, MOMENT, NUMBER, Batch, Entries, starts_of
from stream_elm.schema.lessons import Lessons, Log
from stream_elm.schema.window import SAMPLE_ROWS, SAMPLE_SPAN, Window
from stream_elm.tables.passes import WEIGHING
from stream_elm.tables.tables import LEARNING

CHUNK_ROWS = 4096  # summed or counted at once, which bounds the memory that either takes


class Plan(NamedTuple):
    """What `digest` needs of a model. It leaves out the tables, so it is small."""

    scorer: Scorer
    latest: int  # rows, a window's worth
    young: bool  # its basis is drawn from too few rows to sum on, so it needs every row whole

    @classmethod
    def of(cls, model: Model) -> "Plan":
        latest = model.trainer.capacity()
        return cls(replace(model.scorer(), tables=None), latest, model.learned < latest)


class Rows(NamedTuple):
    batch: Batch
    labels: Ints
    weights: Floats
    order: Ints

    def take(self, rows: Ints | Mask) -> "Rows":
        rows = np.arange(len(self.labels))[rows]
        return Rows(self.batch.take(rows), self.labels[rows], self.weights[rows], self.order[rows])

    def lessons(self) -> Lessons:
        return Lessons(self.batch.entries, self.labels, self.weights, self.order)


class Digest(NamedTuple):
    classes: list[Hashable]  # labels are places here
    counts: Ints
    statistics: Statistics | None  # of the rows whose class the plan knows
    whole: Rows  # the latest rows, the sample, and the rows that are not in the statistics
    compact: Rows | None  # every row, if the tables need them


def digest(
    plan: Plan, batch: Batch, labels: Sequence[Hashable], weights: Floats, order: Ints
) -> Digest:
    """Pure. The rows have been answered, and `order` gives each its own place in the stream."""
    known = Classes(plan.scorer.classes)
    numbers, new = known.number(labels)
    rows = Rows(batch, numbers, checked_weights(weights, batch.size), order)
    rows = rows.take(rows.weights > 0)
    counts = np.bincount(rows.labels, minlength=len(known.labels) + len(new))
    if plan.young:
        return Digest(known.labels + new, counts, None, rows, None)
    summed = rows.labels < len(known.labels)
    whole = ~summed | _latest(rows, plan.latest) | _sampled(rows, counts)
    compact = rows._replace(batch=for_tables(rows.batch)) if batch.keyed else None
    statistics = _statistics(plan.scorer, rows.take(summed))
    return Digest(known.labels + new, counts, statistics, rows.take(whole), compact)


def for_tables(batch: Batch) -> Batch:
    """No more of the rows than the profiles and the wide model read."""
    _, slots, values = batch.entries.tight()
    forms = slots & FORM
    read = (forms == NUMBER) | ((forms >= LEVEL) & (forms <= MOMENT))
    starts = starts_of(np.bincount(batch.entries.rows()[read], minlength=batch.size))
    return batch._replace(entries=Entries(starts, slots[read], values[read]))


def absorb(model: Model, plan: Plan, digests: Sequence[Digest], presumed: bool = False) -> None:
    """Learn the rows of these digests. Raises ValueError, and changes nothing, if the model has
    been rebuilt since the plan was made."""
    sums = [each.statistics for each in digests if each.statistics]
    for statistics in sums:
        statistics.check(model.trainer.fit.basis)
    if not digests:
        return
    classes, places = _all_classes(model, digests)
    whole = _merged([each.whole for each in digests], places)
    counts = np.zeros(len(classes), np.int64)
    for each, place in zip(digests, places, strict=True):
        np.add.at(counts, place, each.counts)
    if not plan.young and counts.sum() > plan.latest:
        is_latest = _latest(whole, plan.latest)
        is_summed = whole.labels < len(plan.scorer.classes)
        chances = np.minimum(1, _quota(counts) / counts[whole.labels])
        sample = whole._replace(weights=whole.weights / chances)
        sample = sample.take(_sampled(whole, counts) & ~is_latest)
        earlier = counts - np.bincount(whole.labels[is_latest], minlength=len(classes))

        model.trainer.flush()
        twice = _statistics(plan.scorer, whole.take(is_latest & is_summed))
        _add(model.trainer, sums, twice)
        for label in classes[len(model.classes) :]:
            model.add_class(label, comes_next=False)
        if rest := _statistics(model.scorer(), whole.take(~is_latest & ~is_summed)):
            _add(model.trainer, [rest])
        _pass_over(model.trainer, sample, earlier)
        whole = whole.take(is_latest)
        _count(model, digests, places, whole.order[0], WEIGHING if presumed else LEARNING)
    labels = [classes[number] for number in whole.labels.tolist()]
    model.learn(whole.batch, labels, whole.weights, presumed)


def _latest(rows: Rows, count: int) -> Mask:
    if len(rows.order) <= count:
        return np.ones(len(rows.order), bool)
    return np.asarray(rows.order >= np.partition(rows.order, -count)[-count])


def _quota(counts: Ints) -> int:
    """Rows to sample of each class. A share of the rows has no more classes than all of them."""
    return 2 * SAMPLE_ROWS // max(2, int(np.count_nonzero(counts)))


def _sampled(rows: Rows, counts: Ints) -> Mask:
    """Each class's rows with the lowest lots, which are among the lowest of their own shares."""
    lots = rows.order.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
    lots = (lots ^ lots >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    ranked = np.lexsort((lots, rows.labels))
    ranks = np.arange(len(ranked)) - np.searchsorted(rows.labels[ranked], rows.labels[ranked])
    sampled = np.zeros(len(ranked), bool)
    sampled[ranked[ranks < _quota(counts)]] = True
    return sampled


def _statistics(scorer: Scorer, rows: Rows) -> Statistics | None:
    parts = (
        scorer.statistics(
            rows.batch.part(start, start + CHUNK_ROWS),
            rows.labels[start : start + CHUNK_ROWS],
            rows.weights[start : start + CHUNK_ROWS],
        )
        for start in range(0, rows.batch.size, CHUNK_ROWS)
    )
    return functools.reduce(operator.add, parts) if rows.batch.size else None


def _all_classes(model: Model, digests: Sequence[Digest]) -> tuple[list[Hashable], list[Ints]]:
    """The model's classes and then the new ones, and each digest's places among them."""
    firsts = [
        (int(each.whole.order[each.whole.labels == number].min()), label)
        for each in digests
        for number, label in enumerate(each.classes)
        if each.counts[number] and label not in model.labels.index
    ]
    firsts.sort(key=operator.itemgetter(0))
    classes = model.classes + model.labels.number([label for _, label in firsts])[1]
    index = Classes(classes).index
    return classes, [np.array([index.get(c, 0) for c in d.classes], np.int64) for d in digests]


def _merged(parts: Sequence[Rows], places: Sequence[Ints], before: float = math.inf) -> Rows:
    rows = Rows(
        Batch.concat([part.batch for part in parts]),
        np.concatenate([place[part.labels] for part, place in zip(parts, places, strict=True)]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.order for part in parts]),
    )
    kept = np.flatnonzero(rows.order < before)
    return rows.take(kept[np.argsort(rows.order[kept], kind="stable")])


def _add(trainer: Trainer, parts: list[Statistics], less: Statistics | None = None) -> None:
    """Add statistics as if their rows had come one by one, and had decayed while the rest came."""
    fit, signed = trainer.fit, [(each, 1) for each in parts] + ([(less, -1)] if less else [])
    if not (rows := sum(sign * each.rows for each, sign in signed)):
        return

    def blend(sums: Sums, half_life: float, log_loss: bool = False) -> None:
        keep = 0.5 ** (rows / half_life)
        share = (1 - keep) / (math.log(2) * rows / half_life)
        for each, sign in signed:
            if added := each.log_loss if log_loss else each.squares:
                sums.add(added, keep, sign * share)
                keep = 1.0

    blend(fit.heads.long, heads.LONG_HALF_LIFE)
    blend(fit.heads.short, heads.SHORT_HALF_LIFE)
    fit.heads.unsolved += rows
    if fit.logistic:
        blend(fit.logistic.sums, logistic.HALF_LIFE, log_loss=True)


def _pass_over(trainer: Trainer, sample: Rows, counts: Ints) -> None:
    """Move on by the rows that are in the statistics, for which the sample stands elsewhere."""
    clock, rows, latest = trainer.schedule, int(counts.sum()), trainer.capacity()
    trainer.tuning.class_counts += counts
    _tune(trainer, sample)
    clock.learned = clock.scored = clock.accumulated = clock.learned + rows
    clock.take_batch()
    clock.next_rebuild = max(clock.next_rebuild, clock.learned + latest)
    clock.plan_block()
    with one_blas_thread:
        trainer.fit.solve(trainer.delay)
    trainer.window = _with_sample(trainer.window, sample.lessons(), rows, clock.learned, latest)


def _with_sample(window: Window, sample: Lessons, rows: int, learned: int, latest: int) -> Window:
    """The sample goes before the end of the window, which rebuilds take for an even run."""
    old = window.log.all()
    at = max(0, old.size - latest)
    end = learned - (old.size - at)
    first = end - min(rows, max(SAMPLE_SPAN - 2 * latest, sample.size))
    numbers = first + np.arange(sample.size) * (end - first) // max(sample.size, 1)
    log = Log(old.part(0, at))
    log.append(sample._replace(numbers=numbers))
    log.append(old.part(at, old.size)._replace(numbers=np.arange(end, learned)))
    # The sample has been thinned once, so the window is to keep as much of it as it can.
    chances, surprises = (
        np.pad(each[:at], (0, at + sample.size - len(each[:at])), constant_values=1)
        for each in (window.chances, window.surprises)
    )
    return Window(log, chances, surprises)


def _tune(trainer: Trainer, sample: Rows) -> None:
    """Fit the blend and the densities to scores that owe nothing to the rows' own labels."""
    tuning, n_classes = trainer.tuning, len(trainer.tuning.class_counts)
    if n_classes < 2 or not sample.batch.size:
        return
    experts = tuning.past[0] if tuning.past else trainer.fit.experts
    codes = experts.encoder.encode(sample.batch.entries)
    scores = experts.scores(codes, n_classes, np.zeros(len(codes), np.int64))
    shares = sample.weights / tuning.usual_weight
    pace, steady = float(shares.mean()), experts.odds.is_logistic()
    for start in range(0, len(codes), BLOCK.most):
        block = slice(start, start + BLOCK.most)
        tuning.fit(scores[block], sample.labels[block], shares[block], pace, steady)


def _count(
    model: Model, digests: Sequence[Digest], places: list[Ints], before: int, mode: int
) -> None:
    keyed = [
        (each.compact, place) for each, place in zip(digests, places, strict=True) if each.compact
    ]
    if keyed:
        parts, spots = zip(*keyed, strict=True)
        lessons = _merged(parts, spots, before).lessons()
        for start in range(0, lessons.size, CHUNK_ROWS):
            model.keeper.teach(lessons.part(start, start + CHUNK_ROWS), len(model.classes), mode)
