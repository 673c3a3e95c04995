"""What all array code shares: type names, and the BLAS thread limit."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]


@functools.cache
def _thread_controls() -> list[tuple[Callable[[], int], Callable[[int], None]]]:
    """A getter and a setter for each BLAS library.

    threadpoolctl lets only one thread ever set OpenBLAS's limit, so that is set directly.
    """
    controls = []
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        setter = None
        if library.internal_api == "openblas" and library.threading_layer != "openmp":
            names = (f"{a}openblas_set_num_threads{b}" for a in ("", "scipy_") for b in ("", "64_"))
            setter = next(filter(None, (getattr(library.dynlib, n, None) for n in names)), None)
        controls.append((library.get_num_threads, setter or library.set_num_threads))
    return controls


class _OneBlasThread:
    """At these sizes more threads only fight, and their number would change the rounding.

    The limit is process-wide, so the last thread to leave is the one that lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._limited: list[tuple[Callable[[int], None], int]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            for get, limit in _thread_controls():
                if (threads := get()) != 1:
                    self._limited.append((limit, threads))
                    limit(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            while self._limited and not self._inside:
                limit, threads = self._limited.pop()
                limit(threads)


one_blas_thread = _OneBlasThread()


def with_column(array: Floats) -> Floats:
    """Append zeros along the last axis, for a new class."""
    return np.concatenate([array, np.zeros((*array.shape[:-1], 1), array.dtype)], axis=-1)
