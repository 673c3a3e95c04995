"""The two heads: accumulators that forget slowly and quickly, and their β."""

from dataclasses import dataclass

import numpy as np

from stream_elm.network.arrays import Floats, with_column
from stream_elm.network.ridge import Sums

PENALTY = 3.0
LONG_HALF_LIFE, SHORT_HALF_LIFE = 50_000.0, 1_000.0  # rows
LONG_SOLVE_GAP = 1024  # rows, at most; the long head hardly moves in between
FLUSH = 0.05  # what the short head keeps of the rows from before a drift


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

    def solve(self, betas: Floats | None = None, learned: int = 0) -> Floats:
        """Heads × classes × nodes, in float32. Keeps the long head's from `betas` while it may."""
        short = self.short.solve(PENALTY).T
        fresh = self.unsolved < min(LONG_SOLVE_GAP, learned // 8)
        if betas is not None and fresh and betas[0].shape == short.shape:
            return np.array([betas[0], short], np.float32)
        self.unsolved = 0
        return np.array([self.long.solve(PENALTY).T, short], np.float32, order="C")
