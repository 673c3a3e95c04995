"""The client interface on librdkafka, through confluent-kafka."""

import importlib
import logging
import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from uuid import UUID

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from connectors.errors import UserError
from connectors.kafka.clients import interface
from connectors.kafka.clients.interface import (
    ADMIN_TIMEOUT_SECONDS,
    Denied,
    KafkaFault,
    Partition,
    Record,
    TooLarge,
    Topic,
    Undelivered,
)
from connectors.kafka.clients.options import plain_options
from connectors.kafka.settings import EARLIEST, LATEST, Connection
from connectors.pipeline.records import Message

# Untyped, since its type hints hide the names that it documents.
ck_admin: Any = importlib.import_module("confluent_kafka.admin")

_POLL_MESSAGES = 10_000  # about one fetch

_COMMON = {
    "client.id": "stream-elm",
    "reconnect.backoff.max.ms": interface.RECONNECT_MAX_MS,
    "socket.nagle.disable": True,
    "log_level": 3,  # errors only: each client would warn of the other kind's settings
    "logger": logging.getLogger("librdkafka"),
}
_CONSUMER = {
    "enable.auto.commit": False,
    "max.partition.fetch.bytes": interface.PARTITION_FETCH_BYTES,
    "fetch.max.bytes": interface.FETCH_BYTES,
    "fetch.wait.max.ms": interface.FETCH_WAIT_MS,
    "session.timeout.ms": interface.SESSION_TIMEOUT_MS,
    "heartbeat.interval.ms": interface.HEARTBEAT_MS,
    "topic.metadata.refresh.interval.ms": interface.METADATA_AGE_MS,
    # Pausing a partition discards what was prefetched for it, so prefetch little and often.
    "queued.max.messages.kbytes": interface.FETCH_BYTES // 1024,
    "fetch.queue.backoff.ms": 10,
}
_PRODUCER = {"enable.idempotence": True, "partitioner": "murmur2_random"}
_DENIALS = {
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}


class Librdkafka:
    def __init__(self, connection: Connection) -> None:
        options = plain_options(connection.kafka).items()
        self._servers = connection.bootstrap_servers
        self._options = {key.replace("_", "."): value for key, value in options}
        self._open(ck.Producer, {"bootstrap.servers": None, **_PRODUCER})  # checks the settings

    def reader(self, offsets: Mapping[Partition, int]) -> "_Reader":
        # The library insists on a group's name, though this consumer never joins it.
        settings = {"group.id": "stream-elm", "auto.offset.reset": "error"}
        consumer = self._open(ck.Consumer, _CONSUMER | settings)
        consumer.assign(_listed(offsets))
        return _Reader(consumer)

    def member(self, group: str, topic: str) -> "_Reader":
        settings = {"group.id": group, "auto.offset.reset": "earliest"}
        consumer = self._open(ck.Consumer, _CONSUMER | settings)
        consumer.subscribe([topic])
        return _Reader(consumer)

    def writer(self) -> "_Writer":
        return _Writer(self._open(ck.Producer, _PRODUCER))

    def admin(self) -> "_Admin":
        return _Admin(self)

    def _open(self, kind: Any, defaults: Mapping[str, Any]) -> Any:
        settings = {"bootstrap.servers": self._servers, **_COMMON, **defaults, **self._options}
        try:
            return kind(settings)
        except (KafkaException, ValueError, TypeError) as error:
            raise UserError(f"--kafka: {_text(error.args[0])}") from None


class _Reader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._paused: set[Partition] = set()

    def poll(self, seconds: float) -> dict[Partition, list[Message]]:
        with _translated():
            first = self._consumer.poll(seconds)  # `consume` alone would wait for a full batch
            fetched = [] if first is None else [first, *self._consumer.consume(_POLL_MESSAGES, 0)]
        found = defaultdict(list)
        for m in fetched:
            if error := m.error():
                raise _fault(error)
            topic, number, headers = m.topic(), m.partition(), m.headers() or ()
            found[topic, number].append(
                Message(topic, number, m.offset(), m.timestamp()[1], m.key(), m.value(), headers)
            )
        return {Partition(*partition): messages for partition, messages in found.items()}

    def pause(self, partitions: Collection[Partition]) -> None:
        wanted = set(partitions)
        if wanted != self._paused:
            with _translated():
                self._consumer.resume([TopicPartition(*p) for p in self._paused - wanted])
                self._consumer.pause([TopicPartition(*p) for p in wanted - self._paused])
            self._paused = wanted

    def partitions(self) -> set[Partition]:
        return {Partition(p.topic, p.partition) for p in self._consumer.assignment()}

    def position(self, partition: Partition) -> int | None:
        with _translated():
            return _known(self._consumer.position([TopicPartition(*partition)])).get(partition)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        with _translated():  # a blocking commit has no time limit; closing waits for this one
            self._consumer.commit(offsets=_listed(offsets), asynchronous=True)

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()


