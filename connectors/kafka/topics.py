"""Creating topics, and finding where to start reading them."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from connectors.kafka.clients.interface import Admin, Client, Denied, KafkaFault, Partition, Topic
from connectors.kafka.settings import EARLIEST, LATEST

log = logging.getLogger(__name__)

_COMPACTED = {"cleanup.policy": "compact"}
# Brokers compact only closed segments, so these keep the open one small and young. Hosted
# clusters may refuse them.
_EAGERLY = {
    "segment.bytes": str(32 * 1024 * 1024),
    "segment.ms": str(10 * 60 * 1000),
    "min.cleanable.dirty.ratio": "0.1",
}


def partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [Partition(name, n) for name, topic in topics.items() for n in range(topic.partitions)]


def offsets_at(admin: Admin, topics: Mapping[str, Topic], time: int) -> dict[Partition, int]:
    """Each partition's offset at a time, `EARLIEST` or `LATEST`; its end if all is earlier."""
    partitions = partitions_of(topics)
    if not partitions:
        return {}
    ends = admin.offsets(partitions, LATEST)  # first, so that nothing can arrive unseen between
    if ends.keys() != set(partitions):
        raise KafkaFault("a partition has no leader")
    return ends if time == LATEST else ends | admin.offsets(partitions, time)


class Extent(NamedTuple):
    starts: dict[Partition, int]
    ends: dict[Partition, int]  # of what can be read: an open transaction holds up all after it
    written: dict[Partition, int]


def extent(admin: Admin, topics: Mapping[str, Topic]) -> Extent:
    if not (partitions := partitions_of(topics)):
        return Extent({}, {}, {})
    # In this order, so that only an open transaction leaves `written` past `ends`.
    starts = admin.offsets(partitions, EARLIEST)
    written = admin.offsets(partitions, LATEST, committed=False)
    ends = offsets_at(admin, topics, LATEST)
    return Extent(ends | starts, ends, {p: max(end, written.get(p, 0)) for p, end in ends.items()})


def create_topic(
    admin: Admin, name: str, configs: Sequence[Mapping[str, str]], partitions: int = -1
) -> bool:
    """Try to create a missing topic with each config in turn, and say whether it now exists."""
    for config in configs:
        try:
            admin.create(name, config, partitions)
            break
        except (KafkaFault, Denied) as refusal:
            log.debug("could not create the topic %s: %s", name, refusal)
    else:
        with suppress(KafkaFault):
            admin.auto_create(name)
        if name not in admin.topics([name]):
            return False
    log.info("the topic %s did not exist, and has been created", name)
    return True


@dataclass(frozen=True)
class OutputTopic:
    """A topic that the service writes to, and creates if it has to."""

    name: str
    flag: str
    compacted: bool = False

    def create(self, admin: Admin) -> bool:
        if self.compacted:
            return create_topic(admin, self.name, [_COMPACTED | _EAGERLY, _COMPACTED], partitions=1)
        return create_topic(admin, self.name, [{}])

    def complaint(self) -> str:
        return (
            f"the topic {self.name} does not exist, and the cluster would not create it: "
            f"create it, or name another with {self.flag}"
        )

    def check(self, client: Client) -> None:
        if not self.compacted:
            return
        # On a connection of its own, since a broker that cannot answer hangs up.
        with suppress(KafkaFault, Denied), closing(client.admin()) as admin:
            if "compact" not in admin.config(self.name).get("cleanup.policy", "compact"):
                log.warning(
                    "the topic %s is not compacted, so it keeps every snapshot until its "
                    "retention ends: set cleanup.policy=compact on it",
                    self.name,
                )
