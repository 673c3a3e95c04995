"""The join's clock: the time up to which both topics have been read."""

import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

# Producers' clocks run ahead by up to a wrong time zone. A later timestamp tells nothing.
_MAX_SKEW = 86_400_000


def wall_time() -> int:
    return time.time_ns() // 1_000_000


def iso_time(milliseconds: int) -> str:
    """Exact, so that a printed time can be given back to `rollback --to`."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Clock:
    def __init__(self, latest: int | None = None) -> None:
        self.latest = latest
        """The greatest believable timestamp so far, moved on by the time spent idle since."""
        self._idle_since: int | None = None

    def saw(self, timestamps: Iterable[int]) -> None:
        now = wall_time()
        latest = max((t for t in timestamps if 0 <= t <= now + _MAX_SKEW), default=None)
        if latest is not None:
            self.latest = max(min(latest, now), self.latest or 0)

    def read(self, busy: Sequence[int | None]) -> int | None:
        """The time, given the timestamp that each partition with unread messages has reached.

        None if it cannot be told, and then nothing may expire.
        """
        now = wall_time()
        if busy:
            self._idle_since = None
            known = [t for t in busy if t is not None and 0 <= t <= now + _MAX_SKEW]
            return min(*known, now) if len(known) == len(busy) else None
        # Time passes in silence too. It goes on from the last message and does not jump to the
        # wall clock, or a pause in the replay of old events would expire them all.
        if self.latest is not None and self._idle_since is not None:
            self.latest = min(self.latest + max(now - self._idle_since, 0), now)
        self._idle_since = now
        return self.latest
