"""Attributes that reach the model wrongly or not at all: each is counted, and named in the log."""

import logging
import reprlib
from collections.abc import Sequence
from typing import Any

from connectors.errors import printable
from connectors.notices import Notices
from connectors.pipeline.counts import Counts
from connectors.pipeline.decoding.logical import from_base64
from connectors.pipeline.records import Event

log = logging.getLogger(__name__)

MAX_NAMED = 100  # each is a series of a metric

_VALUES_A_NOTICE = 100  # wording a notice costs more than decoding an event
_ROWS_WATCHED = 8  # of each batch
_MAX_WATCHED = 2000  # attributes
_MAX_DECIMAL_LENGTH = 12  # nine bytes, or 21 digits; ids in base64 are longer
_DISTINCT_DECIMALS = 16  # fewer could be categories of four letters, such as km/h


class UnreadableFields:
    def __init__(self, counts: Counts) -> None:
        self.named: dict[str, int] = {}
        self._counts = counts
        self._notices = Notices(log)
        self._in_base64: dict[str, set[str]] = {}  # some values of those that were never otherwise
        self._ordinary: set[str] = set()
        self._decimals: set[str] = set()

    def drop(self, name: str, value: Any, why: str) -> None:
        """Count a field that cannot be used, while the rest of its event is served."""
        self._counts.dropped_fields += 1
        before = self._count(name, 1)
        if (self._counts.dropped_fields if before is None else before) % _VALUES_A_NOTICE == 0:
            summary = f"dropping the field '{printable(name)}': {why}"
            self._notices.warn(f"dropped {name}", summary, printable(reprlib.repr(value), 80))

    def watch(self, events: Sequence[Event]) -> None:
        """Look for Debezium's decimals, which without a schema are text that hides a number."""
        for event in events[:_ROWS_WATCHED]:
            for name, value in event.attributes.items():
                if type(value) is str and value and name not in self._ordinary:
                    self._weigh(name, value)
        for name in self._decimals:
            if texts := [v for e in events if type(v := e.attributes.get(name)) is str]:
                self._count(name, len(texts))
                summary = (
                    f"the attribute '{printable(name)}' looks like a decimal in base64, and is "
                    "learned as text: set decimal.handling.mode=double on the Debezium connector"
                )
                self._notices.warn(f"decimal {name}", summary, f"such as {printable(texts[0], 40)}")

    def _weigh(self, name: str, text: str) -> None:
        if len(self._ordinary) + len(self._in_base64) >= _MAX_WATCHED:
            self._ordinary = set()
            self._in_base64 = {}
        if len(text) > _MAX_DECIMAL_LENGTH or not from_base64(text):
            self._ordinary.add(name)
            self._decimals.discard(name)
            self._in_base64.pop(name, None)
            return
        seen = self._in_base64.setdefault(name, set())
        if len(seen) < _DISTINCT_DECIMALS:
            seen.add(text)
        # Letters and digits alone could be any code.
        telling = "=" in text or (len(seen) == _DISTINCT_DECIMALS and not text.isalnum())
        if telling and len(self._decimals) < MAX_NAMED:
            self._decimals.add(name)

    def _count(self, name: str, values: int) -> int | None:
        """The count before these, or None if there is no room for the name."""
        if name not in self.named and len(self.named) >= MAX_NAMED:
            return None
        before = self.named.get(name, 0)
        self.named[name] = before + values
        return before
