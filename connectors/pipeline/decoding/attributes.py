"""From a nested payload to the flat row that the model sees."""

import fnmatch
import functools
import logging
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from connectors.errors import printable
from connectors.pipeline.classes import class_key
from connectors.pipeline.counts import Counts
from connectors.pipeline.records import Row, Unreadable
from connectors.pipeline.settings import AttributeSettings

log = logging.getLogger(__name__)

MAX_ATTRIBUTES = 10_000  # twice the widest sparse stream that the learner is sized for
MAX_NAME_LENGTH = 512  # flattening repeats a parent's name in each of its children's

_SCALARS = frozenset({float, int, str, bool, type(None)})
_WARNINGS = 20  # distinct unusable fields to name in the log


class AttributeRules:
    """Flattens, selects and renames attributes, and blanks the values that mean missing."""

    def __init__(self, settings: AttributeSettings, counts: Counts | None = None) -> None:
        self._counts = counts or Counts()
        self._include = _matcher(settings.include)
        self._ignore = _matcher(settings.ignore)
        self._rename = settings.rename
        self._missing = {
            spelling
            for text in settings.missing
            for spelling in (text, class_key(text))
            if not isinstance(spelling, bool)
        }
        self._selective = bool(settings.include or settings.ignore or settings.rename)
        self._name = functools.lru_cache(2 * MAX_ATTRIBUTES)(self._decide)
        self._warned: set[str] = set()

    def apply(self, payload: dict[str, Any]) -> Row:
        """The payload's row. A payload that is one already is returned, not copied."""
        if self._selective or not _SCALARS.issuperset(map(type, payload.values())):
            row: Row = {}
            self._flatten(payload, "", row)
        else:
            row = payload
            if len("".join(row)) > MAX_NAME_LENGTH:  # twice as quick as measuring each
                _check_name(max(row, key=len))
        if len(row) > MAX_ATTRIBUTES:
            raise Unreadable("too_many_attributes", f"more than {MAX_ATTRIBUTES:,} attributes")
        if self._missing and not self._missing.isdisjoint(row.values()):
            return {
                name: None if value in self._missing and not isinstance(value, bool) else value
                for name, value in row.items()
            }
        return row

    def _flatten(self, payload: dict[str, Any], prefix: str, row: Row) -> None:
        for key, value in payload.items():
            if len(row) > MAX_ATTRIBUTES:
                return
            path = prefix + key
            if type(value) is dict:
                self._flatten(value, f"{_check_name(path)}.", row)
            elif (name := self._name(path)) is None:
                continue
            elif type(value) in _SCALARS:
                row[name] = value
            elif isinstance(value, Decimal):
                row[name] = float(value)
            else:
                self.drop(path, f"a value of type {type(value).__name__} is no attribute")

    def _decide(self, path: str) -> str | None:
        """The name under which a field reaches the model, if it does."""
        _check_name(path)
        if self._include and not self._include.match(path):
            return None
        if self._ignore and self._ignore.match(path):
            return None
        return self._rename.get(path, path)

    def drop(self, path: str, why: str) -> None:
        """Count a field that cannot be used, while the rest of its event is served."""
        self._counts.dropped_fields += 1
        if path not in self._warned and len(self._warned) < _WARNINGS:
            self._warned.add(path)
            log.warning("dropping the field '%s': %s", printable(path), why)


def _check_name(path: str) -> str:
    if len(path) > MAX_NAME_LENGTH:
        detail = f"the name '{printable(path, 40)}' is over {MAX_NAME_LENGTH} characters long"
        raise Unreadable("name_too_long", detail)
    return path


def _matcher(patterns: Iterable[str]) -> re.Pattern[str] | None:
    """Matches a name in which `*` and `?` are wild, and everything nested under that name."""
    # Brackets are common in names ("speed [km/h]"), so they do not make a set of characters.
    globs = [pattern.replace("[", "[[]") + under for pattern in patterns for under in ("", ".*")]
    return re.compile("|".join(map(fnmatch.translate, globs))) if globs else None
