"""The driver's own connection to Kafka: where the partitions stand, and all that it sends."""

import itertools
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from connectors.kafka.clients.interface import Partition
from connectors.kafka.lease import Lease
from connectors.kafka.outbox import Outbox
from connectors.kafka.outputs import dead_letter
from connectors.kafka.publisher import Publisher
from connectors.kafka.settings import ServiceSettings
from connectors.kafka.watcher import LOOK_SECONDS, Watcher
from connectors.pipeline.records import Rejected
from connectors.spark.arrivals import Reached
from connectors.spark.steps import Passing
from stream_elm.serving import Scorer

_LETTERS_AT_ONCE = 1000
_STALE_SECONDS = 3 * LOOK_SECONDS


class SparkTopics:
    def __init__(
        self,
        settings: ServiceSettings,
        watcher: Watcher,
        outbox: Outbox,
        lease: Lease,
        stopping: Callable[[], bool],
    ) -> None:
        self._settings = settings
        self._watcher = watcher
        self._outbox = outbox
        self._lease = lease
        self._stopping = stopping
        self._reached: dict[Partition, Reached] = {}  # replaced whole, as two threads read it
        self.publisher = Publisher(settings.topics.model)
        self._model_topic: object = None

    def problem(self) -> str | None:
        view = self._watcher.view()
        events = self._settings.topics.events
        absent = f"the topic {events} does not exist: waiting for it"
        waiting = self._lease.problem() or (None if events in view.inputs else absent)
        return view.problem or waiting or self._outbox.problem

    def restart(self, publisher: bytes | None) -> None:
        self._reached = {}
        self.publisher = Publisher(self._settings.topics.model, publisher)

    def follow(self, sources: Sequence[Any]) -> None:
        """Take Spark's account of the last micro-batch, which alone passes transaction markers."""
        (ends,) = (each.endOffset for each in sources if each.description.startswith("Kafka"))
        if not ends.startswith("{"):  # it has read nothing yet
            return
        self._reached = {
            (partition := Partition(topic, int(number))): Reached(
                offset, self._reached.get(partition, (0, None))[1]
            )
            for topic, offsets in json.loads(ends).items()
            for number, offset in offsets.items()
        }

    def busy(self, reached: Mapping[Partition, Reached]) -> list[int | None]:
        self._reached = {**self._reached, **reached}
        view = self._watcher.view()
        stale = not view.reachable or time.monotonic() - view.seen_at > _STALE_SECONDS
        if stale or len(view.inputs) < len(self._settings.inputs):
            return [None]
        places = {p: self._reached.get(p, Reached(0, None)) for p in view.written}
        return [place.time for p, place in places.items() if place.offset < view.written[p]]

    def lag(self) -> dict[str, int]:
        ends = self._watcher.view().ends
        lag = Counter[str]()
        for partition, place in self._reached.items():
            lag[partition.topic] += max(0, ends.get(partition, 0) - place.offset)
        return dict(lag)

    def reject(self, letters: Iterator[Rejected]) -> None:
        topic = self._settings.topics.dead_letter
        while topic and (some := list(itertools.islice(letters, _LETTERS_AT_ONCE))):
            self._outbox.send([dead_letter(topic, rejected) for rejected in some])
            self._deliver()

    def settle(self) -> bytes:
        self._deliver()
        self._lease.problem()  # raises if another learner has taken over
        return self.publisher.memory()

    def publish(self, scorer: Scorer | None, version: int) -> None:
        """Call it only with a model that has been saved, so that no crash undoes a scorer's."""
        self._lease.commit({partition: place.offset for partition, place in self._reached.items()})
        view = self._watcher.view()
        if (topic := view.outputs.get(self._settings.topics.model)) != self._model_topic:
            self._model_topic = topic
            self.publisher.start_over()
        if scorer and view.writable and self._lease.is_current():
            self._outbox.send(self.publisher.records(scorer, version))
            self._deliver()

    def _deliver(self) -> None:
        while not self._outbox.deliver(self._watcher.view().reachable):
            if self._stopping():
                raise Passing("stopped with messages unconfirmed")
