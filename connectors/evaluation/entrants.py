"""Those who answer a file's rows: a learner, and the two baselines that need no attributes."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import msgspec

from connectors.files.examples import Example
from connectors.files.schedule import LabelNews
from connectors.files.settings import FileSettings
from connectors.pipeline.coordinator import Coordinator
from connectors.pipeline.counts import Counts
from connectors.pipeline.learners.star import StarLearner, new_learner
from connectors.pipeline.packing import MemoryStore
from connectors.pipeline.records import Row
from connectors.pipeline.settings import ModelSettings
from stream_elm.serving import Change


class Answer(msgspec.Struct, gc=False):
    prediction: Hashable  # None before there is a model.
    probabilities: dict[Hashable, float]  # Calibrated, by class.


class Milestone(NamedTuple):
    row: int  # Rows answered when the model changed.
    change: Change


class Entrant:
    """Takes a file's rows, one at a time, through the same coordinator that the service has.

    The file's schedule stands in for the service's join, and the rows wait in memory.

    `first_rows` show whether the file holds more than numbers. `event_clock` is the name under
    which history gets each row's --event-time.
    """

    def __init__(
        self,
        name: str,
        model: ModelSettings,
        file: FileSettings,
        freeze: bool = False,
        first_rows: Sequence[Row] = (),
        event_clock: str | None = None,
    ) -> None:
        counts = Counts()
        self.name = name
        self.learner = new_learner(model, counts)
        self.milestones: list[Milestone] = []
        # Plain numbers that are learned at once gain nothing by being observed, and it takes time.
        labels_are_late = bool(file.delay or file.label_time)
        observes = labels_are_late or bool(model.max_alert_rate) or self._finds_keys(first_rows)
        self._coordinator = Coordinator(
            self.learner,
            counts,
            positive_class=model.positive_class,
            default_label=file.default_label,
            freeze=freeze,
            label_delay=None if file.label_time else file.delay,
            # With these two, the scores are exactly those of a loop over `StarELMClassifier`.
            observes=observes,
            model_recalls_columns=bool(file.delay) and not file.holds_rows,
            on_change=self._add_milestone,
        )
        self._store = MemoryStore()
        self._freeze = freeze
        self._event_clock = event_clock
        self._has_default = file.default_label is not None
        self._rows_answered = 0

    @property
    def label_delay(self) -> int:
        """--delay, or else the latest median in rows."""
        return self._coordinator.label_delay

    def answer(self, example: Example) -> Answer:
        """Answer a row, and hold it if there will be anything to learn from it."""
        self._rows_answered += 1
        answered = self._coordinator.answer([example.attributes], dates=self._date(example))
        if not self._freeze and (example.label is not None or self._has_default):
            (served,) = self._coordinator.hold(answered)
            self._store.add(example.row, served)
        answers = answered.answers
        (shares,) = answers.probabilities.tolist()
        return Answer(answers.decisions[0], dict(zip(answers.classes, shares, strict=True)))

    def learn(self, news: Sequence[LabelNews]) -> None:
        """Take the labels that have come for earlier rows, and the waits that have ended."""
        if self._freeze:
            return
        for each in news:
            row = each.example.row
            label = each.label
            if label is not None and each.is_learned:
                self._coordinator.learn([self._store.settle(row, label)])
                continue
            if label is not None and each.arrives:
                self._coordinator.correct([self._store.pair(row, label, each.withdraws)])
            if each.settles:
                self._store.drop(row)

    def _finds_keys(self, rows: Sequence[Row]) -> bool:
        """Whether the learner is Star-ELM, and reads more than plain numbers in these rows."""
        return isinstance(self.learner, StarLearner) and any(
            self.learner.read([row]).keyed for row in rows
        )

    def _date(self, example: Example) -> tuple[str, list[float]] | None:
        """Return the clock's name and the row's --event-time, unless the row holds that itself."""
        clock = self._event_clock
        if clock is None or example.times is None or clock in example.attributes:
            return None
        happened, _ = example.times
        return clock, [happened]

    def _add_milestone(self, change: Change) -> None:
        self.milestones.append(Milestone(self._rows_answered, change))


class Baselines:
    """Two answers that need no attributes: the last label learned, and the commonest so far."""

    def __init__(self) -> None:
        self.previous: Hashable = None
        self.commonest: Hashable = None
        self._known: defaultdict[Hashable, int] = defaultdict(int)

    def learn(self, news: Sequence[LabelNews]) -> None:
        for each in news:
            label = each.label
            if each.is_learned:
                self.previous = label
                self._known[label] += 1
                if self._known[label] > self._known[self.commonest]:
                    self.commonest = label
