"""Raw values as one array of floats, and the distance between two samples of them."""

import math
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Sample = NDArray[np.float64]

# Text is coded above every number, so that one array holds an attribute of either kind or both.
LARGEST_NUMBER = 1e290
FIRST_LEVEL = 2 * LARGEST_NUMBER


def level(text: str) -> float:
    """The code of a category: stable across processes, and of fixed size however long the text."""
    return FIRST_LEVEL * (1 + zlib.crc32(text.encode(errors="replace")))


def encode(values: Sequence[object]) -> Sample:
    """Code the values that are not missing. Text that spells a number is that number."""
    try:
        numbers = np.array(values, dtype=np.float64)
    except (ValueError, OverflowError):
        codes = {value: _encode_one(value) for value in set(values)}
        coded = np.array([codes[value] for value in values], dtype=np.float64)
        return coded[np.isfinite(coded)]
    return np.minimum(numbers[np.isfinite(numbers)], LARGEST_NUMBER)


def _encode_one(value: object) -> float:
    try:
        number = float(value)  # type: ignore[arg-type]
    except ValueError:
        return level(str(value))
    except (TypeError, OverflowError):
        return math.nan
    return min(number, LARGEST_NUMBER) if math.isfinite(number) else math.nan


def distance(recent: Sample, reference: Sample) -> float:
    """How far apart two samples are, from 0 (alike) to 1 (nothing in common)."""
    recent, reference = np.sort(recent), np.sort(reference)
    mostly_text = reference[len(reference) // 2] >= FIRST_LEVEL
    return (_level_distance if mostly_text else _range_distance)(recent, reference)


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
