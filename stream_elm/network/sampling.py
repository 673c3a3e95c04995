"""Which rows the blend and the densities are fitted on. Scoring a row costs as much as predicting
it, and a few numbers need no more than a sample of the common classes."""

import numpy as np

from stream_elm.network.arrays import Floats, Ints, kernel

MOST_SHARE = 4  # rows that one scored row may stand for
ROWS_PER_SHARE = 1024  # the share grows by one for each of these learned
FEW_ROWS = 128  # of a class; until it has more, all are scored
RARE = 0.25  # of an even share of the rows; all rows of a rarer class are scored
GOLDEN = 0.6180339887498949  # its multiples spread evenly, and follow no period in the data


@kernel
def shares(labels: Ints, class_counts: Ints, learned: int) -> Floats:
    """For each of the latest rows, how many it stands for; 0 if it is to be skipped."""
    share = min(MOST_SHARE, 1 + learned // ROWS_PER_SHARE)
    common = max(FEW_ROWS, RARE * learned / len(class_counts))
    out = np.ones(len(labels))
    for row in range(len(labels)):
        if class_counts[labels[row]] > common:
            number = learned - len(labels) + row
            out[row] = share if number * GOLDEN % 1 * share < 1 else 0
    return out
