"""What all array code shares: type names, the kernel compiler, and the BLAS thread limit."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a loop on first use. Sums may be reordered for SIMD; NaN keeps its meaning."""
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable folder for the cache: compile in each process
        return cast(_Function, numba.njit(**options)(function))


_blas = functools.cache(lambda: ThreadpoolController().select(user_api="blas"))
_blas_lock = threading.RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """At these sizes more threads only fight, and their number would change the rounding.

    The limit is process-wide, hence the lock: overlapping limits would restore the wrong value.
    """
    with _blas_lock, _blas().limit(limits=1):
        yield


def with_column(array: Floats) -> Floats:
    """Append zeros along the last axis, for a new class."""
    return np.concatenate([array, np.zeros((*array.shape[:-1], 1), array.dtype)], axis=-1)
