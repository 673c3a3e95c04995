"""How well scores put one class above the rest, for a stream of any length, in bounded memory."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

EXACT_SCORES = 2**16  # Up to this many different scores, each keeps its own counts.
# Past that, neighbours share counts: about one in this many of the rows between them and the
# nearer end, since it is at the ends that the order matters.
RESOLUTION = 1_000
BANDS_A_DECADE = 2
ALERT_RATES = (0.001, 0.005, 0.01, 0.05)
_LEAST_PROBABILITY = sys.float_info.epsilon  # in a logarithm, a smaller one counts as this


def surprise(probability: float) -> float:
    """The log loss of the true class's probability, bounded as scikit-learn bounds it."""
    return -math.log(probability if probability > _LEAST_PROBABILITY else _LEAST_PROBABILITY)


class ScoreCounts(NamedTuple):
    """Rows by score, from the highest. It must hold both positives and negatives."""

    cuts: Floats
    positives: Floats
    rows: Floats

    def precision_and_recall(self) -> tuple[Floats, Floats]:
        found = self.positives.cumsum()
        return found / self.rows.cumsum(), found / found[-1]

    def average_precision(self) -> float:
        return float(np.average(self.precision_and_recall()[0], weights=self.positives))

    def roc_auc(self) -> float:
        above = self.positives.cumsum() - self.positives / 2  # A tie counts half.
        return float(np.average(above, weights=self.rows - self.positives) / self.positives.sum())

    def at_alert_rate(self, rate: float) -> dict[str, Any]:
        """The lowest cut that flags no more than this share of the rows, if there is one."""
        alerts = self.rows.cumsum()
        last = int(np.searchsorted(alerts / alerts[-1], rate, side="right")) - 1
        if last < 0:
            return {"rate": rate, "alerts": 0, "cut": None, "precision": None, "recall": 0.0}
        precision, recall = self.precision_and_recall()
        return {
            "rate": rate,
            "alerts": int(alerts[last]),
            "cut": float(self.cuts[last]),
            "precision": float(precision[last]),
            "recall": float(recall[last]),
        }

    def calibration(self, least: int) -> tuple[Floats, Floats]:
        """The mean probability and the observed rate, in bands of probability.

        A band must hold or predict `least` positives. None counts as half of one, for a log axis.
        """
        decades = -np.log10(np.maximum(self.cuts, _LEAST_PROBABILITY))
        bands = (BANDS_A_DECADE * decades).astype(int)
        expected, positives, rows = (
            np.bincount(bands, each) for each in (self.cuts * self.rows, self.positives, self.rows)
        )
        met = (np.maximum(positives, expected) >= least) & (expected > 0)
        return expected[met] / rows[met], np.maximum(positives[met], 0.5) / rows[met]


class ScoreRanking:
    """Scores may be on any scale. `log_loss` is None unless they are all probabilities."""

    def __init__(self) -> None:
        self._new: list[tuple[float, bool]] = []
        # Ranges of scores that do not overlap, in rising order, with the rows in each.
        self._low = self._high = self._positives = self._rows = np.empty(0)
        self._loss = 0.0

    def add(self, score: float, positive: bool) -> None:
        self._new.append((score, positive))
        if len(self._new) >= EXACT_SCORES // 4:
            self._count_new()

    def tally(self) -> ScoreCounts | None:
        self._count_new()
        if not 0 < self._positives.sum() < self._rows.sum():
            return None
        return ScoreCounts(self._low[::-1], self._positives[::-1], self._rows[::-1])

    def log_loss(self) -> float | None:
        self._count_new()
        rows = float(self._rows.sum())
        return self._loss / rows if rows and not math.isnan(self._loss) else None

    def _count_new(self) -> None:
        """Sort the scores added since the last call into the ranges, and sum their loss."""
        if not self._new:
            return
        scores, positives = np.array(self._new, float).T
        self._new = []
        self._loss += _summed_log_loss(scores, positives)
        low = np.concatenate([self._low, scores])
        order = np.argsort(low, kind="stable")
        self._low = low[order]
        self._high = np.maximum.accumulate(np.concatenate([self._high, scores])[order])
        self._positives = np.concatenate([self._positives, positives])[order]
        self._rows = np.concatenate([self._rows, np.ones(len(scores))])[order]
        self._merge(self._low[1:] > self._high[:-1])
        if len(self._low) > EXACT_SCORES:
            ranks = self._rows.cumsum() - self._rows / 2
            steps = np.floor(RESOLUTION * np.log(ranks / (self._rows.sum() - ranks)))
            self._merge(steps[1:] > steps[:-1])

    def _merge(self, apart: NDArray[np.bool_]) -> None:
        """Join each range to the one before it, unless they are to stay apart."""
        starts = np.flatnonzero(np.concatenate([[True], apart]))
        self._low = self._low[starts]
        self._high = np.maximum.reduceat(self._high, starts)
        self._positives = np.add.reduceat(self._positives, starts)
        self._rows = np.add.reduceat(self._rows, starts)


def _summed_log_loss(scores: Floats, positives: Floats) -> float:
    """The sum of the rows' `surprise`, or NaN unless all scores are probabilities.

    Both have the shape (rows,), and `positives` holds 1 or 0.
    """
    if not ((scores >= 0) & (scores <= 1)).all():
        return math.nan
    of_true_class = np.where(positives, scores, 1 - scores)
    return float(-np.log(np.maximum(of_true_class, _LEAST_PROBABILITY)).sum())
