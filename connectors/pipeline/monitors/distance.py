"""A column as one array of floats, and the distance between two samples of them."""

import zlib

import numpy as np
from numpy.typing import NDArray

from stream_elm.serving import Column

Sample = NDArray[np.float64]

# Text is coded above every number, so that one array holds an attribute of either kind or both.
LARGEST_NUMBER = 1e290
FIRST_LEVEL = 2 * LARGEST_NUMBER
# The bulk of a sample leaves out this share at each end, which a change may already have entered.
TAIL = 0.05
# Widths of the bulk that count as far: 11 standard deviations from a Gaussian's mean.
FAR = 3


def checksum(text: str) -> int:
    """Stable across processes, unlike `hash`."""
    return zlib.crc32(text.encode(errors="replace"))


def level(text: str) -> float:
    """The code of a class that was answered."""
    return FIRST_LEVEL * (1 + checksum(text))


def sample_of(column: Column) -> Sample:
    """A column's numbers and levels as one sample."""
    values = column.values.clip(-LARGEST_NUMBER, LARGEST_NUMBER)
    if column.is_level.any():
        values[column.is_level] = FIRST_LEVEL * (1 + values[column.is_level] % 2**32)
    return values


def distance(recent: Sample, reference: Sample) -> float:
    """How far apart two sorted samples are, from 0 (alike) to 1 (nothing in common)."""
    mostly_text = reference[len(reference) // 2] >= FIRST_LEVEL
    return (_level_distance if mostly_text else _range_distance)(recent, reference)


def far_outside(recent: Sample, reference: Sample) -> bool:
    """Whether a sorted sample's median lies far beyond the bulk of a sorted reference."""
    tail = int(TAIL * len(reference))
    low = reference[tail]
    high = reference[-1 - tail]
    margin = FAR * (high - low)
    return not low - margin <= recent[len(recent) // 2] <= high + margin


def _range_distance(recent: Sample, reference: Sample) -> float:
    """Kuiper's statistic: the largest change in the share of values inside any one range.

    Kolmogorov and Smirnov's sees a moved mean as well, but only half of a changed spread.
    """
    steps = np.arange(len(recent) + 1) / len(recent)
    above = steps[1:] - reference.searchsorted(recent, "right") / len(reference)
    below = reference.searchsorted(recent, "left") / len(reference) - steps[:-1]
    return float(above.max() + below.max())


def _level_distance(recent: Sample, reference: Sample) -> float:
    """The largest change in the share of one category, or of all unfamiliar ones together."""
    levels, positions = np.unique(np.concatenate([recent, reference]), return_inverse=True)
    now = np.bincount(positions[: len(recent)], minlength=len(levels))
    before = np.bincount(positions[len(recent) :], minlength=len(levels))
    # Good and Turing: levels seen once foretell the share of new ones, so unique ids do not drift.
    now = np.append(now, now[before == 0].sum())
    before = np.append(before, np.count_nonzero(before == 1))
    change = _angle(now, len(recent)) - _angle(before, len(reference))
    return min(1.0, float(np.abs(change).max()))


def _angle(counts: NDArray[np.intp], total: int) -> Sample:
    """Anscombe's arcsine, on which all shares are equally noisy: 1% to 6% is as 50% to 64%."""
    return np.arcsin(np.sqrt((counts + 3 / 8) / (total + 3 / 4)))
