"""Pace: how long ago a key's last event was, and how many it has had lately."""

import numpy as np

from stream_elm.features.history.groups import DAY, FIRST_COUNT, GAP, PACE_HALF_LIVES
from stream_elm.features.history.storage import put_time, time_in
from stream_elm.features.history.timing import EventTime, decay, distance, is_late
from stream_elm.kernels.arrays import Floats
from stream_elm.kernels.compiler import inner

LONGEST_GAP = 30 * DAY  # a longer one counts as this, and so does a key's first event

# A key's row has the time of its last event, and then these.
COUNTS = 2  # of its events, decayed to that time at each half-life
N_EVENTS = COUNTS + len(PACE_HALF_LIVES)  # with no decay


@inner
def derive(row: Floats, when: EventTime, out: Floats) -> None:
    """Write a pace group's entries, from the key's row."""
    gap = distance(time_in(row), when) if row[N_EVENTS] else np.inf
    out[GAP] = np.log1p(min(gap, LONGEST_GAP))
    for place in range(len(PACE_HALF_LIVES)):
        count = row[COUNTS + place] * decay(gap, PACE_HALF_LIVES[place])
        out[FIRST_COUNT + place] = np.log1p(count)


@inner
def update(row: Floats, when: EventTime) -> None:
    """Count an event in its key's row."""
    last = time_in(row) if row[N_EVENTS] else when.time
    gap = distance(last, when)
    late = is_late(last, when)
    for place in range(len(PACE_HALF_LIVES)):
        left = decay(gap, PACE_HALF_LIVES[place])
        if late:  # it is this event that has decayed since
            row[COUNTS + place] += left
        else:
            row[COUNTS + place] = row[COUNTS + place] * left + 1
    if not late:
        put_time(row, when.time)
    row[N_EVENTS] += 1
