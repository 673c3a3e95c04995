"""Creating topics, and finding where to start reading them."""

import logging
from collections.abc import Mapping
from contextlib import suppress

from connectors.kafka.clients.interface import Admin, Denied, KafkaFault, Partition, Topic
from connectors.kafka.settings import LATEST

log = logging.getLogger(__name__)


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


def create_topic(admin: Admin, name: str, config: Mapping[str, str], partitions: int = -1) -> bool:
    """Try to create a missing topic, and say whether it now exists."""
    try:
        admin.create(name, config, partitions)
    except (KafkaFault, Denied) as refusal:
        log.debug("could not create the topic %s: %s", name, refusal)
        with suppress(KafkaFault):
            admin.auto_create(name)
        if name not in admin.topics([name]):
            return False
    log.info("the topic %s did not exist, and has been created", name)
    return True
