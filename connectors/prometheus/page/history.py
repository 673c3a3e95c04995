"""What the page remembers: the last minutes' statuses, and the log's latest findings."""

import logging
import re
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from connectors.errors import printable
from connectors.pipeline.counts import Counts
from connectors.pipeline.monitors.status import Status

# "Lately" is the last five minutes, in steps of five seconds.
STEP_SECONDS = 5.0
STEPS = 60
MOST_ENTRIES = 20

_NUMBER = re.compile(r"(?<![\w'])\d[\d,.]*(?![\w'])")


class Moment(NamedTuple):
    at: float
    counts: Counts
    lag: int
    unreadable: Mapping[str, int]

    @classmethod
    def of(cls, status: Status, at: float) -> "Moment":
        return cls(at, status.counts, sum(status.lag.values()), status.unreadable)


class TimelineEntry(NamedTuple):
    at: float
    kind: str
    text: str
    times: int = 1


class RecentPast(logging.Handler):
    """Keeps the log's records that have a `summary`, which holds none of the users' values."""

    def __init__(self) -> None:
        super().__init__()
        self._moments: deque[Moment] = deque(maxlen=STEPS)
        self._entries: dict[str, TimelineEntry] = {}

    def note(self, status: Status, at: float) -> None:
        if not self._moments or at - self._moments[-1].at >= STEP_SECONDS:
            self._moments.append(Moment.of(status, at))

    def moments(self) -> tuple[Moment, ...]:
        return tuple(self._moments.copy())

    def entries(self) -> tuple[TimelineEntry, ...]:
        return tuple(self._entries.values())

    def emit(self, record: logging.LogRecord) -> None:
        """A record that differs from an earlier one only in its figures takes that one's place."""
        if summary := getattr(record, "summary", None):
            text = printable(summary, 500)
            entries = dict(self._entries)
            earlier = entries.pop(key := _NUMBER.sub("", text), None)
            kind = "warning" if record.levelno >= logging.WARNING else "notice"
            entries[key] = TimelineEntry(
                record.created, kind, text, earlier.times + 1 if earlier else 1
            )
            self._entries = dict(list(entries.items())[-MOST_ENTRIES:])
