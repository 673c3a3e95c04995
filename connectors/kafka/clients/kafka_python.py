"""The client interface on kafka-python 3."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.compat import KafkaNetClient

from connectors.errors import UserError
from connectors.kafka.clients import interface
from connectors.kafka.clients.interface import (
    Denied,
    KafkaFault,
    Partition,
    Record,
    TooLarge,
    Topic,
    Undelivered,
)
from connectors.kafka.clients.kafka_python_options import typed_options
from connectors.kafka.clients.kafka_python_partitioner import CompiledPartitioner
from connectors.kafka.settings import Connection
from connectors.pipeline.records import Message

# Connecting, and a send to a topic that is not known yet, block the loop for at most this long.
_BLOCK_MS = 3_000
# More than a fetch usually holds. When part of a fetch is left behind, the next one is sent
# without that partition, and waits on the idle ones.
_POLL_RECORDS = 50_000
# Each empty fetch costs this library half a millisecond, so an idle reader asks less often.
_IDLE_AFTER_SECONDS, _IDLE_FETCH_WAIT_MS = 1.0, 200
# The slowest usual rebalance waits for a killed member's session to end.
_JOIN_MS = interface.SESSION_TIMEOUT_MS + 5_000
_LEADER_WAIT_SECONDS = 0.25

_COMMON = {
    "client_id": "stream-elm",
    "bootstrap_timeout_ms": _BLOCK_MS,
    "reconnect_backoff_max_ms": interface.RECONNECT_MAX_MS,
    "metrics_enabled": False,  # they cost as much as all else in the client
}
_CONSUMER = {
    "enable_auto_commit": False,
    "allow_auto_create_topics": False,
    "isolation_level": "read_committed",
    "max_poll_records": _POLL_RECORDS,
    "max_partition_fetch_bytes": interface.PARTITION_FETCH_BYTES,
    "fetch_max_bytes": interface.FETCH_BYTES,
    "fetch_max_wait_ms": interface.FETCH_WAIT_MS,
    "session_timeout_ms": interface.SESSION_TIMEOUT_MS,
    "heartbeat_interval_ms": interface.HEARTBEAT_MS,
    "metadata_max_age_ms": interface.METADATA_AGE_MS,
}
_PRODUCER = {
    "linger_ms": 5,
    "batch_size": 256 * 1024,
    "max_block_ms": _BLOCK_MS,
    "partitioner": CompiledPartitioner(),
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

    def reader(self, offsets: Mapping[Partition, int]) -> "_Reader":
        consumer = self._open(KafkaConsumer, _CONSUMER | {"auto_offset_reset": "none"})
        consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            consumer.seek(TopicPartition(*partition), offset)
        return _Reader(consumer)

    def member(self, group: str, topic: str) -> "_Reader":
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
        return _Reader(consumer)

    def writer(self) -> "_Writer":
        return _Writer(self._open(KafkaProducer, _PRODUCER))

    def admin(self) -> "_Admin":
        return _Admin(self._open(KafkaAdminClient, _ADMIN), self)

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
            with _explained():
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


class _Reader:
    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer = consumer
        self._busy_at = time.monotonic()

    def poll(self, seconds: float) -> dict[Partition, list[Message]]:
        wait = self._consumer.config["fetch_max_wait_ms"]
        if time.monotonic() - self._busy_at > _IDLE_AFTER_SECONDS:
            wait = max(wait, _IDLE_FETCH_WAIT_MS)
        self._consumer._fetcher.config["fetch_max_wait_ms"] = wait
        with _translated():
            fetched = self._consumer.poll(timeout_ms=seconds * 1000)
        if fetched:
            self._busy_at = time.monotonic()
        return {
            Partition(*partition): [
                Message(r.topic, r.partition, r.offset, r.timestamp, r.key, r.value, r.headers)
                for r in records
            ]
            for partition, records in fetched.items()
        }

    def pause(self, partitions: Collection[Partition]) -> None:
        wanted = {TopicPartition(*partition) for partition in partitions}
        self._consumer.resume(*(self._consumer.paused() - wanted))
        self._consumer.pause(*wanted)

    def partitions(self) -> set[Partition]:
        return {Partition(*partition) for partition in self._consumer.assignment()}

    def position(self, partition: Partition) -> int | None:
        with _translated():
            position: int | None = self._consumer.position(TopicPartition(*partition), timeout_ms=0)
        return position

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        with _translated():
            self._consumer.commit(_commits(offsets), timeout_ms=_BLOCK_MS)

    def close(self) -> None:
        with suppress(kafka_errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=_BLOCK_MS)


class _Writer:
    def __init__(self, producer: KafkaProducer) -> None:
        self._producer = producer
        self._sent: list[tuple[Record, Any]] = []
        self._refused: list[Undelivered] = []

    def send(self, records: Iterable[Record]) -> None:
        records = iter(records)
        for record in records:
            topic, key, value, headers, partition, timestamp = record
            # The library cannot send a header whose value is null.
            filled = [(name, data or b"") for name, data in headers] if headers else None
            try:
                future = self._producer.send(topic, value, key, filled, partition, timestamp)
            except kafka_errors.MessageSizeTooLargeError as error:
                self._refused.append(Undelivered(record, _fault(error)))
            except (kafka_errors.KafkaError, ValueError) as error:  # the topic is out of reach
                fault = _fault(error)  # and each further send would block as long again
                self._refused += [Undelivered(left, fault) for left in (record, *records)]
            else:
                self._sent.append((record, future))

    def flush(self, seconds: float) -> list[Undelivered]:
        with suppress(kafka_errors.KafkaError):  # only the futures say what was delivered
            self._producer.flush(seconds)
        self._sent = [(record, future) for record, future in self._sent if not future.succeeded()]
        return self._refused + [
            Undelivered(record, _fault(future.exception) if future.failed() else None)
            for record, future in self._sent
        ]

    def close(self) -> None:
        # `close` flushes first, and in an outage raises from there with its thread still running.
        self._producer._sender.force_close()
        with suppress(kafka_errors.KafkaError):
            self._producer.close(timeout=1)


class _Admin:
    def __init__(self, admin: KafkaAdminClient, owner: KafkaPython) -> None:
        self._admin = admin
        self._owner = owner

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        found = {}
        with _translated():
            for topic in self._admin.describe_topics(list(names)):
                if topic["error_code"] != kafka_errors.UnknownTopicOrPartitionError.errno:
                    _check(kafka_errors.for_code(topic["error_code"]), f"topic {topic['name']}")
                    found[topic["name"]] = Topic(len(topic["partitions"]), topic.get("topic_id"))
        return found

    def offsets(self, partitions: Collection[Partition], time: int) -> dict[Partition, int]:
        asked = {TopicPartition(*partition): time for partition in partitions}
        with _translated():
            return _known(self._admin.list_partition_offsets(asked, "read_committed"))

    def create(self, topic: str, config: Mapping[str, str], partitions: int = -1) -> None:
        with _translated(), suppress(kafka_errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": config}})

    def auto_create(self, topic: str) -> None:
        producer = self._owner._open(KafkaProducer, _PRODUCER)
        try:
            with _translated():
                producer.partitions_for(topic)
        finally:
            _Writer(producer).close()

    def config(self, topic: str) -> dict[str, str]:
        with _translated():
            found = self._admin.describe_configs([ConfigResource("TOPIC", topic)], False, "all")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        asked = [TopicPartition(*partition) for partition in partitions]
        with _translated():
            return _known(self._admin.list_group_offsets({group: asked})[group])

    def commit(self, group: str, offsets: Mapping[Partition, int], note: str = "") -> None:
        with _translated():
            for error in self._admin.alter_group_offsets(group, _commits(offsets, note)).values():
                _check(error, f"group {group}")

    def note(self, group: str, partition: Partition) -> str:
        with _translated():
            found = self._admin.list_group_offsets({group: [TopicPartition(*partition)]})[group]
        return "".join(commit.metadata or "" for commit in found.values())

    def close(self) -> None:
        self._admin.close()


def _commits(offsets: Mapping[Partition, int], note: str = "") -> dict[TopicPartition, Any]:
    return {TopicPartition(*p): OffsetAndMetadata(at, note, -1) for p, at in offsets.items()}


def _known(found: Mapping[TopicPartition, Any]) -> dict[Partition, int]:
    return {Partition(*p): entry.offset for p, entry in found.items() if entry.offset >= 0}


def _check(error: type[Exception], subject: str) -> None:
    if error is not kafka_errors.NoError:
        raise error(subject)


def _fault(error: Exception) -> KafkaFault | Denied:
    if isinstance(
        error, kafka_errors.AuthorizationError | kafka_errors.SaslAuthenticationFailedError
    ):
        return Denied(error)
    if isinstance(
        error, kafka_errors.MessageSizeTooLargeError | kafka_errors.RecordListTooLargeError
    ):
        return TooLarge(error)
    return KafkaFault(error)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (kafka_errors.KafkaConfigurationError, ValueError) as error:
        raise UserError(f"--kafka: {error}") from error
    except (kafka_errors.KafkaError, OSError) as error:
        raise _fault(error) from error


@contextmanager
def _explained() -> Iterator[None]:
    """A failed bootstrap raises a bare timeout. Why it failed, such as TLS, is only logged."""
    causes: list[Exception] = []

    def note(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Bootstrap connection to"):
            causes.extend(arg for arg in record.args or () if isinstance(arg, Exception))
        return True

    logger = logging.getLogger("kafka.net.manager")
    logger.addFilter(note)
    try:
        with _translated():
            yield
    except KafkaFault as fault:
        raise _fault(causes[-1] if causes else fault) from fault
    finally:
        logger.removeFilter(note)
