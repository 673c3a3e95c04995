"""What all array code shares: type names, the kernel compiler, and the BLAS thread limit."""

import functools
import inspect
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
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
_Result = TypeVar("_Result")


def kernel(function: _Function) -> _Function:
    """Compile a loop on first use. Sums may be reordered for SIMD; NaN keeps its meaning."""
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable folder for the cache: compile in each process
        return cast(_Function, numba.njit(**options)(function))


def composite(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """A kernel that calls kernels of other files.

    Numba checks only a function's own file to see whether its cache is stale, so the sources of
    the callees go into the name under which it is cached.
    """
    used: list[Any] = [function.__globals__.get(name) for name in function.__code__.co_names]
    files = sorted({inspect.getfile(item.py_func) for item in used if hasattr(item, "py_func")})
    digest = zlib.crc32(b"".join(Path(file).read_bytes() for file in files))
    function.__qualname__ += f"_{digest:08x}"
    return kernel(function)


@functools.cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_blas_lock = threading.RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """At these sizes more threads only fight, and their number would change the rounding.

    The limit is process-wide, hence the lock: overlapping limits would restore the wrong value.
    threadpoolctl's own context takes as long as a mini-batch's product, so it is not used.
    """
    with _blas_lock:
        before = [(library, library.get_num_threads()) for library in _blas_libraries()]
        before = [(library, threads) for library, threads in before if threads != 1]
        for library, _ in before:
            library.set_num_threads(1)
        try:
            yield
        finally:
            for library, threads in before:
                library.set_num_threads(threads)


def with_column(array: Floats) -> Floats:
    """Append zeros along the last axis, for a new class."""
    return np.concatenate([array, np.zeros((*array.shape[:-1], 1), array.dtype)], axis=-1)
