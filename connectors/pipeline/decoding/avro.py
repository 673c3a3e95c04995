"""Avro records to plain values, by way of fastavro."""

import functools
import io
import json
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from connectors.pipeline.decoding import logical
from connectors.pipeline.decoding.parsing import MAX_DEPTH
from connectors.pipeline.decoding.schemas import Format, Read, Sources
from connectors.pipeline.records import Unreadable

# fastavro's own readers refuse a whole record for one date past 9999, and do not know Connect's
# names. Ours have their own logical type, so other users of fastavro in the process are unaffected.
_OURS = "stream-elm"


def _read_time(count: int, schema: Any, _: Any) -> Any:
    return logical.ticks(count, schema[_OURS])


def _read_decimal(unscaled: bytes, schema: Any, _: Any) -> Any:
    return logical.decimal(unscaled, schema.get("scale", 0))


def _read_variable_decimal(record: dict[str, Any], *_: Any) -> Any:
    return logical.decimal(record.get("value"), record.get("scale"))


LOGICAL_READERS.update(
    {
        f"int-{_OURS}": _read_time,
        f"long-{_OURS}": _read_time,
        f"bytes-{_OURS}": _read_decimal,
        f"fixed-{_OURS}": _read_decimal,
        f"record-{_OURS}": _read_variable_decimal,
    }
)


def avro_format(as_on_the_wire: bool) -> Format:
    """`as_on_the_wire` leaves a VariableScaleDecimal the record that it is."""
    return Format("AVRO", "bad_avro", functools.partial(_compile, as_on_the_wire))


def _compile(as_on_the_wire: bool, sources: Sources) -> Read:
    named: dict[str, Any] = {}
    adapt = functools.partial(_adapted, as_on_the_wire)
    *references, own = (json.loads(text, object_hook=adapt) for _, text in sources)
    for reference in references:
        fastavro.parse_schema(reference, named)
    # Only a record keeps the types that it refers to, and a topic's schema may be a union of them.
    root = {"type": "record", "name": _OURS, "fields": [{"name": "value", "type": own}]}
    schema = fastavro.parse_schema(root, named)
    _check_bounded(schema, named, -1, {})

    def read(body: bytes) -> Any:
        stream = io.BytesIO(body)
        record: Any = fastavro.schemaless_reader(stream, schema)
        if stream.read(1):
            raise ValueError("bytes are left after the record")
        return record["value"]

    return read


def _adapted(as_on_the_wire: bool, node: dict[str, Any]) -> dict[str, Any]:
    # A writer's defaults are never used, and the registry takes some that do not fit their type.
    node.pop("default", None)
    kind = node.get("type")
    meaning = str(node.pop("logicalType", ""))
    name = str(node.get("connect.name") or f"{node.get('namespace')}.{node.get('name')}")
    unit = logical.TIME_UNITS.get(meaning) or logical.TIME_UNITS.get(name)
    if (
        (kind in ("int", "long") and unit)
        or (kind in ("bytes", "fixed") and meaning == "decimal")
        or (kind == "record" and name == logical.VARIABLE_DECIMAL and not as_on_the_wire)
    ):
        node |= {"logicalType": _OURS, _OURS: unit}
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
