"""Notice that a value which used to vary has stopped doing so."""

from dataclasses import dataclass

import numpy as np

from connectors.pipeline.monitors.distance import Sample

# Changes of value needed before an attribute counts as one that varies: flags and settings do not.
LEAST_CHANGES = 100
# A run is suspect from this length, and this many times the longest earlier run. The second rule
# excuses a coarse sensor, or one that reads zero every night.
LEAST_RUN = 100
RUN_FACTOR = 5
# Values after which the longest run counts for half, so that one outage does not excuse the next.
HALF_LIFE = 100_000


@dataclass
class StuckDetector:
    """Compares the current run of equal values with the longest before it."""

    value: float = 0.0
    run: int = 0
    longest: float = 0.0
    changes: int = 0

    @property
    def stuck(self) -> bool:
        suspect = max(LEAST_RUN, RUN_FACTOR * self.longest)
        return self.changes >= LEAST_CHANGES and self.run >= suspect

    def update(self, values: Sample) -> None:
        changed = np.empty(len(values), bool)
        changed[:1] = values[:1] != self.value
        changed[1:] = values[1:] != values[:-1]
        [starts] = changed.nonzero()
        if not len(starts):
            self.run += len(values)
            return
        ended = max(self.run + starts[0], (starts[1:] - starts[:-1]).max(initial=0))
        self.longest = float(max(ended, self.longest * 0.5 ** (len(values) / HALF_LIFE)))
        self.changes += len(starts)
        self.value = float(values[-1])
        self.run = len(values) - int(starts[-1])
