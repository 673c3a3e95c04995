"""Bytes to JSON values, within the limits that hold for every message."""

import json
from typing import Any

import msgspec

from connectors.errors import printable
from connectors.pipeline.records import Unreadable

MAX_BYTES = 1 << 20  # Kafka's own default, so an untuned topic never meets it
MAX_DEPTH = 32  # envelopes with their schemas reach about ten

_decode = msgspec.json.Decoder().decode


def check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise Unreadable("too_large", f"{len(data):,} bytes is over the limit of {MAX_BYTES:,}")


def too_deep() -> Unreadable:
    return Unreadable("too_deep", f"nested more than {MAX_DEPTH} levels deep")


def parse_json(data: bytes) -> Any:
    """The value that `data` spells. `NaN` and `Infinity`, which Python writes, are numbers."""
    check_size(data)
    try:
        try:
            value = _decode(data)
        except msgspec.DecodeError:
            value = json.loads(data.decode("utf-8-sig"))
            msgspec.json.encode(value)  # refuses the lone surrogates that `json` lets through
    except RecursionError:
        raise too_deep() from None
    except UnicodeError as error:
        raise Unreadable("bad_utf8", printable(error)) from None
    except ValueError as error:
        raise Unreadable("bad_json", printable(error)) from None
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        check_depth(value)
    return value


def check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return
    raise too_deep()
