"""Chooses the observed rows that are scored, so that the cut follows the stream as it is now.

Labelled rows show the scores of `label_delay` rows ago. If all the scores have risen since, a cut
that went by those rows alone would let every row alert until the labels caught up.
"""

from collections.abc import Callable

import numpy as np

from stream_elm.rows.batch import Entries, joined

LEAST_DELAY = 512  # under this label delay, labelled rows are recent enough
GAP = 11  # one row in this many is scored; a prime is unlikely to follow a period in the stream

Derive = Callable[[Entries], Entries]  # adds the learning stages' entries to rows


def sampled(start: int, stop: int, n_observed: int, label_delay: int) -> range:
    """Return which rows from `start` up to `stop` to score. `n_observed` came before them."""
    if label_delay < LEAST_DELAY:
        return range(0)
    return range(start + -n_observed % GAP, stop, GAP)


def as_answered(rows: Entries, chosen: range, derive: Derive | None, history: Entries) -> Entries:
    """Return the chosen rows with their derived entries. `history` has all rows', or no rows."""
    if rows.size > 1:
        indexes = np.array(chosen)
        rows = rows.take(indexes)
        history = history.take(indexes) if history.size else history
    return joined(derive(rows) if derive else rows, history)
