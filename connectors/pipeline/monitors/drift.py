"""Notice, without labels, that the distribution of one stream of values has changed."""

import math
from dataclasses import dataclass, field

import numpy as np

from connectors.pipeline.monitors.distance import Sample, distance, far_outside

# Values in one comparison, and in the reference: chance alone then gives a score near 0.06.
WINDOW = 500
REFERENCE = 1000
# Independent values pass this score in about one comparison in 50,000.
LEAST_LIMIT = 0.15
# Real streams wander far more than that, so the limit also follows each one's own past scores:
# it lies this many standard deviations above their mean.
DEVIATIONS = 5.0
# A limit above this shows that values come in clumps, as from a fleet that uploads in bursts.
# One odd window is then common, so an alarm takes two in a row.
CLUMPED_LIMIT = 0.2
# Scores needed before their mean and spread say anything.
WARM_UP = 4
# Comparisons after which the usual score is known well enough to leave some windows out.
SETTLED = 20
# Comparisons that the reference and the usual score remember.
MEMORY = 250
# The share of the reference replaced at each comparison during a drift. The model adapts, so a
# lasting change should become the new normal, but only after it has been on show for a while.
ADOPTION = 0.05

# Places in a window, in the golden ratio's order: a plain stride could follow a stream's period.
_SCATTERED = np.argsort(np.arange(WINDOW) * (math.sqrt(5) - 1) / 2 % 1)


@dataclass
class DriftDetector:
    """Compares each window of values with a sample of the earlier ones."""

    window: Sample = field(default_factory=lambda: np.empty(0))
    reference: Sample = field(default_factory=lambda: np.empty(0))
    comparisons: int = 0
    score: float | None = None
    usual_mean: float = 0.0
    usual_variance: float = 0.0
    drifting: bool = False
    alarms: int = 0
    passed: float | None = None
    """The limit that the last window passed, if that is yet to be confirmed."""

    @property
    def limit(self) -> float:
        """The score above which a drift starts."""
        if self.comparisons < WARM_UP:
            return math.inf
        return max(LEAST_LIMIT, self.usual_mean + DEVIATIONS * math.sqrt(self.usual_variance))

    def update(self, values: Sample, pace: int = 0) -> None:
        """With a `pace`, a calm stream waits for that many windows, and only the last is judged."""
        waiting = np.concatenate([self.window, values])
        whole = len(waiting) - len(waiting) % WINDOW
        windows = waiting[:whole].reshape(-1, WINDOW)
        if pace and self.comparisons >= SETTLED and not self.drifting and self.passed is None:
            if len(windows) < pace:
                self.window = waiting
                return
            windows = windows[-1:]
        for window in windows:
            if len(self.reference):
                self._judge(window)
            self._absorb(window)
        self.window = waiting[whole:].copy()

    def _judge(self, window: Sample) -> None:
        recent = np.sort(window)
        reference = np.sort(self.reference)
        self.score = score = distance(recent, reference)
        if self.drifting:
            self.drifting = score > (self.usual_mean + min(self.limit, 1)) / 2
            return
        limit = self.limit if self.passed is None else self.passed
        unusual = score > limit and (limit < CLUMPED_LIMIT or self.passed is not None)
        # A stream that wanders widely has a limit above 1, which would hide even a change of units.
        if unusual or (self.comparisons >= WARM_UP and far_outside(recent, reference)):
            self.drifting = True
            self.alarms += 1
        self.passed = limit if score > limit and not self.drifting else None
        # An alarm counts as far as the limit: enough for a stream that keeps jumping to earn a
        # higher one, but one great jump does not hide the next.
        surprise = min(score, self.limit) - self.usual_mean
        self.comparisons += 1
        rate = 1 / min(self.comparisons, MEMORY)
        self.usual_mean += rate * surprise
        self.usual_variance = (1 - rate) * (self.usual_variance + rate * surprise**2)

    def _absorb(self, window: Sample) -> None:
        if len(self.reference) < REFERENCE:
            self.reference = np.concatenate([self.reference, window])
            return
        share = ADOPTION if self.drifting else 1 / min(self.comparisons + 1, MEMORY)
        count = round(share * REFERENCE)
        start = self.comparisons * count
        picks = _SCATTERED.take(np.arange(start, start + count), mode="wrap")
        self.reference = np.concatenate([self.reference[count:], window[picks]])
