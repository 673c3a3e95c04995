"""Dates each event, and decays counts over time, so that a bad date does little harm.

The stream's present is the median of its latest events' times, which no single date can move.
"""

from typing import NamedTuple

import numpy as np

from stream_elm.features.history.groups import DAY
from stream_elm.kernels.arrays import Floats
from stream_elm.kernels.compiler import inner

SECONDS_PER_ROW = 10.0  # where time is counted in rows
# A date this far from the present is a mistake, unless the next few events confirm it.
IMPLAUSIBLE_JUMP = 366 * DAY
# A key's last event that is this far ahead of the present had a wrong date.
IMPLAUSIBLE_LEAD = DAY
STEP_RATE = 1 / 256  # at which the usual step between events follows the latest

# The places in the array that holds the present.
N_RECENT = 5  # first come the times of the latest events
PRESENT = N_RECENT  # their median
LAST = N_RECENT + 1  # the time that the last event was given
STEP = N_RECENT + 2  # the usual step of the present, at each event
N_DATED = N_RECENT + 3
TIMING_SIZE = N_RECENT + 4


class EventTime(NamedTuple):
    time: float  # in seconds
    present: float  # the stream's


def new_timing() -> Floats:
    timing = np.zeros(TIMING_SIZE)
    timing[STEP] = SECONDS_PER_ROW
    return timing


def rewound(timing: Floats, n_events: int) -> Floats:
    """Return a timing that gives the latest events about the times that they had."""
    earlier = new_timing()
    earlier[STEP] = timing[STEP]
    earlier[LAST] = timing[LAST] - n_events * timing[STEP]
    return earlier


@inner
def date(timing: Floats, given: float) -> EventTime:
    """Return the next event's time. Without a plausible one, it is a usual step after the last."""
    if not (np.isnan(given) or timing[N_DATED]):
        return EventTime(given, given)
    if abs(given - timing[PRESENT]) < IMPLAUSIBLE_JUMP:
        return EventTime(given, timing[PRESENT])
    return EventTime(timing[LAST] + timing[STEP], timing[LAST])


@inner
def advance(timing: Floats, given: float) -> EventTime:
    """Move the present on by an event, and return that event's time."""
    when = date(timing, given)
    if np.isnan(given):
        timing[LAST] = when.time
        timing[PRESENT] = when.time
        return when

    n_dated = int(timing[N_DATED])
    timing[N_DATED] += 1
    for place in range(N_RECENT):
        if not n_dated or place == n_dated % N_RECENT:
            timing[place] = given
    present = _median(timing[:N_RECENT])
    step = present - timing[PRESENT]
    if n_dated >= N_RECENT and 0 <= step < IMPLAUSIBLE_JUMP:
        timing[STEP] += max(STEP_RATE, 1 / (n_dated - N_RECENT + 1)) * (step - timing[STEP])
    timing[PRESENT] = present
    timing[LAST] = present
    return when


@inner
def _median(times: Floats) -> float:
    for time in times:
        n_below = 0
        n_above = 0
        for other in times:
            n_below += other < time
            n_above += other > time
        if 2 * max(n_below, n_above) < len(times):
            return float(time)
    return np.nan


@inner
def distance(last: float, when: EventTime) -> float:
    """Return how far an event is in time from its key's last, whichever came first."""
    if when.time < last and last > when.present + IMPLAUSIBLE_LEAD:
        return abs(when.time - when.present)
    return abs(when.time - last)


@inner
def is_late(last: float, when: EventTime) -> bool:
    """Return whether an event is older than its key's last, whose date is to be trusted."""
    return when.time < last <= when.present + IMPLAUSIBLE_LEAD


@inner
def decay(seconds: float, half_life: float) -> float:
    """Return the share of a count that is left after this time."""
    halvings = seconds / half_life
    return float(np.exp2(-halvings)) if halvings < 60 else 0.0
