"""The two heads: accumulators that forget slowly and quickly, and their β."""

from dataclasses import dataclass

import numpy as np

from stream_elm.network.arrays import Floats, with_column
from stream_elm.network.ridge import Sums

PENALTY = 3.0
LONG_HALF_LIFE, SHORT_HALF_LIFE = 50_000.0, 1_000.0  # rows
# The later the labels, the further the stream has moved from what was learned, and the smoother
# the long head should be. Its penalty grows with the delay, up to this much for each row it holds.
LATE_PENALTY, LATE_ROWS = 0.02, 4096
ALIKE = 1.15  # until the long head outweighs the short one by this, one solve serves both
STALE_SHARE, STALE_ROWS = 1 / 8, 2048  # of its rows that the long head may take between solves
FLUSH = 0.02  # what the short head keeps of the rows from before a drift


@dataclass
class Heads:
    long: Sums
    short: Sums
    unsolved: int = 0  # rows that the long head has taken since its β was solved

    @classmethod
    def empty(cls, n_nodes: int, n_classes: int) -> "Heads":
        return cls(Sums.zero(n_nodes, n_classes), Sums.zero(n_nodes, n_classes))

    def add(self, batch: Sums, rows: int) -> None:
        self.long.add(batch, 0.5 ** (rows / LONG_HALF_LIFE))
        self.short.add(batch, 0.5 ** (rows / SHORT_HALF_LIFE))
        self.unsolved += rows

    def flush(self) -> None:
        """Make the short head forget nearly everything."""
        self.short.add(self.short, FLUSH, share=0.0)

    def add_class(self) -> None:
        for head in (self.long, self.short):
            head.cross = with_column(head.cross)

    def solve(self, delay: int, betas: Floats | None = None) -> Floats:
        """Heads × classes × nodes. The long head's β is kept from `betas` while it is fresh."""
        short = self.short.solve(PENALTY).T
        fresh = self.unsolved < min(STALE_SHARE * self.long.weight, STALE_ROWS)
        if self.long.weight < ALIKE * self.short.weight:
            long = short
        elif betas is not None and fresh and betas[0].shape == short.shape:
            long = betas[0]
        else:
            smoothing = LATE_PENALTY * min(1.0, delay / LATE_ROWS) * self.long.weight
            long, self.unsolved = self.long.solve(PENALTY + smoothing).T, 0
        return np.array([long, short], order="C")
