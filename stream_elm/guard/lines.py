"""What is followed of each attribute over the whole stream, and when that calls for a look.

Each watched attribute has a line in two tables. Its `counts` move with every value. Its `limits`
say what has been usual so far, and are NaN until that is known.

A number's size is its absolute value. A change of unit multiplies every size, whatever the sign,
and leaves 0 as it is. So zeros are left out of all that concerns scale.
"""

import numpy as np

from stream_elm.kernels.arrays import Floats
from stream_elm.kernels.compiler import inner

# The columns of the counts. Their order is stored.
BORN = 0  # the rows that had been watched when the attribute first came
N_VALUES = 1
FIRST = 2
LAST = 3
RUN = 4  # equal values on end, up to the last
N_CHANGES = 5
LONGEST_RUN = 6  # that has ended, of a value other than 0
LONGEST_ZEROS = 7
SHARE_SMALL = 8  # of the latest sizes, under the limit SMALL
SHARE_LARGE = 9
WILD_RUN = 10  # sizes on end under TINY or over HUGE
LONGEST_WILD_RUN = 11  # that proved to be no lasting fault
SHARE_REPEATED = 12  # of the latest values, that equal their own key's last
USUAL_REPEATED = 13  # the same share, over a long span
N_COMPARED = 14  # values whose key had a last one
FAULT = 15  # one of the kinds below
FAULT_LEVEL = 16  # the stuck value, or the size that parts the old scale from the new
SHARE_FAULTY = 17  # of the latest values, in a fault
N_LIKE_FAULTS = 18  # on end, at about that level
NEXT_LOOK = 19  # the count of values at which to signal DUE
NEXT_JUMP_LOOK = 20  # the count of values until which a doubtful jump is only watched
SIGNALS = 21  # a sum of the signals below
N_COUNTS = 22

# The columns of the limits, in pairs of a lower and an upper one. Their order is stored.
LOW, HIGH = 0, 1  # of all but the rarest values
LEAST_SIZE, MOST_SIZE = 2, 3  # the same, of sizes
SMALL, LARGE = 4, 5  # of the median size in a block of values
TINY, HUGE = 6, 7  # as far again outside the sizes as those are apart, in ratio
N_LIMITS = 8

# The kinds of fault.
HEALTHY = 0
STUCK = 1  # at one value
STUCK_BY_KEY = 2  # at each key's own last value
GROWN = 3  # to another scale
SHRUNK = 4

# The signals.
LONG_RUN = 1
REPEATS = 2
JUMP = 4
RECOVERED = 8
DUE = 16
ENTITY_CHANGE = 32  # the cell of the last row's entity calls for a look
DOUBT = 64  # the last value is far from its key's own

LEAST_CHANGES = 256  # before an attribute counts as one that varies; flags and settings never do
# The shortest run that is suspect: of a number outside its range, of any other, and of a level.
# One customer's burst also repeats a level, so that needs the most.
LEAST_IMPOSSIBLE_RUN = 5
LEAST_RUN = 24
LEAST_LEVEL_RUN = 128
# A run must also be this many times the longest so far. An attribute that has rested at 0 may do
# so for a weekend, or a holiday.
RUN_FACTOR = 4
ZEROS_FACTOR = 32

SHARE_RATE = 1 / 16  # at which the shares follow each value
FAULTY_SHARE = 0.7  # from which a share is suspect; a wave on a third of the rows stays under it
HEALTHY_SHARE = 0.25  # under which a fault has ended
RECOVERY_VALUES = 22  # healthy ones on end, that take a share from 1 to under that
USUAL_RATE = 1 / 2048
UNUSUAL_RATIO = 1.1  # by which a size must be under SMALL or over LARGE; no two units are closer
LEAST_WILD_RUN = 5
IMPLAUSIBLE = 16.0  # a run is that if its chance is under e to the minus this


@inner
def signal(counts: Floats, which: int) -> None:
    counts[SIGNALS] = int(counts[SIGNALS]) | which


