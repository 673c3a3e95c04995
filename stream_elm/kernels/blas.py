"""Holds BLAS, the library behind matrix products, to one thread while the learner calls it.

At the learner's sizes more threads only fight each other, and their number would change the
rounding, so that one stream would give different models on different machines.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_OPENBLAS_SETTERS = (
    "openblas_set_num_threads",
    "openblas_set_num_threads64_",
    "scipy_openblas_set_num_threads",
    "scipy_openblas_set_num_threads64_",
)


class _ThreadControl(NamedTuple):
    """Reads and sets one BLAS library's number of threads."""

    get: Callable[[], int]
    set: Callable[[int], None]


@functools.cache
def _thread_controls() -> list[_ThreadControl]:
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [_ThreadControl(library.get_num_threads, _setter(library)) for library in libraries]


def _setter(library: Any) -> Any:
    """Return the function that sets the library's number of threads.

    threadpoolctl lets only one thread ever set OpenBLAS's limit, so that is set directly.
    """
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        for name in _OPENBLAS_SETTERS:
            if hasattr(library.dynlib, name):
                return getattr(library.dynlib, name)
    return library.set_num_threads


class _OneBlasThread:
    """A context in which BLAS has one thread.

    The limit is process-wide, so the last thread to leave is the one that lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads_inside = 0
        self._to_restore: list[tuple[_ThreadControl, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._threads_inside += 1
            for control in _thread_controls():
                threads = control.get()
                if threads != 1:
                    self._to_restore.append((control, threads))
                    control.set(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads_inside -= 1
            while self._to_restore and not self._threads_inside:
                control, threads = self._to_restore.pop()
                control.set(threads)


one_blas_thread = _OneBlasThread()
