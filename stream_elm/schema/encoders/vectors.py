"""A list of numbers: an entry for each place."""

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.schema.batch import VECTOR
from stream_elm.schema.encoders import Encoded

MOST_PLACES = 1024  # a longer vector is projected onto this many
SCATTER = 2654435761  # 2³² over the golden ratio: the top bit of its multiples follows no period


def encode(numbers: Floats) -> Encoded:
    if len(numbers) > MOST_PLACES:
        places = np.arange(len(numbers))
        signed = np.where(np.isfinite(numbers), numbers, 0) * signs(places)
        numbers = np.asarray(np.bincount(places % MOST_PLACES, signed), np.float64)
    return range(VECTOR, VECTOR + len(numbers)), numbers.tolist()


def signs(places: Ints) -> Ints:
    """Places that share a column are added with these signs, which keeps distances on average."""
    return 1 - (places * SCATTER >> 30 & 2)
