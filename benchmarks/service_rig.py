"""A broker, real rows to fill it with, and the processes under measurement."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click
import psutil
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.streams import dicts, tables
from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import Reader
from connectors.kafka.embedded import EmbeddedBroker
from connectors.kafka.settings import LATEST, Connection
from connectors.kafka.topics import offsets_at
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.state.store import StateStore

Example = tuple[bytes, bytes]  # an event and its label, as JSON

_USUAL_STREAMS = {False: "Shuttle,ImageSegments,Phishing", True: "elec2,letter,covtype"}
LABEL_DELAY = 1_000  # events between an event and its label
# The embedded broker keeps 5 MiB a partition, and a message has some bytes besides its value.
_PARTITION_BYTES, _MESSAGE_BYTES = 4_000_000, 60
_PATIENCE_SECONDS = 900


def read_streams(folder: Path | None, names: str | None) -> dict[str, list[Example]]:
    """The streams named, with commas between them; by default three of different shapes."""
    found = tables(folder)
    wanted = (names or _USUAL_STREAMS[folder is not None]).split(",")
    if unknown := set(wanted) - set(found):
        raise click.UsageError(f"no stream {', '.join(unknown)}; there are {', '.join(found)}")
    return {name: [_encoded(row) for row in dicts(found[name])] for name in wanted}


def _encoded(row: dict) -> Example:
    label = {"label": row.pop("label")}
    return json.dumps(row).encode(), json.dumps(label).encode()


def key(number: int) -> str:
    """A UUID, whose place in the index of pending events is random: the worst case."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))


def wait_until(condition: Callable[[], object], step: float = 0.02) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the process under measurement makes no progress")
        time.sleep(step)


class Measured:
    """A Python process, held to one core where the system allows that."""

    def __init__(self, arguments: list[str], log: Path, core: int | None) -> None:
        self._log = log
        with log.open("wb") as output:
            self.process = psutil.Popen(
                [sys.executable, *arguments], stdout=output, stderr=subprocess.STDOUT
            )
        if core is not None:
            self.process.cpu_affinity([core])

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def metric(self, name: str, **labels: str) -> float:
        log = self._log.read_text()
        if self.process.poll() is not None:
            raise RuntimeError(f"serve has ended:\n{log}")
        if not (address := re.search(r"metrics at (\S+)\n", log)):
            return 0
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(address[1]) as response:
            families = text_string_to_metric_families(response.read().decode())
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"stream_elm_{name}" and labels.items() <= sample.labels.items()
        )

    def peak_megabytes(self) -> float:
        """The most memory that it has held. Only Linux keeps that; elsewhere, what it holds now."""
        if not psutil.LINUX:
            return self.process.memory_info().rss / 1e6
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6

    def close(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()


class Rig(ExitStack):
    """A new broker whose topics have room for `room` events, and a temporary folder."""

    def __init__(self, examples: list[Example], room: int) -> None:
        super().__init__()
        self.sent = 0
        self._examples = examples
        self._origin = wall_time() - 86_400_000
        self._started: list[Measured] = []
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.broker = self.enter_context(EmbeddedBroker())
        for topic, values in zip(("events", "labels"), zip(*examples, strict=True), strict=True):
            size = room * (sum(map(len, values)) / len(values) + _MESSAGE_BYTES)
            self.broker.create_topic(topic, 4 * int(size / _PARTITION_BYTES / 4 + 1))
        self.broker.create_topic("predictions", 4)
        self.broker.create_topic("dead-letters")
        client = open_client(self.broker.connection("librdkafka"))
        self._admin = self.enter_context(closing(client.admin()))
        # This broker returns one produced batch to a fetch, so a backlog goes in large batches.
        batching = {"linger.ms": 200, "batch.size": 256 * 1024, "log_level": 0}
        self._producer = Producer({"bootstrap.servers": self.broker.address, **batching})

    def start(self, *arguments: str) -> Measured:
        """Each process takes the next core, from the last one down."""
        cores = psutil.Process().cpu_affinity() if psutil.LINUX else [None]
        core = cores[-1 - len(self._started) % len(cores)]
        started = Measured(list(arguments), self.folder / f"{len(self._started)}.log", core)
        self._started.append(self.enter_context(closing(started)))
        return started

    def serve(self, client: str, *flags: str) -> Measured:
        options = self.broker.connection(client).kafka
        service = self.start(
            *("-c", "from connectors.cli.main import main; main()", "serve", "--metrics-port=0"),
            *(f"--bootstrap-servers={self.broker.address}", f"--client={client}"),
            *(f"--kafka={name}={value}" for name, value in options.items()),
            *(f"--state-dir={self.folder / 'state'}", "--seed=1", *flags),
        )
        wait_until(lambda: service.metric("ready"), 0.2)
        return service

    def send_label(self, number: int, timestamp: int) -> None:
        if number >= 0:
            self._send("labels", number, timestamp)

    def _send(self, topic: str, number: int, timestamp: int) -> None:
        value = self._examples[number % len(self._examples)][topic == "labels"]
        self._producer.produce(topic, value, key(number), timestamp=timestamp)
        if number % 10_000 == 0:
            self._producer.poll(0)

    def timestamp(self, number: int) -> int:
        """Of an event: a millisecond after the one before, starting a day ago."""
        return self._origin + number

    def fill(self, count: int, delay: int | None = LABEL_DELAY) -> None:
        """Send events, and with each the label from `delay` events before."""
        for _ in range(count):
            timestamp = self.timestamp(self.sent)
            if delay is not None:
                self.send_label(self.sent - delay, timestamp)
            self._send("events", self.sent, timestamp)
            self.sent += 1
        self._producer.flush()

    def listener(self) -> Reader:
        """A reader of the predictions from here on, which asks for more every millisecond."""
        eager = Connection(self.broker.address, "librdkafka", {"fetch.wait.max.ms": "1"})
        return open_client(eager).reader(self._ends("predictions"))

    def _ends(self, topic: str) -> dict:
        return offsets_at(self._admin, self._admin.topics([topic]), LATEST)

    def checkpointed(self) -> int:
        with StateStore(self.folder / "state", read_only=True) as store:
            return store.progress.counts.events

    def answered(self) -> int:
        return sum(self._ends("predictions").values())


@contextmanager
def suspended(processes: list[Measured]) -> Iterator[None]:
    """Hold processes that are warm and connected, while a backlog is laid before them."""
    for each in processes:
        each.process.suspend()
    yield
    for each in processes:
        each.process.resume()
