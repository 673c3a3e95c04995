"""Where batches come from: every partition of both topics, or a group member's share of one."""

import heapq
import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from operator import attrgetter

from connectors.kafka.clients.interface import Admin, Client, KafkaFault, Partition, Reader, Topic
from connectors.kafka.interleave import Merge
from connectors.kafka.positions import Offsets, Positions
from connectors.kafka.settings import EARLIEST, LATEST, ServiceSettings
from connectors.kafka.topics import offsets_at
from connectors.kafka.watcher import LOOK_SECONDS, STARTING, View, Watcher
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.records import Message

log = logging.getLogger(__name__)

Batch = dict[Partition, list[Message]]

# Enough to spread a batch's fixed costs. More would only answer a backlog with a staler model.
BATCH_MESSAGES = 512
# The longest wait for messages, and so how soon the loop sees a signal or a due checkpoint.
POLL_SECONDS = 0.2
# How long the others wait for a partition that has a backlog but delivers nothing.
PATIENCE_SECONDS = 10.0
_RETRY_SECONDS = 1.0


class Source(ABC):
    """After any fault or change of the topics, it starts again with a new consumer."""

    def __init__(self, client: Client, settings: ServiceSettings, watcher: Watcher) -> None:
        self.problem: str | None = STARTING
        self.positions = Positions()
        self._client = client
        self._settings = settings
        self._watcher = watcher
        self._reader: Reader | None = None
        self._topics: Mapping[str, Topic] | None = None
        self._opened_at = self._retry_at = 0.0

    def take(self, view: View) -> Batch:
        """The next messages, waiting briefly for some. Call `finish` before taking more."""
        try:
            if view.seen_at > self._opened_at and view.inputs != self._topics:
                self.close()
            if self._topics is None and view.reachable and time.monotonic() >= self._retry_at:
                self._connect()
            if self._reader:
                return self._read(self._reader, view)
        except KafkaFault as fault:
            self.close()
            self.problem = f"cannot read from Kafka: {fault}"
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        time.sleep(POLL_SECONDS)
        return {}

    def finish(self, batch: Batch) -> None:
        self.positions.offsets.update({p: messages[-1].offset + 1 for p, messages in batch.items()})

    def lag(self, view: View) -> dict[str, int]:
        lag: Counter[str] = Counter()
        for partition, offset in self._places().items():
            lag[partition.topic] += max(0, view.ends.get(partition, 0) - offset)
        return dict(lag)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = self._topics = None

    def _connect(self) -> None:
        events = self._settings.topics.events
        with closing(self._client.admin()) as admin:
            topics = admin.topics(self._settings.inputs)
            self._reader = self._open(admin, topics)
        self._topics, self._opened_at = topics, time.monotonic()
        self.problem = (
            None if self._reader else f"the topic {events} does not exist: waiting for it"
        )

    @abstractmethod
    def _open(self, admin: Admin, topics: Mapping[str, Topic]) -> Reader | None:
        """None while there is no events topic."""

    @abstractmethod
    def _read(self, reader: Reader, view: View) -> Batch: ...

    @abstractmethod
    def _places(self) -> Offsets:
        """How far each partition that is ours has been read."""


