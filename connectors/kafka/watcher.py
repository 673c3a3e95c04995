"""A thread that keeps asking the cluster about our topics, so that the loop never has to.

A consumer cannot tell an outage from a quiet topic, nor does it notice a topic that appears.
"""

import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from connectors.kafka.clients.interface import Admin, Client, KafkaFault, Partition, Topic
from connectors.kafka.topics import OutputTopic, extent

STARTING = "connecting to Kafka"
# A few small requests each time. It bounds how late an outage or a new partition is noticed.
LOOK_SECONDS = 1.0
_CLOSE_SECONDS = 3.0


@dataclass(frozen=True)
class View:
    """The cluster as last seen. Through an outage, only `problem` and `reachable` change."""

    problem: str | None = STARTING
    reachable: bool = False
    writable: bool = False  # every output topic exists
    inputs: Mapping[str, Topic] = field(default_factory=dict)
    ends: Mapping[Partition, int] = field(default_factory=dict)
    seen_at: float = 0.0  # on the monotonic clock
    outputs: Mapping[str, Topic] = field(default_factory=dict)
    starts: Mapping[Partition, int] = field(default_factory=dict)
    written: Mapping[Partition, int] = field(default_factory=dict)
    """The ends, with the open transactions and all that waits behind them."""


class Watcher:
    def __init__(
        self, client: Client, servers: str, inputs: Collection[str], outputs: list[OutputTopic]
    ) -> None:
        self._client = client
        self._servers = servers
        self._inputs = inputs
        self._outputs = outputs
        self._view = View()
        self._failure: Exception | None = None
        self._admin: Admin | None = None
        self._checked_outputs = False
        self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def view(self) -> View:
        if self._failure:
            raise self._failure
        return self._view

    def look_now(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        if self._view.reachable:  # or it may be waiting for a broker
            self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        try:
            while not self._closing:
                self._look()
                self._wake.wait(LOOK_SECONDS)
                self._wake.clear()
        except Exception as error:
            self._failure = error
        finally:
            self._disconnect()

    def _look(self) -> None:
        try:
            self._admin = self._admin or self._client.admin()
            self._view = self._describe(self._admin)
        except KafkaFault as fault:
            problem = f"cannot reach Kafka at {self._servers}: {fault}"
            self._view = replace(self._view, problem=problem, reachable=False)
            self._disconnect()
        if self._view.writable and not self._checked_outputs:
            self._checked_outputs = True
            for output in self._outputs:
                output.check(self._client)

    def _describe(self, admin: Admin) -> View:
        started = time.monotonic()
        topics = admin.topics([*self._inputs, *(output.name for output in self._outputs)])
        inputs = {name: topics[name] for name in self._inputs if name in topics}
        missing = [o for o in self._outputs if o.name not in topics and not o.create(admin)]
        problem = missing[0].complaint() if missing else None
        outputs = {o.name: topics[o.name] for o in self._outputs if o.name in topics}
        starts, ends, written = extent(admin, inputs)
        return View(problem, True, not missing, inputs, ends, started, outputs, starts, written)

    def _disconnect(self) -> None:
        if self._admin:
            self._admin.close()
            self._admin = None
