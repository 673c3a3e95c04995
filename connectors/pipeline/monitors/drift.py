"""Notice, without labels, that the distribution of one stream of values has changed."""

import math
from dataclasses import dataclass, field

import numpy as np

from connectors.pipeline.monitors.distance import Sample, distance

# Values in one comparison, and in the reference: chance alone then gives a score near 0.06.
WINDOW = 500
REFERENCE = 1000
# Independent values pass this score in about one comparison in 50,000.
LEAST_LIMIT = 0.15
# Real streams wander far more than that, so the limit also follows each one's own past scores:
# drift starts and ends this many standard deviations above their mean.
START_DEVIATIONS = 5.0
END_DEVIATIONS = 2.0
# Scores needed before their mean and spread say anything.
WARM_UP = 4
# Comparisons that the reference and the usual score remember.
MEMORY = 250
# The share of the reference replaced at each comparison during a drift. The model adapts, so a
# lasting change should become the new normal, but only after it has been on show for a while.
ADOPTION = 0.05


@dataclass
class DriftDetector:
    """Compares each window of values with a reservoir of the earlier ones."""

    window: Sample = field(default_factory=lambda: np.empty(0))
    reference: Sample = field(default_factory=lambda: np.empty(0))
    comparisons: int = 0
    score: float | None = None
    usual_mean: float = 0.0
    usual_variance: float = 0.0
    drifting: bool = False
    alarms: int = 0

    @property
    def limit(self) -> float:
        """The score above which a drift starts."""
        if self.comparisons < WARM_UP:
            return 1.0
        return min(1.0, max(LEAST_LIMIT, self._above_usual(START_DEVIATIONS)))

    def update(self, values: Sample) -> None:
        waiting = np.concatenate([self.window, values])
        whole = len(waiting) - len(waiting) % WINDOW
        for window in waiting[:whole].reshape(-1, WINDOW):
            if len(self.reference):
                self._judge(distance(window, self.reference))
            self._absorb(window)
        self.window = waiting[whole:].copy()

    def _above_usual(self, deviations: float) -> float:
        return self.usual_mean + deviations * math.sqrt(self.usual_variance)

    def _judge(self, score: float) -> None:
        self.score = score
        if self.drifting:
            self.drifting = score > max(LEAST_LIMIT * 2 / 3, self._above_usual(END_DEVIATIONS))
            return
        if score > self.limit:
            self.drifting = True
            self.alarms += 1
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
        # Seeded by the state, so that a restored detector goes on exactly as it would have.
        rng = np.random.default_rng([self.comparisons, int((self.score or 0) * 1e9)])
        places = rng.choice(REFERENCE, count, replace=False)
        self.reference[places] = rng.choice(window, count, replace=False)
