"""Where reading resumes, when the topics may have changed since the offsets were stored."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from connectors.kafka.clients.interface import Partition, Topic
from connectors.notices import Notices

log = logging.getLogger(__name__)
_notices = Notices(log)

Offsets = dict[Partition, int]


@dataclass
class Positions:
    offsets: Offsets = field(default_factory=dict)
    """The next message to process, in each partition."""
    topic_ids: dict[str, str | None] = field(default_factory=dict)
    """Every topic that has been looked for, with its id if it had one."""
    lost: int = 0
    """Messages that the brokers deleted before this process could read them."""

    def resume(self, name: str, topic: Topic, starts: Offsets, ends: Offsets) -> Offsets:
        """Bring a topic's offsets within what it now holds, and return them."""
        stored = self.of(name)
        if self.recreated(name, topic, ends):
            log.warning("the topic %s has been recreated: reading it from the start", name)
            self.offsets.update(dict.fromkeys(stored, 0))
            stored = {}
        self.topic_ids[name] = topic.id or self.topic_ids.get(name)
        resumed = {}
        for partition in (Partition(name, number) for number in range(topic.partitions)):
            start = starts[partition]
            end = ends[partition]
            offset = stored.get(partition, start)
            if offset < start:
                self.lose(partition, offset, start - offset, start)
            elif offset > end:
                log.warning(
                    "%s was cut back from %d to %d: going on from there", partition, offset, end
                )
            resumed[partition] = min(max(offset, start), end)
        self.offsets.update(resumed)
        return resumed

    def of(self, topic: str) -> Offsets:
        return {p: offset for p, offset in self.offsets.items() if p.topic == topic}

    def lose(self, partition: Partition, first: int, count: int, start: int) -> None:
        self.lost += count
        summary = (
            f"{partition} no longer holds offsets {first} to {start - 1}, which were never read: "
            f"going on from {start}. Raise the topic's retention, or keep up with it"
        )
        _notices.warn(str(partition), summary)

    def recreated(self, name: str, topic: Topic, ends: Mapping[Partition, int]) -> bool:
        if topic.id and self.topic_ids.get(name):
            return topic.id != self.topic_ids[name]
        return any(offset > ends.get(partition, 0) for partition, offset in self.of(name).items())
