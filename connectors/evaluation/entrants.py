"""Those who answer a file's rows: a learner, and the two baselines that need no attributes."""

import statistics
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from connectors.files.examples import Example
from connectors.files.schedule import Outcome
from connectors.files.settings import FileSettings
from connectors.pipeline.counts import Counts
from connectors.pipeline.learners.star import new_learner
from connectors.pipeline.settings import ModelSettings
from stream_elm.serving import Change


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
        self._freeze = freeze
        self._default = file.default_label
        # A label that is known at once travels in its event, as it may on a topic.
        self._observes = bool(file.delay or file.label_time) and not freeze
        self._delays: deque[int] | None = deque(maxlen=1024) if file.label_time else None
        self._waiting: dict[int, tuple[Any, int]] = {}
        self._rows = self._learned = 0

    def answer(self, example: Example) -> Answer:
        self._rows += 1
        rows = self.learner.read([example.attributes])
        if self._observes:
            self.learner.observe(rows)
            self._note_changes()
        answers = self.learner.answer(rows)
        if not self._freeze and (example.label is not None or self._default is not None):
            self._waiting[example.row] = self.learner.keep(rows, answers), self._learned
        shares = dict(zip(answers.classes, answers.probabilities[0].tolist(), strict=True))
        return Answer(answers.decisions[0], shares)

    def learn(self, outcomes: Sequence[Outcome]) -> None:
        for example, label, _, settles in () if self._freeze else outcomes:
            if not settles:
                continue
            row, learned_before = self._waiting.pop(example.row)
            if label is None:
                continue
            if self._delays is not None:
                self._delays.append(self._learned - learned_before)
                if self._learned < 128 or not self._learned % 128:
                    self.label_delay = statistics.median_low(self._delays)
                    self.learner.set_label_delay(self.label_delay)
            self._learned += self.learner.learn(self.learner.gather(row), [label], [1.0])
            self._note_changes()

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
