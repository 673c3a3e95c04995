"""On the driver: the model, the monitors and the counts, and what tasks' reports do to them."""

import dataclasses
import logging
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from connectors.errors import UserError
from connectors.notices import Notices
from connectors.pipeline.counts import Counts
from connectors.pipeline.join.delay import DelayMeter
from connectors.pipeline.join.diagnosis import Diagnosis
from connectors.pipeline.join.rules import EARLY, PENDING
from connectors.pipeline.learners.star import StarLearner, load_learner, new_learner
from connectors.pipeline.monitors.monitors import Monitors
from connectors.pipeline.monitors.status import Learning
from connectors.pipeline.newcomers import Newcomers
from connectors.pipeline.pipeline import tell
from connectors.pipeline.settings import Class, ModelSettings, PipelineSettings
from connectors.spark.arrivals import WATCHED_EVENTS, Arrived, Ordered
from connectors.spark.checkpoint import Checkpoint
from connectors.spark.pairing import WATCHED_LABELS, Paired, Pairing, Scored
from stream_elm.serving import Change, Scorer, absorb

log = logging.getLogger(__name__)

_CHANGES_SHOWN = 100
_UNREADABLE_NAMES = 100  # as in one decoder


class Driver:
    """It needs no Spark. It changes `saved` in place, and `checkpoint` completes that."""

    def __init__(
        self,
        model_settings: ModelSettings,
        settings: PipelineSettings,
        saved: Checkpoint,
        model: bytes | None,
    ) -> None:
        self._settings, self._saved, self.counts = settings, saved, saved.counts
        if model is None or (model_settings.initial_model and not self.counts.learned):
            learner, model = new_learner(model_settings, self.counts), None
        else:
            learner = load_learner(model, str(saved.model), model_settings, self.counts)
        if not isinstance(learner, StarLearner):
            raise UserError("--engine spark cannot honour this --initial-model: it is not Star-ELM")
        self._learner, self.model = learner, learner.model
        self._revision = self.model.revision
        self._saved_revision = self._revision if model else None
        positive = model_settings.positive_class
        self.monitors = Monitors.restore(saved.monitors.get, positive)
        self._newcomers = Newcomers(self.model.classes, (positive, settings.default_label))
        if saved.newcomers:
            self._newcomers.restore(saved.newcomers)
        self.diagnosis = Diagnosis(self.counts.join)
        self.unreadable: dict[str, int] = {}
        self._delays = DelayMeter()
        self._notices = Notices(log)
        self._changes: deque[tuple[float, Change]] = deque(maxlen=_CHANGES_SHOWN)

    def take_arrivals(self, reports: Sequence[Arrived], scorer: Scorer) -> None:
        """`scorer` is the one that answered."""
        predictions: Counter[Any] = Counter()
        for report in reports:
            _add(self.counts, report.counts)
            predictions += report.predictions
            for reason, example in report.rejections.items():
                self._notices.warn(reason, f"rejected a message: {reason}", example)
            for name, count in report.unreadable.items():
                if name in self.unreadable or len(self.unreadable) < _UNREADABLE_NAMES:
                    self.unreadable[name] = self.unreadable.get(name, 0) + count
            event, label = report.examples  # the diagnosis counts events, and shows only the last
            self.diagnosis.saw(event * report.counts.events, label, met=False)
        if not predictions:
            return
        self.counts.answered += predictions.total()
        latest = Ordered.merged([part for r in reports for part in r.latest], WATCHED_EVENTS).batch
        answers = scorer.answer(latest)
        self.monitors.answered(latest, answers)
        self.monitors.tally(predictions - Counter(answers.decisions), {})
        if not self._settings.freeze:
            self.model.observe(latest)
        presumed = [part for report in reports for part in report.presumed]
        if presumed and (default := self._default()) is not None:
            self.model.presume(Ordered.merged(presumed).batch, default)
        self._note_changes()

    def take_pairs(self, reports: list[Paired], pairing: Pairing) -> None:
        reports = [*reports, self._admit(reports, pairing)]
        confusion: Counter[Any] = Counter()
        for report in reports:
            _add(self.counts, report.counts)
            confusion += report.confusion
            self._saved.waiting.sizes = np.add(self._saved.waiting.sizes, report.growth).tolist()
        self.diagnosis.saw([], [], any(report.met for report in reports))
        scored = sorted((s for r in reports for s in r.latest), key=lambda each: each.order)
        self._score(scored[-WATCHED_LABELS:], confusion)
        if digests := [report.digest for report in reports if report.digest]:
            rows, before = sum(int(each.counts.sum()) for each in digests), self.counts.learned
            self._measure_delay(scored[-WATCHED_LABELS:], before + rows)
            self._learner.meet_positive_class([label for label, _ in confusion])
            absorb(self.model, pairing.plan, digests, self._settings.default_label is not None)
            self.counts.learned += rows
        self._correct(reports)  # last, as a new class would put the digests out of date
        self._note_changes()

    def checkpoint(self) -> bytes | None:
        """Returns the model if it has changed since the last call."""
        self._saved.monitors = self.monitors.dump()
        self._saved.newcomers = self._newcomers.dumps()
        changed, self._saved_revision = self._revision != self._saved_revision, self._revision
        return self._learner.dumps() if changed else None

    def learning(self) -> Learning:
        sizes = self._saved.waiting.sizes
        return Learning(
            self.monitors.report(),
            self.model.describe(),
            self._settings.freeze,
            sizes[PENDING],
            sizes[EARLY],
            changes=tuple(self._changes),
        )

    def _admit(self, reports: list[Paired], pairing: Pairing) -> Paired:
        """Do a task's work for the pairs of new classes that have earned their place."""
        arrived = sorted((each for r in reports for each in r.newcomers), key=lambda each: each[0])
        places = {id(pair): place for place, pair in arrived}
        ready, rejected = self._newcomers.admit([pair for _, pair in arrived])
        report = Paired()
        report.counts.rejected["too_many_classes"] = len(rejected)
        pairing.summarise([(places.get(id(pair), 0), pair) for pair in ready], report)
        return report

    def _score(self, latest: list[Scored], confusion: Counter[Any]) -> None:
        if latest:
            _, labels, weights, predictions, baselines, marks, _ = zip(*latest, strict=True)
            self.monitors.scored(labels, predictions, baselines, marks, weights)
            self.monitors.tally({}, confusion - Counter(zip(labels, predictions, strict=True)))

    def _measure_delay(self, latest: list[Scored], learned: int) -> None:
        numbered = enumerate(latest, learned - len(latest))
        delay = self._delays.add([number - each.learned_before for number, each in numbered])
        if delay is not None:
            self.model.label_delay = delay

    def _default(self) -> Class | None:
        default = self._settings.default_label
        return None if default is None else self._newcomers.spellings.admit(default)

    def _correct(self, reports: list[Paired]) -> None:
        for batch, labels in filter(None, (report.corrections for report in reports)):
            spelt = list(map(self._newcomers.spelling, labels))
            known = [at for at, label in enumerate(spelt) if label is not None]
            self.model.correct(batch.take(known), [spelt[at] for at in known], self._default())

    def _note_changes(self) -> None:
        if self.model.revision != self._revision:
            self._revision = self.model.revision
            self._saved.model_version += 1
        for change in self._learner.new_changes():
            self.counts.merges += change.kind == "merge"
            self.counts.drifts += change.kind == "drift"
            log.info("%s", tell(change))
            self._changes.append((time.time(), change))


def _add(total: Counts, more: Counts) -> None:
    for field in dataclasses.fields(Counts):
        own, added = getattr(total, field.name), getattr(more, field.name)
        if isinstance(own, dict):
            own.update({name: own.get(name, 0) + count for name, count in added.items()})
        else:
            setattr(total, field.name, own + added)
