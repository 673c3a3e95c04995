"""Binned kernel densities of a margin, and the best cut between two of them.

A margin is how far one class's score is above the best of the others.
"""

from collections.abc import Callable

import numpy as np

from stream_elm.kernels.arrays import Floats
from stream_elm.kernels.compiler import kernel

BINS = 769
REACH = 1.5  # margins between one-hot targets lie in ±1; beyond this they are clipped
GRID: Floats = np.linspace(-REACH, REACH, BINS)
STEP = 2 * REACH / (BINS - 1)
_GRID_SQUARED = GRID**2
POOLED_ROWS = 3.0  # a class's variance counts as much as the pooled one once it has this many rows

Merit = Callable[[Floats, Floats], Floats]  # of cuts, from their recalls and false alarm rates


@kernel
def add_margin(histogram: Floats, margin: float, weight: float) -> None:
    """Share the weight between the two nearest grid points, which keeps the mean exact."""
    clipped = min(margin, REACH) if margin > -REACH else -REACH  # NaN goes to the low end
    position = (clipped + REACH) / STEP
    left = min(int(position), BINS - 2)
    histogram[left] += weight * (left + 1 - position)
    histogram[left + 1] += weight * (position - left)


def histogram(margins: Floats) -> Floats:
    """Return the margins' mass at each grid point."""
    masses = np.zeros(BINS)
    for margin in margins.tolist():
        add_margin(masses, margin, 1.0)
    return masses


def bandwidths(histograms: Floats, n_rows: Floats | None = None) -> Floats:
    """Return each histogram's bandwidth by Silverman's rule, with variances shrunk to the pooled.

    `n_rows` is the number of rows behind each, where weights have made that differ from its mass.
    """
    if n_rows is None:
        n_rows = histograms.sum(axis=1)
    else:
        histograms = histograms * (n_rows / histograms.sum(axis=1))[:, None]
    squares = np.maximum(histograms @ _GRID_SQUARED - (histograms @ GRID) ** 2 / n_rows, 0)
    variances = (squares + POOLED_ROWS * squares.sum() / n_rows.sum()) / (n_rows + POOLED_ROWS)
    return np.asarray(np.maximum(1.06 * np.sqrt(variances) * n_rows**-0.2, STEP))


def smooth(histogram: Floats, bandwidth: float) -> Floats:
    """Return the Gaussian kernel density on `GRID`, as masses that sum to 1."""
    radius = min(int(5 * bandwidth / STEP) + 1, BINS // 2)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) * (STEP / bandwidth)) ** 2)
    masses = _convolve(histogram, bell)[radius:-radius]
    return np.asarray(masses / masses.sum())


@kernel
def _convolve(histogram: Floats, bell: Floats) -> Floats:
    """Return the full convolution. It skips the empty bins, which most are."""
    masses = np.zeros(len(histogram) + len(bell) - 1)
    for position in range(len(histogram)):
        mass = histogram[position]
        if mass:
            reached = masses[position:]
            for offset in range(len(bell)):
                reached[offset] += mass * bell[offset]
    return masses


def densities(histograms: Floats, n_rows: Floats | None = None) -> list[Floats]:
    """Return each histogram, smoothed. `n_rows` is as in `bandwidths`."""
    return list(map(smooth, histograms, bandwidths(histograms, n_rows)))


def share_above(masses: Floats) -> Floats:
    """Return, for each grid point, the share of the mass that a cut there leaves above it."""
    return np.asarray(1 - (np.cumsum(masses) - masses / 2) / masses.sum())


def best_cut(own: Floats, rest: Floats, merit: Merit) -> float:
    """Return the cut of most merit, given a margin's density on its class's rows and on the rest.

    Densities can cross several times; this picks the crossing that matters. Where a whole gap
    between the classes does equally well, the cut goes in its middle.
    """
    merits = merit(share_above(own), share_above(rest))
    best = np.flatnonzero(merits >= merits.max() - 1e-9)
    return float(GRID[best[len(best) // 2]])


def balanced(recall: Floats, false_alarms: Floats) -> Floats:
    """Return the merit for balanced accuracy. It is greatest where the two densities cross."""
    return recall - false_alarms


def f1(share: float) -> Merit:
    """Return the merit for the F1 of a class that makes up `share` of the rows."""

    def merit(recall: Floats, false_alarms: Floats) -> Floats:
        return 2 * recall / (1 + recall + false_alarms * (1 - share) / share)

    return merit
