"""The log's latest findings, for the page."""

import logging
import re
from typing import NamedTuple

from connectors.errors import printable

MOST_ENTRIES = 20

_NUMBER = re.compile(r"(?<![\w'])\d[\d,.]*(?![\w'])")


class TimelineEntry(NamedTuple):
    at: float
    kind: str
    text: str
    times: int = 1
    logger: str = ""


def without_figures(text: str) -> str:
    """Return what two reports of one thing have in common."""
    return _NUMBER.sub("", text)


class RecentLog(logging.Handler):
    """Keeps the log's records that have a `summary`, which holds none of the users' values."""

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[str, TimelineEntry] = {}

    def entries(self) -> tuple[TimelineEntry, ...]:
        return tuple(self._entries.values())

    def emit(self, record: logging.LogRecord) -> None:
        """A record that differs from an earlier one only in its figures takes that one's place."""
        if summary := getattr(record, "summary", None):
            text = printable(summary, 500)
            key = without_figures(text)
            entries = dict(self._entries)
            earlier = entries.pop(key, None)
            kind = "warning" if record.levelno >= logging.WARNING else "notice"
            times = earlier.times + 1 if earlier else 1
            entries[key] = TimelineEntry(record.created, kind, text, times, record.name)
            self._entries = dict(list(entries.items())[-MOST_ENTRIES:])
