"""The layout of the tables, which the profiles and the wide model share. It is stored."""

from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import inner
from stream_elm.tables.table import Arrays

KEY_SLOTS, TOKEN_SLOTS = 1_310_720, 524_288

# A key's row: label counts and sums at three half-lives, its habits, and its wide weight.
N_HABITS = 4
COUNTS, SUMS, HABITS = 0, 3, 6
KEY_WIDTH = HABITS + N_HABITS + 2
# Every row ends with a wide weight and its squared gradients. A token's row has nothing else.
WEIGHT, SQUARES = -2, -1
TOKEN_WIDTH = 2
# A channel's line in `State.stream`: counts and sums over the long and the short run, and a bias.
STREAM_COUNTS, STREAM_SUMS, STREAM_WIDTH = 0, 2, 6
CLOCK, N_CLASSES = 0, 1

# Each class has a code of bits, and each bit is learned as a stream of two classes, in its own
# channel. So two classes take one channel, up to nine have one each, and 256 cost no more than 8.
MOST_CHANNELS = 8
CODES = np.array(
    sorted(
        range(256),
        key=lambda code: (
            min(code.bit_count(), 2),
            code.bit_count() % 2,
            abs(code.bit_count() - 4),
            code,
        ),
    )
)


class State(NamedTuple):
    keys: Arrays
    tokens: Arrays
    stream: Floats  # channels × STREAM_WIDTH
    habits: Ints  # the attributes whose numbers each key keeps a mean of; 0 for a free place
    counters: Ints


@inner
def channels(n_classes: int) -> int:
    return min(max(n_classes - 1, 1), MOST_CHANNELS)


@inner
def bit(label: int, channel: int) -> int:
    return int(CODES[label] >> channel & 1)
