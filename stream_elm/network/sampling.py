"""Which rows the blend and the densities are fitted on. Scoring a row costs as much as predicting
it, and a few numbers need no more than a sample of the common classes."""

import numpy as np
from scipy.special import expit

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import kernel

MOST_SHARE = 4  # rows that one scored row may stand for
ROWS_PER_SHARE = 1024  # the share grows by one for each of these learned
FEW_ROWS = 128  # of a class; until it has more, all are scored
RARE = 0.25  # of an even share of the rows; all rows of a rarer class are scored
GOLDEN = 0.6180339887498949  # its multiples spread evenly, and follow no period in the data
TAIL_SHARE, TAIL_COUNT = 0.03, 64  # with fewer rows of the class, no surprise can be trusted
SURPRISE, LEAST_CHANCE = 10.0, 0.02  # keeps about 4% of a stream in which 1% is positive


def has_tail(class_counts: Ints) -> bool:
    """Whether one class is so rare that only the rows that look like it tell anything."""
    return bool(TAIL_COUNT <= class_counts.min() < TAIL_SHARE * class_counts.sum())


@kernel
def usual_share(learned: int) -> int:
    return min(MOST_SHARE, 1 + learned // ROWS_PER_SHARE)


@kernel
def shares(labels: Ints, class_counts: Ints, learned: int) -> Floats:
    """For each of the latest rows, how many it stands for; 0 if it is to be skipped."""
    share = usual_share(learned)
    common = max(FEW_ROWS, RARE * learned / len(class_counts))
    out = np.ones(len(labels))
    for row in range(len(labels)):
        if class_counts[labels[row]] > common:
            number = learned - len(labels) + row
            out[row] = share if number * GOLDEN % 1 * share < 1 else 0
    return out


def lots(numbers: Ints) -> Floats:
    """For each row's number, a share that is the same in every run and even over any span."""
    return np.asarray(numbers * GOLDEN % 1)


def surprises(logits: Floats, labels: Ints) -> Floats:
    """The chance to keep a row of two classes. One that was foreseen teaches next to nothing."""
    return np.asarray(np.clip(SURPRISE * np.abs(labels - expit(logits)), LEAST_CHANCE, 1))
