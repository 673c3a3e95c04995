"""The demo's experiment: a producer, the real service, and two rivals on the same rows."""

import logging
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import msgspec
from river import datasets, stats

from connectors.cli.feeder import Feeder
from connectors.cli.terminal import collect_log
from connectors.evaluation.trial import Entrant
from connectors.files.examples import Example, open_examples
from connectors.files.schedule import Step, schedule
from connectors.files.settings import FileSettings
from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import Partition, Reader
from connectors.kafka.embedded import EmbeddedBroker
from connectors.kafka.settings import Connection, ServiceSettings, Topics
from connectors.pipeline import pipeline
from connectors.pipeline.monitors.quality import Quality, summarize
from connectors.pipeline.monitors.status import Status
from connectors.pipeline.settings import Class, DecodingSettings, ModelSettings, PipelineSettings
from connectors.service.run import serve

ROWS = 10_000
POSITIVE, NEGATIVE = "anomaly", "normal"
STREAM = FileSettings(
    str(datasets.Shuttle().path),
    label="anomaly",
    delay=500,
    drop=("f1", "f7", "f9"),  # The three that correlate most with the label.
    after=ROWS // 2,
)
SERVICE, UNMERGED, FOREST = "Star-ELM, on Kafka", "Star-ELM, no merge", "River's random forest"
FOREST_SETTINGS = ModelSettings(classifier="river.forest.ARFClassifier", seed=1)
SERVICE_SETTINGS = ModelSettings(seed=1, positive_class=POSITIVE)

# Slow enough to watch. A steady trickle would cost several times the CPU of these bursts.
_BURST_ROWS, _BURST_SECONDS = 50, 0.09
_MAX_AHEAD = 400  # On a busy machine the producer waits, so that the labels are no later than said.


class Demo:
    """The service's answers are scored as they come back from the predictions topic."""

    def __init__(self) -> None:
        self.labels: list[Class | None] = []
        self.answers: dict[str, dict[int, Class | None]] = {SERVICE: {}, UNMERGED: {}, FOREST: {}}
        self.status = Status("all", problem="starting")
        self.news: list[str] = []
        self._unmerged = Entrant(UNMERGED, SERVICE_SETTINGS, STREAM)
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

    def run(self, show: Callable[[], object], stopping: Callable[[], bool]) -> None:
        topics = Topics()
        with ExitStack() as stack:
            broker = stack.enter_context(EmbeddedBroker())
            for topic in (topics.events, topics.labels, topics.predictions, topics.dead_letter):
                broker.create_topic(topic)
            # The service uses its default client. This side takes the one that needs less CPU.
            connection = broker.connection("librdkafka")
            self.news = stack.enter_context(collect_log(pipeline.log.name, logging.INFO))
            service = stack.enter_context(self._serving(broker.connection()))
            feeder = stack.enter_context(closing(Feeder(connection, topics, None, own_ids=True)))
            start = {Partition(topics.predictions, 0): 0}
            reader = stack.enter_context(closing(open_client(connection).reader(start)))
            steps = _steps()
            while not (stopping() or self._finished()):
                next_burst = time.monotonic() + _BURST_SECONDS
                if service.done():
                    service.result()  # It ends early only by raising.
                if not self.status.problem and len(self.labels) - self.answered < _MAX_AHEAD:
                    self._send(list(islice(steps, _BURST_ROWS)), feeder)
                self._collect(reader)
                show()
                time.sleep(max(0, next_burst - time.monotonic()))

    def _finished(self) -> bool:
        return self.answered == ROWS and self.status.counts.learned == ROWS

    def _send(self, burst: list[Step], feeder: Feeder) -> None:
        for step in burst:
            feeder.send(step)
        for labels, event in burst:
            self._unmerged.learn(labels)
            self._forest.learn(labels)
            if event:
                self._ask_rivals(event)

    def _ask_rivals(self, event: Example) -> None:
        if event.row == STREAM.after + 1:
            self.news.append(f"the producer stops sending {', '.join(STREAM.drop)}")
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

    def _collect(self, reader: Reader) -> None:
        for messages in reader.poll(0).values():
            for message in messages:
                answer = msgspec.json.decode(message.value or b"")
                self.answers[SERVICE][int(answer["id"])] = answer["prediction"]

    @contextmanager
    def _serving(self, connection: Connection) -> Iterator[Future[None]]:
        stop = threading.Event()
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
            settings = ServiceSettings(connection, state_dir=Path(folder, "state"))
            usual = (PipelineSettings(), DecodingSettings())
            try:
                yield thread.submit(
                    serve, settings, SERVICE_SETTINGS, *usual, self._publish, stop.is_set
                )
            finally:
                stop.set()

    def _publish(self, status: Status) -> None:
        self.status = status


def _steps() -> Iterator[Step]:
    def named(example: Example) -> Example:
        return replace(example, id=example.row, label=POSITIVE if example.label else NEGATIVE)

    with open_examples(STREAM) as examples:
        yield from schedule(map(named, islice(examples, ROWS)), STREAM.delay, examples.warnings)
