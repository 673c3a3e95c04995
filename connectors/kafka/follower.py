"""A thread that keeps a scorer supplied with the newest whole snapshot."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing

from connectors.errors import printable
from connectors.kafka.clients.interface import (
    Admin,
    Client,
    KafkaFault,
    Partition,
    Topic,
    TopicReader,
)
from connectors.kafka.loader import Loaded, Loader
from connectors.kafka.settings import EARLIEST, LATEST
from connectors.kafka.topics import offsets_at
from connectors.kafka.watcher import LOOK_SECONDS
from connectors.notices import Notices

log = logging.getLogger(__name__)

# The topic is read from this many chunks before its end, and from further back if need be.
_FIRST_LOOK_BACK = 8
_POLL_SECONDS = 0.5
# A consumer can stop for good with no error, as librdkafka's has after a broker's restart. So
# after this long with no message, the topic's end is asked for on another connection.
QUIET_SECONDS = 4.0


class Follower:
    def __init__(self, client: Client, topic: str) -> None:
        self.caught_up = False
        """Whether the topic has been searched once. Until then it may yet yield a snapshot."""
        self._connected = True
        self._place = 0  # the next offset
        self._client = client
        self._partition = Partition(topic, 0)
        self._loader = Loader(self._partition)
        self._notices = Notices(log)
        self._failure: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="follower", daemon=True)
        self._thread.start()

    @property
    def following(self) -> bool:
        """Whether a learner's next snapshot would be put to use."""
        return self._connected and not self._loader.stuck

    def newest(self) -> Loaded | None:
        if self._failure:
            raise self._failure
        return self._loader.loaded

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2 * _POLL_SECONDS)

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                with closing(self._client.admin()) as admin:
                    self._follow(admin)
            except KafkaFault as fault:
                self._connected = False
                summary = f"not following the snapshots on {self._partition.topic}: reconnecting"
                self._notices.warn("fault", summary, printable(fault))
            except Exception as error:
                self._failure = error
                return
            self._closing.wait(LOOK_SECONDS)

    def _follow(self, admin: Admin) -> None:
        partition = self._partition
        while not (topics := admin.topics([partition.topic])):  # the learner may be long in coming
            self._catch_up()
            if self._closing.wait(LOOK_SECONDS):
                return
        start = offsets_at(admin, topics, EARLIEST)[partition]
        look_back = _FIRST_LOOK_BACK
        while not self._closing.is_set():
            end = offsets_at(admin, topics, LATEST)[partition]
            first = max(start, end - look_back)
            self._place = first
            self._loader.clear()
            with closing(self._client.reader({partition: first})) as reader:
                while self._place < end and not self._closing.is_set():
                    self._read(reader, admin, topics)
                if self._loader.load_newest() or first == start:
                    self._catch_up()
                    while not self._closing.is_set():
                        self._read(reader, admin, topics)
                        self._loader.load_newest()
            look_back *= 4

    def _read(self, reader: TopicReader, admin: Admin, topics: Mapping[str, Topic]) -> None:
        """Wait until the reader moves on. Raises if it should have, and has not."""
        place = self._place
        end = place
        while not self._closing.is_set():
            check_due = time.monotonic() + QUIET_SECONDS
            while time.monotonic() < check_due and not self._closing.is_set():
                for message in reader.poll(_POLL_SECONDS).get(self._partition, ()):
                    self._loader.add(message)
                    self._place = message.offset + 1
                self._place = max(self._place, reader.position(self._partition) or 0)
                if self._place > place:
                    return
            if self._closing.is_set():
                return
            if end > place:
                raise KafkaFault(f"nothing arrives past offset {place}, though it ends at {end}")
            if admin.topics(list(topics)) != topics:
                raise KafkaFault("the topic has been deleted or changed")
            if (end := offsets_at(admin, topics, LATEST)[self._partition]) < place:
                raise KafkaFault("the topic has been cut back")
            self._loader.report_unusable()

    def _catch_up(self) -> None:
        topic = self._partition.topic
        if not self.caught_up and self._loader.loaded is None:
            log.warning(
                "%s has no snapshot yet: predictions are null until a learner sends one", topic
            )
        if not self._connected:
            log.info("following the snapshots on %s again", topic)
        self.caught_up = True
        self._connected = True
