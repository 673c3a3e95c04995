"""The sensors demo's experiment: a producer, the real service, and two rivals on the same rows."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from river import datasets, stats

from connectors.cli.demo.stage import TOPICS, Stage
from connectors.cli.feeder import Feeder
from connectors.cli.terminal import collect_log
from connectors.evaluation.entrants import Entrant
from connectors.files.examples import Example, open_examples
from connectors.files.schedule import Step, schedule
from connectors.files.settings import FileSettings
from connectors.pipeline import pipeline
from connectors.pipeline.monitors.quality import Quality, summarize
from connectors.pipeline.records import Row
from connectors.pipeline.settings import Class, ModelSettings, PipelineSettings

ROWS = 10_000
POSITIVE = "anomaly"
NEGATIVE = "normal"
STREAM = FileSettings(
    str(datasets.Shuttle().path),
    label="anomaly",
    delay=500,
    drop=("f1", "f7", "f9"),  # The three that correlate most with the label.
    after=ROWS // 2,
)
# After the loss come two more faults. Each begins after this row.
RENAME_ROW = 7_000
OLD_NAME = "f8"
NEW_NAME = "g8"
STUCK_ROWS = range(8_000, 9_000)
STUCK_NAME = "f3"
STUCK_VALUE = 77
PRODUCER_NEWS = {
    STREAM.after: f"the producer stops sending {', '.join(STREAM.drop)}",
    RENAME_ROW: f"the producer renames {OLD_NAME} to {NEW_NAME}",
    STUCK_ROWS.start: f"{STUCK_NAME} sticks at {STUCK_VALUE}",
    STUCK_ROWS.stop: f"{STUCK_NAME} is repaired",
}

SERVICE = "Star-ELM, on Kafka"
UNMERGED = "Star-ELM, no merge"
FOREST = "River's random forest"
FOREST_SETTINGS = ModelSettings(classifier="river.forest.ARFClassifier", seed=1)
SERVICE_SETTINGS = ModelSettings(seed=1, positive_class=POSITIVE)
UNMERGED_SETTINGS = replace(SERVICE_SETTINGS, guard=False)

_BURST_ROWS = 50
_MAX_AHEAD = 400  # On a busy machine the producer waits, so that the labels are no later than said.


class SensorsDemo:
    """The service's answers are scored as they come back from the predictions topic."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.labels: list[Class | None] = []
        self.answers: dict[str, dict[int, Hashable]] = {SERVICE: {}, UNMERGED: {}, FOREST: {}}
        self.news: list[str] = []
        self._unmerged = Entrant(UNMERGED, UNMERGED_SETTINGS, STREAM)
        self._forest = Entrant(FOREST, FOREST_SETTINGS, STREAM)
        self._means = {name: stats.Mean() for name in STREAM.drop}

    @property
    def answered(self) -> int:
        return len(self.answers[SERVICE])

    def quality(self, learner: str, start: int, end: int) -> Quality:
        """Over the rows after `start`, up to `end`, that the service has answered."""
        answers = self.answers[learner]
        rows = range(max(start, 0), min(end, self.answered))
        return summarize(Counter((self.labels[row], answers.get(row + 1)) for row in rows))

    def run(self, show: Callable[[], object]) -> None:
        stage = self.stage
        steps = _steps()
        self.news = stage.enter_context(collect_log(pipeline.log.name, logging.INFO))
        feeder = stage.enter_context(closing(Feeder(stage.connection, TOPICS, None, own_ids=True)))
        for answers in stage.turns(SERVICE_SETTINGS, PipelineSettings()):
            self.answers[SERVICE] |= {int(each["id"]): each["prediction"] for each in answers}
            if len(self.labels) - self.answered < _MAX_AHEAD:
                self._send(list(islice(steps, _BURST_ROWS)), feeder)
            show()
            if self._finished():
                break

    def _finished(self) -> bool:
        return self.answered == ROWS and self.stage.status.counts.learned == ROWS

    def _send(self, burst: list[Step], feeder: Feeder) -> None:
        for step in burst:
            feeder.send(step)
        for labels, event in burst:
            self._unmerged.learn(labels)
            self._forest.learn(labels)
            if event:
                self._ask_rivals(event)

    def _ask_rivals(self, event: Example) -> None:
        if news := PRODUCER_NEWS.get(event.row - 1):
            self.news.append(news)
        self.labels.append(event.label)
        self.answers[FOREST][event.row] = self._forest.answer(event).prediction
        self.answers[UNMERGED][event.row] = self._unmerged.answer(self._filled(event)).prediction

    def _filled(self, event: Example) -> Example:
        """The usual remedy for a lost attribute: its mean. The model sees no loss, so no merge."""
        attributes = dict(event.attributes)
        for name, mean in self._means.items():
            if name in attributes:
                mean.update(attributes[name])
            else:
                attributes[name] = mean.get()
        return replace(event, attributes=attributes)


def _with_faults(example: Example) -> Row:
    attributes = dict(example.attributes)
    if example.row > RENAME_ROW:
        attributes[NEW_NAME] = attributes.pop(OLD_NAME)
    if example.row - 1 in STUCK_ROWS:
        attributes[STUCK_NAME] = STUCK_VALUE
    return attributes


def _steps() -> Iterator[Step]:
    def named(example: Example) -> Example:
        label = POSITIVE if example.label else NEGATIVE
        return replace(example, id=example.row, label=label, attributes=_with_faults(example))

    with open_examples(STREAM) as examples:
        yield from schedule(map(named, islice(examples, ROWS)), STREAM, examples.warnings)
