"""Weighs the evidence that a long run of one value is a fault, and no rest."""

import numpy as np

from stream_elm.guard import jumps, lines
from stream_elm.guard.lines import LAST, RUN
from stream_elm.guard.watch import StreamWatch
from stream_elm.kernels.arrays import Ints
from stream_elm.rows.forms import FORM, LEVEL, MOMENT

# A number may rest at 0, as a light does at night, until it has gone this long without: in values,
# and by the stream's own clock if it has one.
RESTLESS_VALUES = 4096
RESTLESS_SECONDS = 2 * 86_400.0
APPROACH_VALUES = 4  # before a run, that show whether the number came to it step by step


def is_at_rest(watch: StreamWatch, line: int) -> bool:
    """Return whether the run that has just become long may be what the attribute really reads."""
    if watch.form(line) == LEVEL:
        return _is_burst(watch, line)
    if watch.form(line) == MOMENT:  # a coarse clock stands still while the stream is busy
        return True
    if watch.counts[line, LAST] == 0 and may_rest_at_zero(watch, line):
        return True
    return _is_saturated(watch, line)


def is_surely_broken(watch: StreamWatch, line: int, run: Ints) -> bool:
    """Return whether a short run of an impossible value is evidence enough.

    It is not if the value has been common lately, or if many numbers have stopped together, as
    they may for a moment when their machine does.
    """
    last = watch.counts[:, LAST]
    is_outside = (last < watch.limits[:, lines.LOW]) | (last > watch.limits[:, lines.HIGH])
    n_stopped = int(np.count_nonzero(is_outside & (2 * watch.counts[:, RUN] > len(run))))
    return n_stopped <= jumps.MOST_TOGETHER and not jumps.may_be_chance(watch, line, run)


def may_rest_at_zero(watch: StreamWatch, line: int) -> bool:
    """Return whether a number has been watched too briefly to have shown its nights."""
    times = watch.counts[watch.features & FORM == MOMENT]
    is_brief = (
        len(times) and np.abs(times[:, LAST] - times[:, lines.FIRST]).max() < RESTLESS_SECONDS
    )
    return bool(is_brief or watch.counts[line, lines.N_VALUES] < RESTLESS_VALUES)


def stands_for_a_number(watch: StreamWatch, line: int) -> bool:
    """Return whether a new level, such as "ERROR", is all that a number now reads."""
    number = watch.line_of(watch.attribute(line))
    if number is None or watch.counts[line, RUN] < watch.counts[line, lines.N_VALUES]:
        return False
    has_varied = watch.counts[number, lines.N_CHANGES] >= lines.LEAST_CHANGES
    return bool(has_varied and np.isnan(watch.recent[watch.places(lines.LEAST_RUN), number]).all())


def _is_burst(watch: StreamWatch, line: int) -> bool:
    """Return whether another level began to repeat with this one, as in one customer's burst."""
    counts = watch.counts
    has_varied = counts[:, RUN] > lines.RUN_FACTOR * counts[:, lines.LONGEST_RUN]
    is_repeating = has_varied & (2 * counts[:, RUN] >= counts[line, RUN])
    is_repeating &= (watch.features & FORM == LEVEL) & (counts[:, lines.N_CHANGES] > 1)
    return bool(is_repeating.sum() > 1)


def _is_saturated(watch: StreamWatch, line: int) -> bool:
    """Return whether a number crept to the end of its range, as a gauge does when it overheats."""
    value = watch.counts[line, LAST]
    before = watch.recent[watch.places_with(line), line][: -int(watch.counts[line, RUN])]
    if len(before) < 2 * APPROACH_VALUES or before.min() < value < before.max():
        return False
    approach = np.abs(before[-APPROACH_VALUES:] - value).max()
    return bool(4 * approach <= np.ptp(before))
