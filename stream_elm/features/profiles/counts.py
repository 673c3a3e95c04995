"""The arithmetic of profiles: decayed counts of each key's labels, and means of its numbers.

Half-lives are counted in a key's own rows. That needs no unit of time, and suits a terminal with
one payment a day as well as an airport with hundreds of flights.
"""

import numpy as np

from stream_elm.features.profiles.layout import (
    COUNTS,
    LONG_RUN,
    LONGEST,
    MEANS,
    N_HALF_LIVES,
    N_TRACKED,
    NO_MEAN,
    STREAM_COUNTS,
    STREAM_SUMS,
    SUMS,
)
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.kernels.compiler import inner
from stream_elm.rows.forms import FORM, NUMBER

HALF_LIVES = np.array([2.0, 32.0, 1024.0])
STREAM_HALF_LIVES = np.array([65_536.0, 128.0])  # the long run and the short
# Imaginary rows at the stream's share, which are added to a key's own at each half-life. With
# more, a key needs more rows before it stands out.
PRIOR_ROWS = np.array([1.0, 4.0, 4.0])
STREAM_PRIOR_ROWS = 4.0  # the same, for the stream's short run against its long one
MEAN_ROWS = 64.0  # a key's mean of a number follows about this many of its latest rows
QUIET_ROWS = 256.0  # a key with fewer rows than this is quiet; see `uncount_key`
LEAST_SHARE = 1e-6  # shares are held this far from 0 and 1, so that their logits are finite

_KEEP = 0.5 ** (1 / HALF_LIVES)
_STREAM_KEEP = 0.5 ** (1 / STREAM_HALF_LIVES)


@inner
def _logit(share: float) -> float:
    share = min(max(share, LEAST_SHARE), 1 - LEAST_SHARE)
    return float(np.log(share / (1 - share)))


@inner
def stream_share(stream: Floats) -> float:
    """Return the share of the stream's rows that have the bit, in the long run."""
    count = stream[STREAM_COUNTS + LONG_RUN]
    total = min(max(stream[STREAM_SUMS + LONG_RUN], 0), count)
    return float((total + 0.5) / (count + 1))


@inner
def lift(total: float, count: float, prior_rows: float, usual_share: float) -> float:
    """Return how far `total / count`, shrunk towards the usual share, is above it, in logits."""
    total = min(max(total, 0.0), count)  # a corrected label can take it past either
    share = (total + prior_rows * usual_share) / (count + prior_rows)
    return _logit(share) - _logit(usual_share)


@inner
def count_key(profile: Floats, target: float, weight: float, numbers: Floats) -> None:
    """Add a row to a key's profile. `target` is its class's bit, and `numbers` are the tracked."""
    for place in range(N_HALF_LIVES):
        profile[COUNTS + place] = profile[COUNTS + place] * _KEEP[place] + weight
        profile[SUMS + place] = profile[SUMS + place] * _KEEP[place] + weight * target

    usual_rate = min(1.0, max(weight / profile[COUNTS + LONGEST], 1 / MEAN_ROWS))
    for place in range(N_TRACKED):
        if np.isfinite(numbers[place]):
            mean = profile[MEANS + place]
            if mean == NO_MEAN or mean == 0:  # release 2.0 stored 0 for no mean
                profile[MEANS + place] = numbers[place]
            else:
                profile[MEANS + place] += usual_rate * (numbers[place] - mean)


@inner
def clear_stale_means(profile: Floats, stamp: int, tracked_since: Ints) -> None:
    """Clear a key's means of numbers that are no longer tracked, or all if the key is new.

    `stamp` is the clock when the key was last written, or 0.
    """
    for place in range(N_TRACKED):
        if stamp <= tracked_since[place]:
            profile[MEANS + place] = NO_MEAN


@inner
def count_stream(stream: Floats, target: float, weight: float) -> None:
    """Add a row to the whole stream's counts."""
    for run in range(len(_STREAM_KEEP)):
        keep = _STREAM_KEEP[run]
        stream[STREAM_COUNTS + run] = stream[STREAM_COUNTS + run] * keep + weight
        stream[STREAM_SUMS + run] = stream[STREAM_SUMS + run] * keep + weight * target


@inner
def uncount_key(profile: Floats, target: float, weight: float, numbers: Floats) -> None:
    """Take a row out of a key's profile. For a quiet key's last row, it undoes `count_key`.

    A profile does not know how old the row is, so it takes the row for its latest. A quiet key's
    other rows then get back what they lost to decay. A busy key's do not: most came after the row,
    and a run of such steps would blow them up.
    """
    n_rows = profile[COUNTS + LONGEST]
    is_quiet = n_rows < QUIET_ROWS
    most = n_rows  # no count rises, or passes that of a longer half-life
    for place in range(LONGEST, -1, -1):
        keep = _KEEP[place] if is_quiet else 1.0
        count = max(profile[COUNTS + place] - weight, 0.0) / keep
        count = min(count, profile[COUNTS + place], most)
        total = max(profile[SUMS + place] - weight * target, 0.0) / keep
        profile[COUNTS + place] = count
        profile[SUMS + place] = min(total, count)
        most = count

    other_rows = n_rows - weight
    for place in range(N_TRACKED):
        mean = profile[MEANS + place]
        if other_rows < weight / 2:  # it was the only row, but for rounding
            profile[MEANS + place] = 0
        elif mean and np.isfinite(numbers[place]):
            profile[MEANS + place] -= weight / other_rows * (numbers[place] - mean)


@inner
def uncount_stream(stream: Floats, target: float, weight: float) -> None:
    """Take a row out of the whole stream's counts, as out of a busy key's."""
    for run in range(len(_STREAM_KEEP)):
        count = max(stream[STREAM_COUNTS + run] - weight, 0.0)
        total = max(stream[STREAM_SUMS + run] - weight * target, 0.0)
        stream[STREAM_COUNTS + run] = count
        stream[STREAM_SUMS + run] = min(total, count)


@inner
def read_tracked(
    tracked: Ints, features: Ints, values: Floats, numbers: Floats, take_free_places: bool
) -> None:
    """Write the arcsinh of one row's tracked numbers to `numbers`, with NaN for those it lacks.

    With `take_free_places`, its other numbers become tracked while `tracked` has room.
    """
    for place in range(N_TRACKED):
        numbers[place] = np.nan
    for entry in range(len(features)):
        if features[entry] & FORM != NUMBER or not np.isfinite(values[entry]):
            continue
        found = -1  # its own place, or else the first free one
        for place in range(N_TRACKED - 1, -1, -1):
            if tracked[place] == features[entry]:
                found = place
                break
            if take_free_places and not tracked[place]:
                found = place
        if found >= 0:
            numbers[found] = np.arcsinh(values[entry])
            if take_free_places:
                tracked[found] = features[entry]
