"""Protobuf messages to plain values, by the descriptors that the registry holds."""

import base64
import importlib
import re
from collections.abc import Callable, MutableMapping
from datetime import date
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import Message

from connectors.pipeline.decoding import logical
from connectors.pipeline.decoding.parsing import MAX_DEPTH, check_depth, too_deep
from connectors.pipeline.decoding.schemas import Format, Read, Sources

_File = descriptor_pb2.FileDescriptorProto

# The registry takes these imports as known, and lists no reference for them.
_GOOGLE_FILE = re.compile(r"google/(protobuf|type)/[a-z_]+\.proto")
_CONFLUENT_FILES: dict[str, dict[str, Any]] = {
    "confluent/meta.proto": {},  # only options, which reading does not need
    "confluent/type/decimal.proto": {
        "package": "confluent.type",
        "syntax": "proto3",
        "message_type": [
            {
                "name": "Decimal",
                "field": [
                    {"name": "value", "number": 1, "type": "TYPE_BYTES"},
                    {"name": "scale", "number": 3, "type": "TYPE_INT32"},
                ],
            }
        ],
    },
}


def _compile(sources: Sources) -> Read:
    pool = descriptor_pool.DescriptorPool()
    added = set[str]()

    def add(name: str, file: Any) -> Any:
        file.name = name
        added.add(name)
        for needed in file.dependency:
            if needed not in added:
                add(needed, _known_file(needed))
        return pool.AddSerializedFile(file.SerializeToString())

    for name, text in sources:
        if name not in added:
            own = _File.FromString(base64.b64decode(text))
            found = add(name or "(the topic's schema)", own)
    classes: dict[tuple[int, ...], Any] = {}

    def read(body: bytes) -> Any:
        path, start = _message_path(body)
        if path not in classes:
            classes[path] = message_factory.GetMessageClass(_descriptor(own, found, path))
        return _plain(classes[path].FromString(body[start:]), 1)

    return read


PROTOBUF = Format("PROTOBUF", "bad_protobuf", _compile)


def _known_file(name: str) -> Any:
    if name in _CONFLUENT_FILES:
        return _File(**_CONFLUENT_FILES[name])
    if not _GOOGLE_FILE.fullmatch(name):
        raise LookupError(f"it imports {name}, and has no reference to it")
    module = importlib.import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
    return _File.FromString(module.DESCRIPTOR.serialized_pb)


def _message_path(body: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the file's messages this is, and where it starts. An empty path is the first."""
    count, at = _index(body, 0)
    if count > MAX_DEPTH:
        raise ValueError("no message is nested so deep")
    path = []
    for _ in range(count):
        index, at = _index(body, at)
        path.append(index)
    return tuple(path) or (0,), at


def _index(body: bytes, at: int) -> tuple[int, int]:
    """A zigzag varint that is not negative, and the place after it."""
    number = 0
    for length, byte in enumerate(body[at : at + 5]):
        number |= (byte & 0x7F) << 7 * length
        if byte < 0x80 and not number & 1:
            return number >> 1, at + length + 1
    raise ValueError("no message index follows the schema id")


def _descriptor(file: Any, compiled: Any, path: tuple[int, ...]) -> Any:
    declared = file.message_type[path[0]]
    descriptor = compiled.message_types_by_name[declared.name]
    for index in path[1:]:
        declared = declared.nested_type[index]
        descriptor = descriptor.nested_types_by_name[declared.name]
    return descriptor


def _plain(message: Any, depth: int) -> Any:
    """Proto3 writes no zero, false or empty text, so a field is missing only if it can say so."""
    if depth > MAX_DEPTH:
        raise too_deep()
    if convert := _WELL_KNOWN.get(message.DESCRIPTOR.full_name):
        return convert(message)
    return {
        field.name: _value(field, getattr(message, field.name), depth)
        for field in message.DESCRIPTOR.fields
        if not field.has_presence or message.HasField(field.name)
    }


def _value(field: Any, value: Any, depth: int) -> Any:
    if isinstance(value, Message):
        return _plain(value, depth + 1)
    if field.enum_type and type(value) is int:
        member = field.enum_type.values_by_number.get(value)
        return member.name if member else str(value)
    if isinstance(value, int | float | str | bytes):
        return value
    if isinstance(value, MutableMapping):
        inner = field.message_type.fields_by_name["value"]
        return {str(key): _value(inner, value[key], depth + 1) for key in value}
    if field.message_type and field.message_type.full_name not in _WELL_KNOWN:
        return [{} for _ in value[:1]]  # no attribute, so not worth the cost of its defaults
    return [_value(field, item, depth + 1) for item in value]


def _date(message: Any) -> Any:
    try:
        day = date(message.year, message.month, message.day)
    except ValueError:  # a zero leaves that part unsaid
        return None
    return logical.ticks((day - date(1970, 1, 1)).days, logical.DAY)


def _json(message: Any) -> Any:
    value = json_format.MessageToDict(message)
    check_depth(value)
    return value


_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    "confluent.type.Decimal": lambda m: logical.decimal(m.value, m.scale),
    "google.protobuf.Timestamp": lambda m: logical.ticks(m.seconds * 10**9 + m.nanos, 1),
    "google.protobuf.Duration": lambda m: m.seconds + m.nanos / 1e9,
    "google.type.Date": _date,
    **{f"google.protobuf.{kind}": _json for kind in ("Struct", "Value", "ListValue")},
    **{f"google.protobuf.{kind}Value": lambda m: m.value for kind in _WRAPPED},
}
