"""Trends: how a number compares with its key's own past.

The unit is the spread: the key's usual noise, measured from its successive differences, so that a
slow rise does not widen it. Rates are counted in the key's own values, and need no clock.
"""

import numpy as np

from stream_elm.features.history.groups import (
    RECENT_EXCESS,
    RECENT_MEAN,
    RISE,
    VALUE_EXCESS,
    VARIANCE_RATIO,
)
from stream_elm.features.history.plan import CENTRE, LOG_UNIT, SCALE
from stream_elm.kernels.arrays import Floats
from stream_elm.kernels.compiler import inner

# The three running means follow each value at these rates, or at 1/n while that is more.
FAST_RATE = 0.2
MIDDLE_RATE = 0.04
SLOW_RATE = 0.004
PRIOR_VALUES = 4.0  # imaginary ones, by which a key's variance is shrunk towards that of all keys
POOLED_RATE = 1 / 4096  # at which that follows the keys' successive differences
POOLED_CAP = 100.0  # times the pooled variance: one key's wild value must not blind all the others
LEAST_VARIANCE = 1e-6
LARGEST = 1e9  # of a scaled number, so that its square fits in float32

# A key's row for one number.
N_VALUES = 0
LAST = 1
FAST = 2
MIDDLE = 3
SLOW = 4
USUAL_VARIANCE = 5
RECENT_VARIANCE = 6

# What is kept of all keys together, for each trend.
POOLED_VARIANCE = 0
N_POOLED = 1


@inner
def scaled(number: float, scaling: Floats) -> float:
    if scaling[LOG_UNIT]:
        number = np.arcsinh(number / scaling[LOG_UNIT])
    return float(min(max((number - scaling[CENTRE]) / scaling[SCALE], -LARGEST), LARGEST))


@inner
def derive(row: Floats, pooled: Floats, value: float, out: Floats) -> None:
    """Write a trend group's entries, as they are with this value taken in.

    If `value` is NaN the row lacks the number, and only the first entry is left NaN.
    """
    n_values = row[N_VALUES]
    fast = row[FAST]
    middle = row[MIDDLE]
    recent_variance = row[RECENT_VARIANCE]
    if not np.isnan(value):
        fast += max(FAST_RATE, 1 / (n_values + 1)) * (value - fast)
        middle += max(MIDDLE_RATE, 1 / (n_values + 1)) * (value - middle)
        if n_values:
            square = (value - row[LAST]) ** 2 / 2
            recent_variance += max(FAST_RATE, 1 / n_values) * (square - recent_variance)
    elif not n_values:
        return
    slow = row[SLOW] if n_values else value

    n_differences = min(max(n_values - 1, 0), 1 / SLOW_RATE)
    prior = pooled[POOLED_VARIANCE] if pooled[N_POOLED] else 1.0
    variance = n_differences * row[USUAL_VARIANCE] + PRIOR_VALUES * prior
    variance = max(variance / (n_differences + PRIOR_VALUES), LEAST_VARIANCE)
    spread = np.sqrt(variance)

    out[VALUE_EXCESS] = _squashed((value - slow) / spread)
    out[RECENT_EXCESS] = _squashed((fast - slow) / spread)
    out[RISE] = _squashed((fast - middle) / spread)
    # A tenth of the usual variance is added, so that a run of equal values has a finite log.
    out[VARIANCE_RATIO] = np.log(0.1 + 0.9 * recent_variance / variance) if n_values else 0.0
    out[RECENT_MEAN] = _squashed(fast)


@inner
def _squashed(number: float) -> float:
    """Return the arcsinh, in half the time of the library's."""
    size = abs(number)
    return float(np.copysign(np.log(size + np.sqrt(size * size + 1)), number))


@inner
def update(row: Floats, pooled: Floats, value: float) -> None:
    """Take a value into its key's row, and into the pooled variance."""
    n_before = row[N_VALUES]
    if n_before:
        square = (value - row[LAST]) ** 2 / 2
        row[USUAL_VARIANCE] += max(SLOW_RATE, 1 / n_before) * (square - row[USUAL_VARIANCE])
        row[RECENT_VARIANCE] += max(FAST_RATE, 1 / n_before) * (square - row[RECENT_VARIANCE])

        pooled[N_POOLED] += 1
        capped = min(square, POOLED_CAP * max(pooled[POOLED_VARIANCE], 0.01))
        rate = max(POOLED_RATE, 1 / pooled[N_POOLED])
        pooled[POOLED_VARIANCE] += rate * (capped - pooled[POOLED_VARIANCE])

    row[N_VALUES] += 1
    row[LAST] = value
    row[FAST] += max(FAST_RATE, 1 / row[N_VALUES]) * (value - row[FAST])
    row[MIDDLE] += max(MIDDLE_RATE, 1 / row[N_VALUES]) * (value - row[MIDDLE])
    row[SLOW] += max(SLOW_RATE, 1 / row[N_VALUES]) * (value - row[SLOW])