@inner
def follow_value(counts: Floats, limits: Floats, value: float, is_number: bool) -> None:
    """Take an attribute's next value, and set the signals that it calls for."""
    if not counts[N_VALUES]:
        counts[FIRST] = value
    counts[N_VALUES] += 1
    if counts[N_VALUES] == counts[NEXT_LOOK]:
        signal(counts, DUE)
    _follow_run(counts, value)

    fault = counts[FAULT]
    if fault == HEALTHY:
        if counts[RUN] >= LEAST_IMPOSSIBLE_RUN and _is_long_run(counts, limits, is_number):
            signal(counts, LONG_RUN)
        if is_number and value:
            _follow_size(counts, limits, abs(value))
    elif fault == STUCK:
        _follow_fault(counts, value == counts[FAULT_LEVEL])
    elif fault != STUCK_BY_KEY and value:
        _follow_fault(counts, (abs(value) > counts[FAULT_LEVEL]) == (fault == GROWN))


@inner
def follow_repeat(counts: Floats, is_repeat: bool) -> None:
    """Take whether a number's next value equals the last that its key had."""
    if counts[FAULT] == STUCK_BY_KEY:
        _follow_fault(counts, is_repeat)
    elif counts[FAULT] == HEALTHY:
        counts[SHARE_REPEATED] += SHARE_RATE * (is_repeat - counts[SHARE_REPEATED])
        counts[N_COMPARED] += 1
        rate = max(USUAL_RATE, 1 / counts[N_COMPARED])
        counts[USUAL_REPEATED] += rate * (is_repeat - counts[USUAL_REPEATED])
        has_varied = counts[N_COMPARED] >= LEAST_CHANGES and counts[USUAL_REPEATED] < HEALTHY_SHARE
        if counts[SHARE_REPEATED] > FAULTY_SHARE + counts[USUAL_REPEATED] and has_varied:
            signal(counts, REPEATS)


@inner
def _follow_run(counts: Floats, value: float) -> None:
    if value == counts[LAST]:
        counts[RUN] += 1
        return
    if counts[FAULT] == HEALTHY:
        longest = LONGEST_RUN if counts[LAST] else LONGEST_ZEROS
        counts[longest] = max(counts[longest], counts[RUN])
    counts[LAST] = value
    counts[RUN] = 1
    counts[N_CHANGES] += 1


@inner
def _is_long_run(counts: Floats, limits: Floats, is_number: bool) -> bool:
    value = counts[LAST]
    least = LEAST_RUN if is_number else LEAST_LEVEL_RUN
    if is_number and (value < limits[LOW] or value > limits[HIGH]):
        least = LEAST_IMPOSSIBLE_RUN
    elif limits[LEAST_SIZE] == limits[MOST_SIZE]:  # a flag, which may stay up or down for long
        return False
    usual = RUN_FACTOR * counts[LONGEST_RUN]
    if value == 0:
        usual = max(usual, ZEROS_FACTOR * counts[LONGEST_ZEROS])
    return bool(counts[RUN] >= max(least, usual) and counts[N_CHANGES] >= LEAST_CHANGES)


@inner
def _follow_size(counts: Floats, limits: Floats, size: float) -> None:
    """Signal a jump when most sizes are unusual, or sooner when a few on end are wild."""
    is_small = size * UNUSUAL_RATIO < limits[SMALL]
    is_large = size > limits[LARGE] * UNUSUAL_RATIO
    counts[SHARE_SMALL] += SHARE_RATE * (is_small - counts[SHARE_SMALL])
    counts[SHARE_LARGE] += SHARE_RATE * (is_large - counts[SHARE_LARGE])
    is_wild = size < limits[TINY] or size > limits[HUGE]
    counts[WILD_RUN] = counts[WILD_RUN] + 1 if is_wild else 0

    is_wild_run = counts[WILD_RUN] >= max(LEAST_WILD_RUN, 2 * counts[LONGEST_WILD_RUN])
    are_most_unusual = max(counts[SHARE_SMALL], counts[SHARE_LARGE]) > FAULTY_SHARE
    if is_wild_run or (are_most_unusual and counts[N_VALUES] >= counts[NEXT_JUMP_LOOK]):
        signal(counts, JUMP)


@inner
def _follow_fault(counts: Floats, is_faulty: bool) -> None:
    counts[SHARE_FAULTY] += SHARE_RATE * (is_faulty - counts[SHARE_FAULTY])
    if counts[SHARE_FAULTY] < HEALTHY_SHARE:
        signal(counts, RECOVERED)


def is_outside(limits: Floats, value: float) -> bool:
    """Return whether a number lies outside the range of all but its rarest values."""
    return bool(value < limits[LOW] or value > limits[HIGH])


def no_limits(n_lines: int) -> Floats:
    return np.full((n_lines, N_LIMITS), np.nan)
