"""Gives each class a code of bits, so that many classes can be learned as streams of two.

Two classes take one bit, up to nine have one each, and 256 cost no more than eight. The codes are
stored by implication, so they never change.
"""

import numpy as np

from stream_elm.kernels.compiler import inner

MOST_BITS = 8


def _rank_of_code(code: int) -> tuple[int, ...]:
    """Put no bit first, then single bits, then the codes that differ most from each other."""
    n_ones = code.bit_count()
    return min(n_ones, 2), n_ones % 2, abs(n_ones - MOST_BITS // 2), code


CLASS_CODES = np.array(sorted(range(2**MOST_BITS), key=_rank_of_code))


def bits_needed(n_classes: int) -> int:
    """Return how many bits the codes of this many classes use."""
    return 1 if n_classes <= 2 else min(n_classes - 1, MOST_BITS)


bits_needed_in_kernel = inner(bits_needed)


@inner
def class_bit(label: int, bit: int) -> int:
    """Return one bit of a class's code."""
    return int(CLASS_CODES[label] >> bit & 1)
