"""Those who answer a file's rows: a learner, and the two baselines that need no attributes."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from connectors.files.examples import Example
from connectors.files.schedule import Outcome
from connectors.files.settings import FileSettings
from connectors.pipeline.classes import Spellings
from connectors.pipeline.counts import Counts
from connectors.pipeline.join.delay import DelayMeter
from connectors.pipeline.learners.interface import Rows
from connectors.pipeline.learners.star import new_learner
from connectors.pipeline.settings import ModelSettings
from stream_elm.serving import MAX_CLASSES, Change


class Answer(NamedTuple):
    prediction: Hashable  # None before there is a model.
    probabilities: dict[Hashable, float]  # Calibrated, by class.


class Milestone(NamedTuple):
    row: int  # Rows answered when the model changed.
    change: Change


class Entrant:
    """The service's learner, called as the service calls it, one row at a time."""

    def __init__(
        self, name: str, model: ModelSettings, file: FileSettings, freeze: bool = False
    ) -> None:
        self.name = name
        self.learner = new_learner(model, Counts())
        self.milestones: list[Milestone] = []
        self.label_delay = file.delay
        self.learner.set_label_delay(file.delay)
        self.spellings = Spellings(self.learner.classes(), MAX_CLASSES)
        default = file.default_label
        self.default = None if default is None else self.spellings.admit(default)
        self._freeze = freeze
        # A label that is known at once travels in its event, as it may on a topic.
        self._observes = bool(file.delay or file.label_time) and not freeze
        # At a steady delay the model itself recalls a row's columns, as it does in Python.
        self._steady = not file.label_time and default is None
        self._delays = DelayMeter() if file.label_time else None
        self._waiting: dict[int, tuple[Rows, int]] = {}  # With the rows learned before each.
        self._rows = self._learned = 0

    def answer(self, example: Example) -> Answer:
        self._rows += 1
        rows = self.learner.read([example.attributes])
        if self._observes:
            self.learner.observe(rows)
            self._note_changes()
        answers = self.learner.answer(rows)
        if not self._freeze and (example.label is not None or self.default is not None):
            answered = rows if self._steady or answers.batch is None else answers.batch
            self._waiting[example.row] = answered, self._learned
            if self.default is not None:
                self.learner.presume(answered, self.default)
        shares = dict(zip(answers.classes, answers.probabilities[0].tolist(), strict=True))
        return Answer(answers.decisions[0], shares)

    def learn(self, outcomes: Sequence[Outcome]) -> None:
        for example, label, _, settles in () if self._freeze else outcomes:
            waiting = self._waiting
            rows, learned_before = waiting.pop(example.row) if settles else waiting[example.row]
            if label is None:
                continue
            if settles:
                self._measure(self._learned - learned_before)
                self._learned += self.learner.learn(rows, [label], [1.0], self.default is not None)
                self._note_changes()
            elif self.default is not None:
                self.learner.correct(rows, [label], self.default)

    def _measure(self, delay: int) -> None:
        if self._delays and (median := self._delays.add([delay])) is not None:
            self.label_delay = median
            self.learner.set_label_delay(median)

    def _note_changes(self) -> None:
        self.milestones += [Milestone(self._rows, change) for change in self.learner.new_changes()]


class Baselines:
    """They too know only the labels that have been learned."""

    def __init__(self) -> None:
        self.previous: Hashable = None
        self.commonest: Hashable = None
        self._known: Counter[Hashable] = Counter()

    def learn(self, outcomes: Sequence[Outcome]) -> None:
        for _, label, _, settles in outcomes:
            if settles and label is not None:
                self.previous = label
                self._known[label] += 1
                if self._known[label] > self._known[self.commonest]:
                    self.commonest = label
