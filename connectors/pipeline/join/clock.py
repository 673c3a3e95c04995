"""The join's clock: the time up to which both topics have been read."""

import statistics
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

# Producers' clocks run ahead by up to a wrong time zone. A later timestamp tells nothing.
MAX_SKEW = 86_400_000
# The clock is their median, so neither a wrongly dated event nor it and its label can move it.
_WITNESSES = 5


def wall_time() -> int:
    return time.time_ns() // 1_000_000


def iso_time(milliseconds: int) -> str:
    """Exact, so that a printed time can be given back to `rollback --to`."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Clock:
    def __init__(self, recent: Iterable[int] = ()) -> None:
        self.recent = list(recent)
        """The last believable timestamps, each moved on by the time spent idle since."""
        self._idle_since: int | None = None

    def saw(self, timestamps: Iterable[int]) -> None:
        now = wall_time()
        ordered = sorted(timestamps)
        believable = ordered[bisect_left(ordered, 0) : bisect_right(ordered, now + MAX_SKEW)]
        newest = [min(timestamp, now) for timestamp in believable[-_WITNESSES:]]
        self.recent = (self.recent + newest)[-_WITNESSES:]

    def read(self, busy: Sequence[int | None]) -> int | None:
        """The time, given the timestamp that each partition with unread messages has reached.

        None if it cannot be told, and then nothing may expire.
        """
        now = wall_time()
        known = [t for t in busy if t is not None and 0 <= t <= now + MAX_SKEW]
        # Time passes in silence too. It goes on from the last messages and does not jump to the
        # wall clock, or a pause in the replay of old events would expire them all.
        if not busy and self._idle_since is not None:
            idle = max(now - self._idle_since, 0)
            self.recent = [min(timestamp + idle, now) for timestamp in self.recent]
        self._idle_since = None if busy else now
        if not self.recent or len(known) < len(busy):
            return None
        return min([statistics.median_low(self.recent), *known])
