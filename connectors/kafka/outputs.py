"""Predictions and dead letters as Kafka records."""

from collections.abc import Iterable

from connectors.kafka.clients.interface import Record
from connectors.pipeline.records import Prediction, Rejected

# Under both libraries' default limits and the brokers', with room for the batch's own header.
MAX_RECORD_BYTES = 999_000
# Enough of a message to recognise it. The headers say where the whole one is.
STUB_BYTES = 1024

_OWN_HEADERS = ("reason", "detail", "topic", "partition", "offset", "truncated")


def prediction_records(topic: str, predictions: Iterable[Prediction]) -> list[Record]:
    return [Record(topic, prediction.key, prediction.encode()) for prediction in predictions]


def dead_letter(topic: str, rejected: Rejected) -> Record:
    message = rejected.source
    assert message is not None  # everything that the service reads comes from a topic
    values = (rejected.reason, rejected.detail, message.topic, message.partition, message.offset)
    headers = [header for header in message.headers if header[0] not in _OWN_HEADERS]
    headers += [(name, str(v).encode()) for name, v in zip(_OWN_HEADERS, values, strict=False)]
    letter = Record(topic, message.key, message.value, headers)
    return letter if size(letter) <= MAX_RECORD_BYTES else cut_down(letter)


def size(record: Record) -> int:
    headers = sum(len(name.encode()) + len(data or b"") + 8 for name, data in record.headers)
    return len(record.key or b"") + len(record.value or b"") + headers


def cut_down(record: Record) -> Record:
    """Less of a record that is too large: of its key, and for a dead letter of all the rest."""
    record = record._replace(key=record.key and record.key[:STUB_BYTES])
    own = {name: data for name, data in record.headers if name in _OWN_HEADERS}
    if not own:
        return record
    own["truncated"] = b"true"
    return record._replace(value=record.value and record.value[:STUB_BYTES], headers=[*own.items()])
