"""Pairs: whether a key has had this partner before, and how many new partners it has had lately."""

import numpy as np

from stream_elm.features.history.groups import (
    DAY,
    NEW_PARTNER_HALF_LIFE,
    NEW_PARTNERS,
    PAIR_AGE,
    PAIR_SHARE,
)
from stream_elm.features.history.storage import put_time, time_in
from stream_elm.features.history.timing import EventTime, decay, distance, is_late
from stream_elm.kernels.arrays import Floats
from stream_elm.kernels.compiler import inner

# Both limits keep the entries from growing with the stream's age.
OLDEST = 8 * DAY
LEAST_SHARE = 1e-3

# A pair's row has the time of its first event, and then this.
N_TOGETHER = 2
# A key's row of partners has a time, and then for each attribute of partners the count of the new
# ones, decayed to that time.
NEW_COUNTS = 2


@inner
def derive(
    pair: Floats, n_events: float, partners: Floats, place: int, when: EventTime, out: Floats
) -> None:
    """Write a pair group's entries. `n_events` is the key's, and `partners` is its row of those."""
    share = (pair[N_TOGETHER] + 0.5) / (max(n_events, pair[N_TOGETHER]) + 1)
    out[PAIR_SHARE] = np.log(max(share, LEAST_SHARE))
    # A second is added, so that only a new pair has the age 0.
    age = abs(when.time - time_in(pair)) + 1 if pair[N_TOGETHER] else 0.0
    out[PAIR_AGE] = np.log1p(min(age, OLDEST))
    left = decay(distance(time_in(partners), when), NEW_PARTNER_HALF_LIFE)
    out[NEW_PARTNERS] = np.log1p(partners[NEW_COUNTS + place] * left)


@inner
def update_pair(pair: Floats, when: EventTime) -> None:
    """Count an event in the row of its pair."""
    if not pair[N_TOGETHER] or when.time < time_in(pair):
        put_time(pair, when.time)
    pair[N_TOGETHER] += 1


@inner
def count_new_partner(partners: Floats, place: int, when: EventTime) -> None:
    """Count a new partner in a key's row of partners."""
    last = time_in(partners)
    left = decay(distance(last, when), NEW_PARTNER_HALF_LIFE)
    if last and is_late(last, when):
        partners[NEW_COUNTS + place] += left
        return
    for column in range(NEW_COUNTS, len(partners)):
        partners[column] *= left
    partners[NEW_COUNTS + place] += 1
    put_time(partners, when.time)
