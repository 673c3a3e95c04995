"""What each demo runs on: an embedded broker, the real service, and its status page."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec

from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import Partition
from connectors.kafka.embedded import EmbeddedBroker
from connectors.kafka.settings import ServiceSettings, Topics
from connectors.pipeline.monitors.status import Status
from connectors.pipeline.settings import DecodingSettings, ModelSettings, PipelineSettings
from connectors.prometheus.exporter import Exporter
from connectors.service.run import serve

TOPICS = Topics()
# Slow enough to watch. A steady trickle would cost several times the CPU of a burst each turn.
TURN_SECONDS = 0.09


class Stage(ExitStack):
    def __init__(self, stopping: Callable[[], bool]) -> None:
        super().__init__()
        self.stopping = stopping
        self.status = Status("all", problem="starting")
        self._exporter = self.enter_context(Exporter("127.0.0.1", 0, topics=vars(TOPICS)))
        self.page = f"http://127.0.0.1:{self._exporter.port}/"
        self._broker = self.enter_context(EmbeddedBroker())
        for topic in (TOPICS.events, TOPICS.labels, TOPICS.predictions, TOPICS.dead_letter):
            self._broker.create_topic(topic)
        # The service uses its default client. The demo takes the one that needs less CPU.
        self.connection = self._broker.connection("librdkafka")

    def turns(self, model: ModelSettings, pipeline: PipelineSettings) -> Iterator[list[Any]]:
        """Start the service. Each turn gives the messages that are new on its predictions topic."""
        folder = self.enter_context(tempfile.TemporaryDirectory())
        stop = threading.Event()
        settings = ServiceSettings(self._broker.connection(), state_dir=Path(folder, "state"))
        service = self.enter_context(ThreadPoolExecutor(1)).submit(
            serve, settings, model, pipeline, DecodingSettings(), self._publish, stop.is_set
        )
        self.callback(stop.set)
        start = {Partition(TOPICS.predictions, 0): 0}
        reader = self.enter_context(closing(open_client(self.connection).reader(start)))
        while not self.stopping():
            next_turn = time.monotonic() + TURN_SECONDS
            if service.done():
                service.result()  # It ends early only by raising.
            if not self.status.problem:
                messages = [message for part in reader.poll(0).values() for message in part]
                yield [msgspec.json.decode(message.value or b"") for message in messages]
            time.sleep(max(0, next_turn - time.monotonic()))

    def _publish(self, status: Status) -> None:
        self.status = status
        self._exporter.publish(status)
