"""The label delay: the median count of rows learned between a prediction and its own label."""

import statistics
from collections import deque
from collections.abc import Iterable, Sequence

_SAMPLE = 1024  # labels behind the median: several batches, yet it follows a change
_STEP = 128  # labels between two medians, which keeps their cost under a microsecond each


class DelayMeter:
    def __init__(self, recent: Iterable[int] = (), unused: int = 0) -> None:
        self.recent = deque(recent, maxlen=_SAMPLE)
        self.unused = unused

    def add(self, delays: Sequence[int]) -> int | None:
        """The new median, if one is due."""
        self.recent.extend(delays)
        self.unused += len(delays)
        if not delays or (self.unused < _STEP <= len(self.recent)):
            return None
        self.unused = 0
        return max(statistics.median_low(self.recent), 0)
