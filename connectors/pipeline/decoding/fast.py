"""The fast path: JSON objects of plain values, at most two levels deep, with no envelope.

msgspec checks types and limits as it parses, so a usual message needs few steps of ours.
Anything else is handed to the general reading, which also words every rejection.
"""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

import msgspec

from connectors.pipeline.classes import MAX_LABEL_LENGTH
from connectors.pipeline.decoding.attributes import MAX_ATTRIBUTES, MAX_NAME_LENGTH, AttributeRules
from connectors.pipeline.decoding.ids import JSON_KEY_STARTS, MAX_ID_LENGTH
from connectors.pipeline.decoding.parsing import MAX_BYTES
from connectors.pipeline.records import Event, Label, Message, Unreadable
from connectors.pipeline.settings import TopicFormat

_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]
_Scalar = float | int | str | bool | None
_Usual = Annotated[
    dict[_Name, _Scalar | dict[str, _Scalar]], msgspec.Meta(max_length=MAX_ATTRIBUTES)
]
_decode: Callable[[bytes], dict[str, Any]] = msgspec.json.Decoder(_Usual).decode
_UNUSUAL = (ValueError, msgspec.DecodeError, Unreadable)
_INT64 = 2**63


def suits(topic: TopicFormat) -> bool:
    nested = any("." in field for field in (*_fields(topic), topic.weight_field))
    wrapped = topic.payload or topic.filter
    return topic.format == "json" and not (nested or wrapped or topic.id_from_key)


def read_events(
    messages: Iterable[Message],
    topic: TopicFormat,
    rules: AttributeRules,
    general: Callable[[Message], Event | None],
) -> list[Event]:
    id_field, label_field = _fields(topic)
    events = []
    for message in messages:
        value = message.value
        if value is not None and len(value) <= MAX_BYTES:
            try:
                row = _decode(value)
                found = _usual_id(row.pop(id_field, None), message.key)
                if found is not None and label_field not in row and "schema" not in row:
                    if rules.changes_flat_rows or value.rfind(b"{") > 0:
                        row = rules.apply(row)
                    events.append(Event(found, row, message.timestamp, None, message))
                    continue
            except _UNUSUAL:
                pass
        if event := general(message):
            events.append(event)
    return events


def read_labels(
    messages: Iterable[Message], topic: TopicFormat, general: Callable[[Message], Label | None]
) -> list[Label]:
    id_field, label_field = _fields(topic)
    weight_field = topic.weight_field
    constant = topic.constant
    labels = []
    for message in messages:
        value = message.value
        found = None
        if value is not None and len(value) <= MAX_BYTES and constant is None:
            try:
                row = _decode(value)
                found = _usual_id(row.pop(id_field, None), message.key)
            except _UNUSUAL:
                pass
        if found is not None and weight_field not in row:
            label: Any = row.get(label_field)
            kind = type(label)
            if (
                kind is bool
                or (kind is int and -_INT64 < label < _INT64)
                or (kind is str and len(label) <= MAX_LABEL_LENGTH and label.strip())
            ):
                labels.append(Label(found, label, message.timestamp, 1.0, message))
                continue
        if other := general(message):
            labels.append(other)
    return labels


def _fields(topic: TopicFormat) -> tuple[str, str]:
    id_field = topic.id_field
    label_field = topic.label_field
    return "id" if id_field is None else id_field, "label" if label_field is None else label_field


def _usual_id(field: Any, key: bytes | None) -> str | int | None:
    if field is None:
        if key and key[0] not in JSON_KEY_STARTS and len(key) <= MAX_ID_LENGTH:
            return key.decode()
    elif type(field) is str:
        if 0 < len(field) <= MAX_ID_LENGTH:
            return field
    elif type(field) is int and -_INT64 < field < _INT64:
        return field
    return None