class WholeTopics(Source):
    """Every partition of the events and labels topics, in order of time."""

    def __init__(
        self, client: Client, settings: ServiceSettings, watcher: Watcher, positions: Positions
    ) -> None:
        super().__init__(client, settings, watcher)
        self.positions = positions
        self._merge = Merge([])
        self._fetched: Offsets = {}
        self._awaited_since: dict[Partition, float] = {}

    def reached(self, view: View) -> list[int | None]:
        """For the join's clock: the time of each partition that is not idle, None if unknown."""
        fresh = view.reachable and time.monotonic() - view.seen_at < 3 * LOOK_SECONDS
        if (
            not fresh
            or view.inputs != self._topics
            or len(view.inputs) < len(self._settings.inputs)
        ):
            return [None]
        unfinished = self._unfinished(view)
        due = {partition: self._merge.next_due(partition) for partition in self._fetched}
        return [when for p, when in due.items() if when is not None or p in unfinished]

    def _open(self, admin: Admin, topics: Mapping[str, Topic]) -> Reader | None:
        positions, names = self.positions, self._settings.topics
        starts, ends = offsets_at(admin, topics, EARLIEST), offsets_at(admin, topics, LATEST)
        # --start-from is for first sight. All that appears later is read from its start.
        new = {name: topic for name, topic in topics.items() if name not in positions.topic_ids}
        positions.offsets |= offsets_at(admin, new, self._settings.start_from)
        positions.topic_ids = dict.fromkeys(self._settings.inputs) | positions.topic_ids
        ends |= {p: max(end, positions.offsets[p]) for p, end in ends.items() if p.topic in new}
        self._fetched = {}
        for name, topic in topics.items():
            self._fetched |= positions.resume(name, topic, starts, ends)
        if names.events not in topics:
            return None
        if names.labels and names.labels not in topics:
            log.warning(
                "the topic %s does not exist: until it does, only labels inside events are learned",
                names.labels,
            )
        log.info("reading %s", ", ".join(_described(name, self._fetched, ends) for name in topics))
        self._merge = Merge(self._fetched)
        self._awaited_since = {}
        return self._client.reader(self._fetched)

    def _read(self, reader: Reader, view: View) -> Batch:
        if batch := self._merge.take(BATCH_MESSAGES, self._awaited(view)):
            return batch
        reader.pause(self._merge.full())
        for partition, messages in reader.poll(POLL_SECONDS).items():
            self._merge.add(partition, messages, wall_time())
            self._fetched[partition] = messages[-1].offset + 1
            self._awaited_since.pop(partition, None)
            if self._fetched[partition] > view.ends.get(partition, 0) + 4 * BATCH_MESSAGES:
                self._watcher.look_now()  # a new backlog, which the other partitions may share
        for partition in self._unfinished(view):
            if self._merge.next_due(partition) is None:
                self._awaited_since.setdefault(partition, time.monotonic())
                # Transaction markers take up offsets, but are never delivered.
                if position := reader.position(partition):
                    self._fetched[partition] = self.positions.offsets[partition] = position
        return self._merge.take(BATCH_MESSAGES, self._awaited(view))

    def _unfinished(self, view: View) -> set[Partition]:
        return {p for p, offset in self._fetched.items() if offset < view.ends.get(p, 0)}

    def _awaited(self, view: View) -> list[Partition]:
        now = time.monotonic()
        since = self._awaited_since
        return [p for p in self._unfinished(view) if now - since.get(p, now) < PATIENCE_SECONDS]

    def _places(self) -> Offsets:
        return {partition: self.positions.offsets[partition] for partition in self._fetched}


class GroupShare(Source):
    """The partitions of the events topic that the consumer group gives to this member."""

    def __init__(self, client: Client, settings: ServiceSettings, watcher: Watcher) -> None:
        super().__init__(client, settings, watcher)
        self._first_sight = True

    def commit(self) -> None:
        """Commit all our places, even unchanged ones: librdkafka does not say when that fails."""
        if self._reader is None or not self._watcher.view().reachable:
            return
        try:
            # A partition that has gone to another member is that one's to commit.
            ours, offsets = self._reader.partitions(), self.positions.offsets
            self.positions.offsets = {p: offset for p, offset in offsets.items() if p in ours}
            if self.positions.offsets:
                self._reader.commit(self.positions.offsets)
        except KafkaFault as fault:  # usually a rebalance. At worst, events are answered twice
            log.info("offsets not committed yet: %s", fault)

    def _open(self, admin: Admin, topics: Mapping[str, Topic]) -> Reader | None:
        settings = self._settings
        if not topics:
            self._first_sight = False
            return None
        starts, ends = offsets_at(admin, topics, EARLIEST), offsets_at(admin, topics, LATEST)
        committed = admin.committed(settings.group_id, starts)
        if self._first_sight and not committed and settings.start_from != EARLIEST:
            # Committed before joining, so that a rebalance cannot move the start again.
            admin.commit(settings.group_id, offsets_at(admin, topics, settings.start_from))
        self._first_sight = False
        # The consumer itself moves an offset that is out of range; this reports it.
        gone = Positions({p: offset for p, offset in committed.items() if offset < starts[p]})
        gone.resume(settings.topics.events, topics[settings.topics.events], starts, ends)
        self.positions.lost += gone.lost
        log.info("joining the group %s on %s", settings.group_id, settings.topics.events)
        return self._client.member(settings.group_id, settings.topics.events)

    def _read(self, reader: Reader, view: View) -> Batch:
        return reader.poll(POLL_SECONDS)

    def _places(self) -> Offsets:
        reader = self._reader
        try:
            places = {p: reader.position(p) for p in reader.partitions()} if reader else {}
        except KafkaFault:
            return {}
        return {partition: offset for partition, offset in places.items() if offset is not None}


def by_topic(batch: Batch, topic: str) -> list[Message]:
    """A topic's messages in order of time, which is how they would have come one by one."""
    parts = [messages for partition, messages in batch.items() if partition.topic == topic]
    return parts[0] if len(parts) == 1 else list(heapq.merge(*parts, key=attrgetter("timestamp")))


def _described(name: str, offsets: Offsets, ends: Offsets) -> str:
    behind = [ends[p] - offset for p, offset in offsets.items() if p.topic == name]
    return f"{name} (partitions: {len(behind)}, backlog: {sum(behind):,})"
