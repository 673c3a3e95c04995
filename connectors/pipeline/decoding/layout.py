"""Where a topic's messages keep their payload, id, label and weight."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from connectors.errors import printable
from connectors.pipeline.classes import class_key
from connectors.pipeline.records import Id, Unreadable
from connectors.pipeline.settings import TopicFormat

MAX_ID_LENGTH = 1024  # ids are indexed, and repeated in predictions

ABSENT: Any = object()


class Skip(Exception):
    """Raised for a message that is in order but holds nothing. Its argument is the reason."""


def look_up(value: Any, path: str, remove: bool = False) -> Any:
    """The field at a dotted path, or ABSENT. A key may itself hold dots."""
    if type(value) is not dict:
        return ABSENT
    if path in value:
        return value.pop(path) if remove else value[path]
    dot = path.find(".")
    while dot >= 0:
        found = look_up(value.get(path[:dot]), path[dot + 1 :], remove)
        if found is not ABSENT:
            return found
        dot = path.find(".", dot + 1)
    return ABSENT


class Layout:
    def __init__(self, settings: TopicFormat, parse: Callable[[bytes], Any]) -> None:
        self.settings = settings
        # Where the key and a record's existence say it all, its value may be anything.
        said = settings.id_from_key and settings.constant is not None
        unread = said and not (settings.filter or settings.payload)
        self._parse = (lambda value: None) if unread else parse
        self._filters = [
            (path, {class_key(value) for value in values.split(",")})
            for path, values in settings.filter.items()
        ]

    def unwrap(self, key: bytes | None, value: bytes | None) -> tuple[Id | None, Any, Any]:
        """A message's id, its payload and its label (or ABSENT), both taken out of the payload."""
        if value is None:
            raise Skip("tombstone")
        settings = self.settings
        whole = payload = self._parse(value)
        if settings.payload:
            payload = look_up(whole, settings.payload)
        if self._filters and not self._passes(whole, payload):
            raise Skip("filtered")
        if payload is ABSENT:
            raise Unreadable("no_payload", f"no field '{settings.payload}' to hold the payload")
        if payload is None and settings.payload:
            raise Skip("tombstone")  # how Debezium writes a delete
        found = _take(whole, payload, settings.id_field, "id")
        label = _take(whole, payload, settings.label_field, "label")
        if found is ABSENT or found is None or found == "" or settings.id_from_key:
            found = key or None
        return _read_id(found), payload, label

    def _passes(self, whole: Any, payload: Any) -> bool:
        for path, wanted in self._filters:
            found = look_up(whole, path)
            if found is ABSENT:
                found = look_up(payload, path)
            if not isinstance(found, str | int | float) or class_key(found) not in wanted:
                return False
        return True


def _take(whole: Any, payload: Any, path: str | None, usual: str) -> Any:
    """Only a field that the user named is sought in the envelope: CloudEvents has its own `id`."""
    if path is None:
        return payload.pop(usual, ABSENT) if type(payload) is dict else ABSENT
    found = look_up(payload, path, remove=True)
    return look_up(whole, path, remove=True) if found is ABSENT else found


def _read_id(value: Any) -> Id | None:
    if type(value) is bytes:
        value = value.decode(errors="backslashreplace")
    elif type(value) is Decimal:
        value = int(value) if value == int(value) else float(value)
    if type(value) is str:
        if len(value) > MAX_ID_LENGTH:
            raise Unreadable("bad_id", f"an id has at most {MAX_ID_LENGTH:,} characters")
        return value
    if value is None or (type(value) is float and not math.isfinite(value)):
        return None
    if type(value) is float or (type(value) is int and value.bit_length() <= MAX_ID_LENGTH):
        return value
    raise Unreadable("bad_id", f"an id is text or a number, not {printable(value, 40)}")
