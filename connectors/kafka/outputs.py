"""Predictions and dead letters as Kafka records."""

import uuid
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from connectors.kafka.clients.interface import ProducerRecord
from connectors.pipeline.records import Id, Prediction, Rejected

# Under both libraries' default limits and the brokers', with room for the batch's own header.
MAX_RECORD_BYTES = 999_000
# Enough of a message to recognise it. The headers say where the whole one is.
STUB_BYTES = 1024

_OWN_HEADERS = ("reason", "detail", "topic", "partition", "offset", "truncated")


def prediction_records(topic: str, predictions: Iterable[Prediction]) -> list[ProducerRecord]:
    return [
        ProducerRecord(topic, prediction.key, prediction.encode()) for prediction in predictions
    ]


def dead_letter(topic: str, rejected: Rejected) -> ProducerRecord:
    message = rejected.source
    assert message is not None  # everything that the service reads comes from a topic
    values = (rejected.reason, rejected.detail, message.topic, message.partition, message.offset)
    headers = [header for header in message.headers if header[0] not in _OWN_HEADERS]
    headers += [(name, str(v).encode()) for name, v in zip(_OWN_HEADERS, values, strict=False)]
    letter = ProducerRecord(topic, message.key, message.value, headers)
    return letter if size(letter) <= MAX_RECORD_BYTES else cut_down(letter)


def size(record: ProducerRecord) -> int:
    headers = sum(len(name.encode()) + len(data or b"") + 8 for name, data in record.headers)
    return len(record.key or b"") + len(record.value or b"") + headers


def cut_down(record: ProducerRecord) -> ProducerRecord:
    """Less of a record that is too large: of its key, and for a dead letter of all the rest."""
    record = record._replace(key=record.key and record.key[:STUB_BYTES])
    if not is_dead_letter(record):
        return record
    own = {name: data for name, data in record.headers if name in _OWN_HEADERS}
    own["truncated"] = b"true"
    return record._replace(value=record.value and record.value[:STUB_BYTES], headers=[*own.items()])


def is_dead_letter(record: ProducerRecord) -> bool:
    return any(name == "reason" for name, _ in record.headers)


def with_key(record: ProducerRecord) -> ProducerRecord:
    """For a compacted topic: an answer's id, or else a key that no later record will replace."""
    if record.key is not None:
        return record
    key = None
    if not is_dead_letter(record):
        with suppress(msgspec.DecodeError):
            key = msgspec.json.decode(record.value or b"", type=_Identified).id
    return record._replace(key=str(uuid.uuid4() if key is None else key).encode())


class _Identified(msgspec.Struct):
    id: Id | None = None
