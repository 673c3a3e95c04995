"""How long a stream may be silent, by its own past."""

from collections import deque

LEAST_PATIENCE = 120.0  # seconds
GAP_FACTOR = 4  # a silence this many times the usual longest is overdue
KNOWN_AFTER = 10  # arrivals, until which short gaps say nothing
_MEMORY_SECONDS = 7 * 86_400
_MOST_GAPS = 200


class ArrivalPace:
    """Watches a number that changes with each arrival, such as the count of labels.

    `first_patience` is the silence that it allows until it has seen enough arrivals.
    """

    def __init__(self, first_patience: float) -> None:
        self._first_patience = first_patience
        self._value: float | None = None
        self._silent_since = 0.0
        self._n_arrivals = 0
        self._long_gaps: deque[tuple[float, float]] = deque(maxlen=_MOST_GAPS)  # (end, length)

    def note(self, value: float, now: float) -> None:
        if value == self._value:
            return
        if self._value is not None:
            self._n_arrivals += 1
            gap = self.silence(now)
            if GAP_FACTOR * gap > LEAST_PATIENCE:
                self._long_gaps.append((now, gap))
        self._value = value
        self._silent_since = now

    def excuse(self, now: float) -> None:
        """Start the silence again, since nothing could have been read."""
        self._silent_since = now

    def silence(self, now: float) -> float:
        return now - self._silent_since

    def patience(self, now: float) -> float:
        """Return the longest silence that is no cause for a warning."""
        gaps = sorted(gap for end, gap in self._long_gaps if now - end < _MEMORY_SECONDS)
        usual = gaps[-2] if len(gaps) >= 2 else 0  # the longest may have been an outage
        least = LEAST_PATIENCE if self._n_arrivals >= KNOWN_AFTER else self._first_patience
        return max(least, GAP_FACTOR * usual)