class _Writer:
    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._sent = 0
        self._unconfirmed: dict[int, Record] = {}
        self._faults: dict[int, KafkaFault | Denied] = {}

    def send(self, records: Iterable[Record]) -> None:
        for record in records:
            self._sent += 1
            self._unconfirmed[self._sent] = record
            topic, key, value, headers, partition, timestamp = record
            try:
                self._producer.produce(
                    topic,
                    value,
                    key,
                    -1 if partition is None else partition,
                    on_delivery=partial(self._report, self._sent),
                    timestamp=timestamp or 0,
                    headers=list(headers),
                )
            except (KafkaException, BufferError) as error:
                self._faults[self._sent] = _fault(error.args[0])

    def flush(self, seconds: float) -> list[Undelivered]:
        try:
            self._producer.flush(seconds)
        except KafkaException as error:  # a fatal one, after which nothing is delivered
            self._faults = dict.fromkeys(self._unconfirmed, _fault(error.args[0])) | self._faults
        return [Undelivered(r, self._faults.get(n)) for n, r in self._unconfirmed.items()]

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge()
            self._producer.poll(0)
        self._producer = None

    def _report(self, number: int, error: KafkaError | None, _: object) -> None:
        if error is None:
            del self._unconfirmed[number]
        else:
            self._faults[number] = _fault(error)


class _Admin:
    def __init__(self, owner: Librdkafka) -> None:
        self._owner = owner
        self._errors: list[KafkaError] = []
        settings = {"allow.auto.create.topics": False, "error_cb": self._errors.append}
        self._admin = owner._open(ck_admin.AdminClient, settings)
        self._has_controller = False

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        found = {}
        with self._asking():
            for name in names:
                cluster = self._admin.list_topics(name, timeout=ADMIN_TIMEOUT_SECONDS)
                self._has_controller = cluster.controller_id in cluster.brokers
                topic = cluster.topics[name]
                if topic.error is None:
                    found[name] = Topic(len(topic.partitions), self._topic_id(name))
                elif topic.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise _fault(topic.error, f"topic {name}: ")
        return found

    def offsets(self, partitions: Collection[Partition], time: int) -> dict[Partition, int]:
        ends = {EARLIEST: ck_admin.OffsetSpec.earliest(), LATEST: ck_admin.OffsetSpec.latest()}
        spec = ends.get(time) or ck_admin.OffsetSpec.for_timestamp(time)
        asked = {TopicPartition(*partition): spec for partition in partitions}
        found = self._ask("list_offsets", asked, isolation_level=ck.IsolationLevel.READ_COMMITTED)
        return _known(TopicPartition(p.topic, p.partition, r.offset) for p, r in found.items())

    def create(self, topic: str, config: Mapping[str, str], partitions: int = -1) -> None:
        if not self._has_controller:
            raise KafkaFault("the cluster has no controller")
        self._ask("create_topics", [ck_admin.NewTopic(topic, partitions, config=dict(config))])

    def auto_create(self, topic: str) -> None:
        with _translated():
            self._owner._open(ck.Producer, {}).list_topics(topic, timeout=ADMIN_TIMEOUT_SECONDS)

    def config(self, topic: str) -> dict[str, str]:
        resource = ck_admin.ConfigResource(ck_admin.ResourceType.TOPIC, topic)
        found = self._ask("describe_configs", [resource])[resource]
        return {name: entry.value for name, entry in found.items()}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        return _known(self._commits(group, partitions))

    def commit(self, group: str, offsets: Mapping[Partition, int], note: str = "") -> None:
        asked = ck.ConsumerGroupTopicPartitions(group, _listed(offsets, note))
        _known(self._ask("alter_consumer_group_offsets", [asked])[group].topic_partitions)

    def note(self, group: str, partition: Partition) -> str:
        commits = self._commits(group, [partition])
        return (commits[0].metadata or "") if _known(commits) else ""

    def close(self) -> None:
        self._admin = None

    def _commits(self, group: str, partitions: Collection[Partition]) -> list[TopicPartition]:
        asked = ck.ConsumerGroupTopicPartitions(group, [TopicPartition(*p) for p in partitions])
        return list(self._ask("list_consumer_group_offsets", [asked])[group].topic_partitions)

    def _topic_id(self, name: str) -> str | None:
        if not self._has_controller:  # the library would wait for one
            return None
        given = self._ask("describe_topics", ck.TopicCollection([name]))[name].topic_id
        halves = given.get_most_significant_bits(), given.get_least_significant_bits()
        return str(UUID(bytes=struct.pack(">qq", *halves))) if any(halves) else None

    def _ask(self, method: str, request: Any, **options: Any) -> dict[Any, Any]:
        with self._asking():
            call = getattr(self._admin, method)
            futures = call(request, request_timeout=ADMIN_TIMEOUT_SECONDS, **options)
            return {key: future.result() for key, future in futures.items()}

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """A request that found no broker only times out. The reason comes to the callback."""
        self._admin.poll(0)
        self._errors.clear()
        try:
            yield
        except KafkaException as error:
            self._admin.poll(0)
            causes = [e for e in self._errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
            raise _fault(causes[-1] if causes else error.args[0]) from error


def _listed(offsets: Mapping[Partition, int], note: str = "") -> list[TopicPartition]:
    return [TopicPartition(*partition, offset, note) for partition, offset in offsets.items()]


def _known(found: Iterable[TopicPartition]) -> dict[Partition, int]:
    offsets = {}
    for p in found:
        if p.error:
            raise _fault(p.error)
        if p.offset >= 0:
            offsets[Partition(p.topic, p.partition)] = p.offset
    return offsets


def _text(error: object) -> str:
    return error.str() if isinstance(error, KafkaError) else str(error)


def _fault(error: object, subject: str = "") -> KafkaFault | Denied:
    code = error.code() if isinstance(error, KafkaError) else None
    if code in _DENIALS:
        return Denied(subject + _text(error))
    too_large = code in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
    return (TooLarge if too_large else KafkaFault)(subject + _text(error))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _fault(error.args[0]) from error
