"""Names for the types of arrays, and small helpers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

# `quick_tuple(Entries, (a, b, c))` is `Entries(a, b, c)` in half the time, since it skips the
# Python function that binds the arguments. It is for code that runs once for every row.
quick_tuple: Callable[[type[Any], tuple[Any, ...]], Any] = tuple.__new__


def no_ints() -> Ints:
    """Return an empty array of whole numbers."""
    return np.zeros(0, np.int64)


def with_column(array: Floats) -> Floats:
    """Return the array with a zero appended along its last axis, for a new class."""
    zeros = np.zeros((*array.shape[:-1], 1), array.dtype)
    return np.concatenate([array, zeros], axis=-1)
