"""Writing with librdkafka, whose producer is set to report only the records that fail."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaException

from connectors.kafka.clients.interface import Denied, KafkaFault, ProducerRecord, Undelivered
from connectors.kafka.clients.librdkafka_faults import fault_of

_ANY_PARTITION = -1
_PURGE_SECONDS = 0.1  # the reports of a purge are at hand at once


class LibrdkafkaWriter:
    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._sent: list[ProducerRecord] = []  # since all were last confirmed
        self._faults: dict[int, KafkaFault | Denied | None] = {}  # by place in that list
        self._fatal: KafkaFault | Denied | None = None
        self._closing = False

    def send(self, records: Sequence[ProducerRecord]) -> None:
        produce = self._producer.produce
        failed = self._failed
        for place, record in enumerate(records, len(self._sent)):
            topic, key, value, headers, partition, timestamp = record
            partition = _ANY_PARTITION if partition is None else partition
            report = partial(failed, place)
            try:
                if headers or timestamp:
                    extras = {"timestamp": timestamp or 0, "headers": list(headers)}
                    produce(topic, value, key, partition, report, **extras)
                else:  # keywords cost as much as all the rest
                    produce(topic, value, key, partition, report)
            except (KafkaException, BufferError) as error:
                failed(place, error.args[0])
        self._sent += records
        self._take_reports()  # or the reports would pile up for one long pause

    def flush(self, seconds: float) -> int:
        try:
            on_their_way: int = self._producer.flush(seconds)
        except KafkaException as error:
            self._fatal = fault_of(error.args[0])
        if self._fatal:
            return len(self._sent)
        if not on_their_way and not self._faults:
            self._sent = []
        return min(on_their_way + len(self._faults), len(self._sent))

    def failed(self) -> bool:
        return bool(self._fatal or self._faults)

    def close(self) -> list[Undelivered]:
        self._take_reports()
        self._closing = True
        with suppress(KafkaException):
            self._producer.purge()  # which reports each record that was on its way
        self.flush(_PURGE_SECONDS)
        unsure = self._fatal or len(self._producer)
        places = range(len(self._sent)) if unsure else sorted(self._faults)
        self._producer = None
        return [Undelivered(self._sent[n], self._faults.get(n) or self._fatal) for n in places]

    def _take_reports(self) -> None:
        try:
            self._producer.poll(0)
        except KafkaException as error:  # a fatal one, after which nothing is delivered
            self._fatal = fault_of(error.args[0])

    def _failed(self, place: int, error: object, _message: object = None) -> None:
        self._faults[place] = None if self._closing else fault_of(error)
