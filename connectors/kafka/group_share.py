"""A scorer's source: the partitions of the events topic that its consumer group gives it."""

import logging
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from connectors.kafka.clients.interface import (
    Admin,
    Client,
    KafkaFault,
    Partition,
    Topic,
    TopicReader,
)
from connectors.kafka.positions import Offsets
from connectors.kafka.settings import EARLIEST, ServiceSettings
from connectors.kafka.sources import POLL_SECONDS, Polled, Source
from connectors.kafka.topics import offsets_at
from connectors.kafka.watcher import View, Watcher

log = logging.getLogger(__name__)

_MOST_GAPS = 10_000  # bounds memory while the watcher cannot see


class _Gap(NamedTuple):
    noted_at: float
    partition: Partition
    first: int
    missing: int


class GroupShare(Source):
    """Its commits carry the topic's id, so that no member trusts an offset of an earlier topic."""

    def __init__(self, client: Client, settings: ServiceSettings, watcher: Watcher) -> None:
        super().__init__(client, settings, watcher)
        self._first_sight = True
        self._topic_id = ""
        self._starts: Offsets = {}
        self._gaps: list[_Gap] = []
        self._idle = False

    @property
    def topic_id(self) -> str:
        """Changes if the events topic is recreated. Empty if the brokers give none."""
        return self._topic_id

    def commit(self) -> None:
        """Commit all our places, even unchanged ones: librdkafka does not say when that fails."""
        if self._reader is None or not self._watcher.view().reachable:
            return
        try:
            self._release(self._reader.partitions())
            if self.positions.offsets:
                self._reader.commit(self.positions.offsets, self._topic_id)
        except KafkaFault as fault:  # usually a rebalance. At worst, events are answered twice
            log.info("offsets not committed yet: %s", fault)

    def _open(self, admin: Admin, topics: Mapping[str, Topic]) -> TopicReader | None:
        group = self._settings.group_id
        events = self._settings.topics.events
        self.positions.offsets = {}
        self._gaps = []
        if not topics:
            self._first_sight = False
            return None
        self._topic_id = topics[events].id or ""
        self._starts = offsets_at(admin, topics, EARLIEST)
        start_from = self._settings.start_from if self._first_sight else EARLIEST
        if not admin.committed(group, self._starts) and start_from != EARLIEST:
            # Committed before joining, so that a rebalance cannot move the start again.
            admin.commit(group, offsets_at(admin, topics, start_from), self._topic_id)
        self._first_sight = False
        log.info("joining the group %s on %s", group, events)
        return self._client.member(group, events)

    def _read(self, reader: TopicReader, view: View) -> Polled:
        polled = reader.poll(POLL_SECONDS)
        self._idle = not polled
        if new := polled.keys() - self.positions.offsets.keys():
            for partition in self._adopt(reader, new):
                del polled[partition]
        for partition, messages in polled.items():
            self._note_gap(partition, messages[-1].offset + 1, len(messages))
        return polled

    def _adopt(self, reader: TopicReader, partitions: Collection[Partition]) -> list[Partition]:
        """Find where new partitions stand. Return those that had to go back to their start."""
        commits = reader.committed(partitions)
        rewound = []
        for partition in partitions:
            start = self._starts.get(partition, 0)
            offset, topic_id = commits.get(partition, (start, ""))
            if topic_id and self._topic_id and topic_id != self._topic_id:
                log.warning("%s has been recreated: reading it from the start", partition)
                reader.seek(partition, offset := start)
                rewound.append(partition)
            self.positions.offsets[partition] = offset
        return rewound

    def _release(self, ours: Collection[Partition]) -> None:
        """A partition that has gone to another member is that one's to commit."""
        self.positions.offsets = {p: at for p, at in self.positions.offsets.items() if p in ours}

    def _note_gap(self, partition: Partition, end: int, delivered: int) -> None:
        """The consumer silently passes offsets. A later view tells whether they were deleted."""
        first = self.positions.offsets[partition]
        if (missing := end - first - delivered) > 0:
            self._gaps.append(_Gap(time.monotonic(), partition, first, missing))
            del self._gaps[:-_MOST_GAPS]

    def _owed(self, reader: TopicReader, view: View) -> Offsets:
        self._release(ours := reader.partitions())
        if new := ours - self.positions.offsets.keys():
            self._adopt(reader, new)
        for partition, offset in self.positions.offsets.items():
            # Transaction markers and deleted messages take up offsets, but are never delivered.
            start = view.starts.get(partition, 0) if self._idle else 0
            end = max(offset, start, reader.position(partition) or 0)
            self._note_gap(partition, end, 0)
            self.positions.offsets[partition] = end
        for noted_at, partition, first, missing in self._gaps:
            if noted_at < view.seen_at and first < (start := view.starts.get(partition, 0)):
                self.positions.lose(partition, first, min(missing, start - first), start)
        self._gaps = [gap for gap in self._gaps if gap.noted_at >= view.seen_at]
        return self.positions.offsets

    def _places(self) -> Offsets:
        return self.positions.offsets
