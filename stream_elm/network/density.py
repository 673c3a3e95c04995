"""Binned kernel densities of a score, and the cut between two of them."""

from collections.abc import Callable

import numpy as np

from stream_elm.network.arrays import Floats
from stream_elm.network.compiler import kernel

BINS = 769
REACH = 1.5  # margins between one-hot targets lie in ±1; beyond this they are clipped
GRID: Floats = np.linspace(-REACH, REACH, BINS)
STEP = 2 * REACH / (BINS - 1)
POOLED_ROWS = 3.0  # a class's variance counts as much as the pooled one once it has this many rows


@kernel
def add_score(histogram: Floats, score: float, weight: float) -> None:
    """Share the weight between the two nearest grid points, which keeps the mean exact."""
    position = ((min(score, REACH) if score > -REACH else -REACH) + REACH) / STEP  # or NaN
    left = min(int(position), BINS - 2)
    histogram[left] += weight * (left + 1 - position)
    histogram[left + 1] += weight * (position - left)


def histogram(scores: Floats) -> Floats:
    counts = np.zeros(BINS)
    for score in scores.tolist():
        add_score(counts, score, 1.0)
    return counts


def bandwidths(histograms: Floats, support: Floats | None = None) -> Floats:
    """Silverman's rule for each row of `histograms`, on variances shrunk to the pooled one."""
    rows = histograms.sum(axis=1)
    if support is not None:  # weights and sampling make a mass that is no count of rows
        histograms, rows = histograms * (support / rows)[:, None], support
    squares = np.maximum(histograms @ GRID**2 - (histograms @ GRID) ** 2 / rows, 0)
    variances = (squares + POOLED_ROWS * squares.sum() / rows.sum()) / (rows + POOLED_ROWS)
    return np.asarray(np.maximum(1.06 * np.sqrt(variances) * rows**-0.2, STEP))


def smooth(histogram: Floats, bandwidth: float) -> Floats:
    """The Gaussian kernel density on `GRID`, as masses that sum to 1."""
    radius = min(int(5 * bandwidth / STEP) + 1, BINS // 2)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) * (STEP / bandwidth)) ** 2)
    masses = _spread(histogram, bell)[radius:-radius]
    return np.asarray(masses / masses.sum())


@kernel
def _spread(histogram: Floats, bell: Floats) -> Floats:
    """A full convolution that skips the empty bins, which most are."""
    masses = np.zeros(len(histogram) + len(bell) - 1)
    for position in range(len(histogram)):
        mass, reached = histogram[position], masses[position:]
        for offset in range(len(bell) if mass else 0):
            reached[offset] += mass * bell[offset]
    return masses


def densities(histograms: Floats, support: Floats | None = None) -> list[Floats]:
    return list(map(smooth, histograms, bandwidths(histograms, support)))


def share_above(masses: Floats) -> Floats:
    """For each grid point, the share of the mass that a cut there leaves above it."""
    return np.asarray(1 - (np.cumsum(masses) - masses / 2) / masses.sum())


def best_cut(own: Floats, rest: Floats, merit: Callable[[Floats, Floats], Floats]) -> float:
    """The cut that maximises `merit(recall, false alarm rate)`, given two densities.

    Densities can cross several times; this picks the crossing that matters. Where a whole gap
    between the classes does equally well, the cut goes in its middle.
    """
    merits = merit(share_above(own), share_above(rest))
    best = np.flatnonzero(merits >= merits.max() - 1e-9)
    return float(GRID[best[len(best) // 2]])


def balanced(recall: Floats, false_alarms: Floats) -> Floats:
    """Greatest where the two densities cross."""
    return recall - false_alarms


def f1(share: float) -> Callable[[Floats, Floats], Floats]:
    """The F1 of a class that makes up `share` of the rows."""
    return lambda recall, alarms: 2 * recall / (1 + recall + alarms * (1 - share) / share)
