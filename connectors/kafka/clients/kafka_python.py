"""The client interface on kafka-python 3."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.compat import KafkaNetClient

from connectors.kafka.clients import interface
from connectors.kafka.clients.interface import Partition, Topic
from connectors.kafka.clients.kafka_python_faults import explained, translated
from connectors.kafka.clients.kafka_python_options import typed_options
from connectors.kafka.clients.kafka_python_reader import KafkaPythonReader, commits, note_of
from connectors.kafka.clients.kafka_python_writer import KafkaPythonWriter
from connectors.kafka.settings import Connection

# The slowest usual rebalance waits for a killed member's session to end.
_JOIN_MS = interface.SESSION_TIMEOUT_MS + 5_000
_LEADER_WAIT_SECONDS = 0.25

_COMMON = {
    "client_id": "stream-elm",
    "bootstrap_timeout_ms": interface.BLOCK_MS,
    "reconnect_backoff_max_ms": interface.RECONNECT_MAX_MS,
    "metrics_enabled": False,  # they cost as much as all else in the client
}
_CONSUMER = {
    "enable_auto_commit": False,
    "allow_auto_create_topics": False,
    "isolation_level": "read_committed",
    "max_poll_records": interface.POLL_MESSAGES,
    "max_partition_fetch_bytes": interface.PARTITION_FETCH_BYTES,
    "fetch_max_bytes": interface.FETCH_BYTES,
    "fetch_max_wait_ms": interface.FETCH_WAIT_MS,
    "session_timeout_ms": interface.SESSION_TIMEOUT_MS,
    "heartbeat_interval_ms": interface.HEARTBEAT_MS,
    "metadata_max_age_ms": interface.METADATA_AGE_MS,
}
_PRODUCER = {
    "linger_ms": 5,
    "batch_size": interface.BATCH_BYTES,
    "max_block_ms": interface.BLOCK_MS,
}
_ADMIN = {"request_timeout_ms": interface.ADMIN_TIMEOUT_SECONDS * 1000}


class _PatientAssignor(RangePartitionAssignor):  # type: ignore[misc]  # the library is untyped
    """Lets the other members ask for their shares before the leader hands them in.

    The embedded broker refuses one that asks later, and the group then rebalances for ever.
    """

    @classmethod
    def assign(cls, cluster: Any, members: Collection[Any]) -> Any:
        if len(members) > 1:
            time.sleep(_LEADER_WAIT_SECONDS)
        return super().assign(cluster, members)


class KafkaPython:
    def __init__(self, connection: Connection) -> None:
        self._options = typed_options(connection.kafka)
        self._options["bootstrap_servers"] = connection.bootstrap_servers.replace(" ", "")

    def reader(self, offsets: Mapping[Partition, int]) -> KafkaPythonReader:
        consumer = self._open(KafkaConsumer, _CONSUMER | {"auto_offset_reset": "none"})
        consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            consumer.seek(TopicPartition(*partition), offset)
        return KafkaPythonReader(consumer)

    def member(self, group: str, topic: str) -> KafkaPythonReader:
        settings = _CONSUMER | {
            "auto_offset_reset": "earliest",
            "group_id": group,
            "partition_assignment_strategy": (_PatientAssignor,),
        }
        consumer = self._open(KafkaConsumer, settings, known_topic=topic)
        consumer.subscribe([topic])
        # A join that ends between two polls is thrown away and starts another rebalance, for the
        # whole group. So the poll that starts one also waits for it, whatever its own timeout.
        join = consumer._coordinator.ensure_active_group
        consumer._coordinator.ensure_active_group = lambda timeout_ms: join(_JOIN_MS)
        return KafkaPythonReader(consumer)

    def writer(self, batch_bytes: int | None = None) -> KafkaPythonWriter:
        producer = self._open(KafkaProducer, _PRODUCER)
        if batch_bytes:
            producer._accumulator.config["batch_size"] = batch_bytes
        return KafkaPythonWriter(producer)

    def admin(self) -> "KafkaPythonAdmin":
        return KafkaPythonAdmin(self._open(KafkaAdminClient, _ADMIN), self)

    def _open(self, kind: Any, defaults: Mapping[str, Any], known_topic: str | None = None) -> Any:
        networks = []

        def network(**config: Any) -> KafkaNetClient:
            made = KafkaNetClient(**config)
            # The library takes this setting, but does not pass it on to where it is used.
            made.cluster.config["allow_auto_create_topics"] = kind is KafkaProducer
            networks.append(made)
            return made

        settings = {**_COMMON, **defaults, **self._options, "kafka_client": network}
        try:
            with explained():
                opened = kind(**{k: v for k, v in settings.items() if k in kind.DEFAULT_CONFIG})
                if kind is KafkaConsumer:
                    opened.bootstrap(opened.config["bootstrap_timeout_ms"])
                if known_topic is not None:
                    # A group that joins before it knows the topic can be left with no partitions.
                    opened.partitions_for_topic(known_topic)
                return opened
        except BaseException:
            for made in networks:  # a constructor that fails leaves its I/O thread running
                made.close()
            raise


class KafkaPythonAdmin:
    def __init__(self, admin: KafkaAdminClient, owner: KafkaPython) -> None:
        self._admin = admin
        self._owner = owner

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        found = {}
        with translated():
            for topic in self._admin.describe_topics(list(names)):
                if topic["error_code"] != kafka_errors.UnknownTopicOrPartitionError.errno:
                    _check(kafka_errors.for_code(topic["error_code"]), f"topic {topic['name']}")
                    found[topic["name"]] = Topic(len(topic["partitions"]), topic.get("topic_id"))
        return found

    def offsets(
        self, partitions: Collection[Partition], time: int, committed: bool = True
    ) -> dict[Partition, int]:
        asked = {TopicPartition(*partition): time for partition in partitions}
        isolation = "read_committed" if committed else "read_uncommitted"
        with translated():
            return _known(self._admin.list_partition_offsets(asked, isolation))

    def create(self, topic: str, config: Mapping[str, str], partitions: int = -1) -> None:
        with translated(), suppress(kafka_errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": config}})

    def auto_create(self, topic: str) -> None:
        producer = self._owner._open(KafkaProducer, _PRODUCER)
        try:
            with translated():
                producer.partitions_for(topic)
        finally:
            KafkaPythonWriter(producer).close()

    def config(self, topic: str) -> dict[str, str]:
        with translated():
            found = self._admin.describe_configs([ConfigResource("TOPIC", topic)], False, "all")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        asked = [TopicPartition(*partition) for partition in partitions]
        with translated():
            return _known(self._admin.list_group_offsets({group: asked})[group])

    def commit(self, group: str, offsets: Mapping[Partition, int], note: str = "") -> None:
        with translated():
            for error in self._admin.alter_group_offsets(group, commits(offsets, note)).values():
                _check(error, f"group {group}")

    def note(self, group: str, partition: Partition) -> str:
        with translated():
            found = self._admin.list_group_offsets({group: [TopicPartition(*partition)]})[group]
        return "".join(map(note_of, found.values()))

    def close(self) -> None:
        self._admin.close()


def _known(found: Mapping[TopicPartition, Any]) -> dict[Partition, int]:
    return {Partition(*p): entry.offset for p, entry in found.items() if entry.offset >= 0}


def _check(error: type[Exception], subject: str) -> None:
    if error is not kafka_errors.NoError:
        raise error(subject)
