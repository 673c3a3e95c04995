"""Profiles: what the labels have said of each key, and how a row's numbers compare with its habits.

Half-lives are counted in a key's own rows. That needs no unit of time, and suits a terminal with
one payment a day as well as an airport with hundreds of flights.
"""

import numpy as np

from stream_elm.network.arrays import Floats
from stream_elm.network.compiler import inner
from stream_elm.tables.state import COUNTS, HABITS, N_HABITS, STREAM_COUNTS, STREAM_SUMS, SUMS

KEEPS = 0.5 ** (1 / np.array([2.0, 32.0, 1024.0]))
PRIOR_ROWS = np.array([1.0, 4.0, 4.0])  # at the stream's share, added to each half-life's own
STREAM_KEEPS = 0.5 ** (1 / np.array([65_536.0, 128.0]))
HABIT_ROWS = 64.0  # a habit is the mean of about this many of a key's latest rows
EDGE = 1e-6  # shares are held this far from 0 and 1


@inner
def _logit(share: float) -> float:
    share = min(max(share, EDGE), 1 - EDGE)
    return float(np.log(share / (1 - share)))


@inner
def stream_share(line: Floats) -> float:
    return float(
        (min(max(line[STREAM_SUMS], 0), line[STREAM_COUNTS]) + 0.5) / (line[STREAM_COUNTS] + 1)
    )


@inner
def lift(total: float, count: float, prior: float, share: float) -> float:
    """The logit of a share that is shrunk towards the stream's, less the stream's own."""
    total = min(max(total, 0.0), count)  # a correction can take it past either
    return _logit((total + prior * share) / (count + prior)) - _logit(share)


@inner
def count(row: Floats, target: float, weight: float, numbers: Floats) -> None:
    for at in range(len(KEEPS)):
        row[COUNTS + at] = row[COUNTS + at] * KEEPS[at] + weight
        row[SUMS + at] = row[SUMS + at] * KEEPS[at] + weight * target
    rate = min(1.0, max(weight / row[COUNTS + 2], 1 / HABIT_ROWS))
    for at in range(N_HABITS):
        if np.isfinite(numbers[at]):
            row[HABITS + at] += (rate if row[HABITS + at] else 1.0) * (
                numbers[at] - row[HABITS + at]
            )


@inner
def count_stream(line: Floats, target: float, weight: float) -> None:
    for at in range(len(STREAM_KEEPS)):
        line[STREAM_COUNTS + at] = line[STREAM_COUNTS + at] * STREAM_KEEPS[at] + weight
        line[STREAM_SUMS + at] = line[STREAM_SUMS + at] * STREAM_KEEPS[at] + weight * target
