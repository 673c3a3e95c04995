"""Confluent-framed Avro: a zero byte, a big-endian 32-bit schema id, then the record."""

import io
import json
import time
from typing import Any

import fastavro

from connectors.errors import printable
from connectors.pipeline.decoding.parsing import MAX_DEPTH, check_size
from connectors.pipeline.decoding.registry import Reference, Registered, Registry
from connectors.pipeline.records import Unreadable

_HEADER = 5
_REFUSAL_SECONDS = 60  # spares the registry, yet notices a schema that is registered late
_MAX_REFUSALS = 1000  # foreign bytes can spell any schema id


class AvroParser:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._schemas: dict[int, Any] = {}
        self._refusals: dict[int, tuple[float, str, str]] = {}

    def parse(self, data: bytes) -> Any:
        check_size(data)
        if len(data) < _HEADER or data[0] != 0:
            raise Unreadable("bad_avro", "no Confluent frame: expected a zero byte and a schema id")
        schema_id = int.from_bytes(data[1:_HEADER])
        schema = self._schemas.get(schema_id) or self._look_up(schema_id)
        body = io.BytesIO(data[_HEADER:])
        try:
            value = fastavro.schemaless_reader(body, schema)
        except Exception as error:  # fastavro raises whatever the wrong bytes happen to cause
            detail = f"does not fit schema {schema_id}: {printable(repr(error))}"
            raise Unreadable("bad_avro", detail) from None
        if body.read(1):
            raise Unreadable("bad_avro", f"longer than a record of schema {schema_id}")
        return value

    def _look_up(self, schema_id: int) -> Any:
        until, reason, detail = self._refusals.get(schema_id, (0.0, "", ""))
        if time.monotonic() < until:
            raise Unreadable(reason, detail)
        try:
            named: dict[str, Any] = {}
            schema = self._compile(self._registry.by_id(schema_id), named, set())
            _check_bounded(schema, named, 0, {})
        except Unreadable as error:
            if len(self._refusals) >= _MAX_REFUSALS:
                self._refusals.clear()
            detail = f"schema {schema_id} {error}"
            self._refusals[schema_id] = (time.monotonic() + _REFUSAL_SECONDS, error.reason, detail)
            raise Unreadable(error.reason, detail) from None
        self._schemas[schema_id] = schema
        return schema

    def _compile(self, found: Registered | None, named: dict[str, Any], met: set[Reference]) -> Any:
        if found is None:
            raise Unreadable("unknown_schema", f"is not in the registry at {self._registry.url}")
        if found.schema_type != "AVRO":
            raise Unreadable("bad_avro", f"is {printable(found.schema_type)}, not Avro")
        for reference in found.references or ():
            if reference not in met:
                met.add(reference)
                self._compile(self._registry.by_reference(reference), named, met)
        try:
            return fastavro.parse_schema(json.loads(found.schema, object_hook=_plain), named)
        except Exception as error:
            raise Unreadable("bad_avro", f"is not valid: {printable(repr(error))}") from None


def _plain(node: dict[str, Any]) -> dict[str, Any]:
    """Dates and times stay the numbers that they are on the wire, which a model can use."""
    if node.get("logicalType") != "decimal":
        node.pop("logicalType", None)
    return node


def _check_bounded(
    schema: Any, named: dict[str, Any], depth: int, checked: dict[tuple[str, int], bool]
) -> bool:
    """Whether a value takes any bytes. Refuses schemas under which few bytes cost without limit.

    fastavro recurses in C, so a deep record of a recursive type would crash the process, and it
    believes any count of items that take no bytes.
    """
    if isinstance(schema, list):
        for branch in schema:
            _check_bounded(branch, named, depth, checked)
        return True
    if isinstance(schema, str):
        if schema in named and (schema, depth) not in checked:
            checked[schema, depth] = _check_bounded(named[schema], named, depth, checked)
        return checked.get((schema, depth), schema != "null")
    kind = schema["type"]
    if kind not in ("record", "error", "array", "map"):
        return bool(kind != "null" and schema.get("size") != 0)
    if depth >= MAX_DEPTH:
        raise Unreadable("too_deep", f"is recursive, or more than {MAX_DEPTH} levels deep")
    if kind in ("array", "map"):
        inner = schema["items" if kind == "array" else "values"]
        if not _check_bounded(inner, named, depth + 1, checked) and kind == "array":
            raise Unreadable("bad_avro", "has an array whose items hold nothing")
        return True
    sized = [_check_bounded(f["type"], named, depth + 1, checked) for f in schema["fields"]]
    return any(sized)
