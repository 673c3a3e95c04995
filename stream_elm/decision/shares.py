"""The recent shares of two classes, at which calibrated probabilities are best cut.

For balanced accuracy, the two classes' densities cross where a row's probability equals its
class's share of the rows. That holds for any calibrated model. So unlike a histogram of scores, the
shares stay true when the blend moves or a rebuild is installed.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from stream_elm.kernels.arrays import Floats, Ints

# The shares' half-life is this many rows, or as many as hold this many of the rarer class.
HALF_LIFE = 512.0
RARE_HALF_LIFE = 32.0
# When labels are late, an observed row shows the stream as it is now, and a labelled row as it was.
# The first then counts this many times as much.
OBSERVED_WEIGHT = 3.0
KEPT_AT_REBUILD = 0.25  # of the counts, since a new fit's logits may lean another way
# How far, in logits, the cut may go outside the span from the long-run odds to even odds. Without a
# bound, a long run of one class would have its own rows split in two.
LONGEST_SWING = 0.7


@dataclass
class RecentShares:
    """Decayed counts of the first class and of the second."""

    counts: Floats = field(default_factory=lambda: np.ones(2))

    def add_labelled(self, logits: Floats, labels: Ints, weights: Floats) -> None:
        """Count rows half by their labels, and half by their logits of the second class.

        The logits are steadier, and they lean as the model does.
        """
        n_rows = float(weights.sum())
        n_second = float(weights @ (expit(logits) + labels)) / 2
        self._add(n_rows, n_second, weight=1.0)

    def add_observed(self, logit: float, n_rows: float) -> None:
        """Count a row that has no label yet, and stands for `n_rows`."""
        self._add(n_rows, n_rows * float(expit(logit)), OBSERVED_WEIGHT)

    def discount(self) -> None:
        """Keep the shares, but let the next rows move them sooner."""
        self.counts *= KEPT_AT_REBUILD

    def log_odds(self, long_run: Floats) -> float:
        """Return the logit of the second class's share, given both classes' long-run counts."""
        usual = _log_odds(long_run)
        least = min(usual, 0.0) - LONGEST_SWING
        greatest = max(usual, 0.0) + LONGEST_SWING
        return min(max(_log_odds(self.counts), least), greatest)

    def _add(self, n_rows: float, n_second: float, weight: float) -> None:
        first, second = self.counts.tolist()
        rarer_share = (min(first, second) + 1) / (first + second + 2)
        keep = 0.5 ** (n_rows / max(HALF_LIFE, RARE_HALF_LIFE / rarer_share))
        self.counts[0] = keep * first + weight * max(n_rows - n_second, 0.0)
        self.counts[1] = keep * second + weight * n_second


def _log_odds(counts: Floats) -> float:
    """Return the logit of the second class's share. Half a row of each keeps it finite."""
    return float(np.log((counts[1] + 0.5) / (counts[0] + 0.5)))
