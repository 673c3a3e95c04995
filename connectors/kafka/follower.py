"""A thread that keeps a scorer supplied with the newest whole snapshot."""

import logging
import threading
from contextlib import closing
from typing import NamedTuple

from connectors.errors import printable
from connectors.kafka.clients.interface import Client, KafkaFault, Partition, Reader
from connectors.kafka.settings import EARLIEST, LATEST
from connectors.kafka.snapshots import Assembler
from connectors.kafka.topics import offsets_at
from connectors.kafka.watcher import LOOK_SECONDS
from connectors.pipeline.records import Message
from stream_elm import serving

log = logging.getLogger(__name__)

# The topic is read from this many chunks before its end, and from further back if need be.
_FIRST_LOOK_BACK = 8
_POLL_SECONDS = 0.5


class Loaded(NamedTuple):
    version: int
    made_at: int
    snapshot: serving.Snapshot


class Follower:
    def __init__(self, client: Client, topic: str) -> None:
        self.caught_up = False
        """Whether the topic has been searched once. Until then it may yet yield a snapshot."""
        self._client = client
        self._partition = Partition(topic, 0)
        self._newest: Loaded | None = None
        self._failure: Exception | None = None
        self._complaints: set[str] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="follower", daemon=True)
        self._thread.start()

    def newest(self) -> Loaded | None:
        if self._failure:
            raise self._failure
        return self._newest

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2 * _POLL_SECONDS)

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._follow()
            except KafkaFault as fault:
                log.debug("cannot read %s: %s", self._partition.topic, fault)
            except Exception as error:
                self._failure = error
                return
            self._closing.wait(LOOK_SECONDS)

    def _follow(self) -> None:
        partition = self._partition
        with closing(self._client.admin()) as admin:
            # One connection for the whole wait, since the learner may be long in coming.
            while not (topics := admin.topics([partition.topic])):
                self._catch_up()
                if self._closing.wait(LOOK_SECONDS):
                    return
            start = offsets_at(admin, topics, EARLIEST)[partition]
            end = offsets_at(admin, topics, LATEST)[partition]
        look_back = _FIRST_LOOK_BACK
        while not self._closing.is_set():
            first, assembler = max(start, end - look_back), Assembler()
            with closing(self._client.reader({partition: first})) as reader:
                found = self._search(reader, assembler, end) if first < end else None
                if found or first == start:
                    self._use(found)
                    self._catch_up()
                    while not self._closing.is_set():
                        self._use(self._poll(reader, assembler))
            look_back *= 4

    def _search(self, reader: Reader, assembler: Assembler, end: int) -> Loaded | None:
        found = None
        while (reader.position(self._partition) or 0) < end and not self._closing.is_set():
            found = self._poll(reader, assembler) or found
        return found

    def _poll(self, reader: Reader, assembler: Assembler) -> Loaded | None:
        found = None
        for message in reader.poll(_POLL_SECONDS).get(self._partition, ()):
            found = self._load(message, assembler) or found
        return found

    def _load(self, message: Message, assembler: Assembler) -> Loaded | None:
        try:
            if message.value is not None and (whole := assembler.add(message.value)):
                return Loaded(whole.version, whole.made_at, serving.load_snapshot(whole.model))
        except ValueError as error:
            if (reason := printable(error)) not in self._complaints:
                self._complaints.add(reason)
                log.warning("ignoring %s offset %d: %s", self._partition, message.offset, reason)
        return None

    def _use(self, loaded: Loaded | None) -> None:
        if loaded:
            if self._newest is None:
                log.info("answering with the snapshot of version %d", loaded.version)
            self._newest = loaded
            self._complaints.clear()

    def _catch_up(self) -> None:
        if not self.caught_up and self._newest is None:
            topic = self._partition.topic
            log.warning(
                "%s has no snapshot yet: predictions are null until a learner sends one", topic
            )
        self.caught_up = True
