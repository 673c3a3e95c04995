"""Compiles inner loops with numba, and keeps them on disk between runs."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
import xxhash
from numba.core import caching

from stream_elm.network.borrowing import Borrowing

_numba: Any = numba  # its hints leave out the options used here
_FunctionCache: Any = caching.FunctionCache

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Sums may be reordered for SIMD, and NaN keeps its meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


@functools.cache
def _package_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return xxhash.xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files))


class _Cache(_FunctionCache):  # type: ignore[misc]  # numba is untyped
    """Numba's own looks only at a kernel's file, though callees and constants live in others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._cache_file._source_stamp, _package_digest(), _numba.config.BOUNDSCHECK
        self._cache_file._source_stamp = stamp

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next start's time
            super().save_overload(*arguments)


def kernel(function: _Function, nogil: bool = False) -> _Function:
    """Compile on first use. A kernel indexes arrays with no bounds check."""
    compiled: Any = numba.njit(pipeline_class=Borrowing, nogil=nogil, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled._cache = _Cache(function)
    return cast(_Function, compiled)


def long_kernel(function: _Function) -> _Function:
    """One that runs for long enough to hold up answers, and so lets other threads run."""
    return kernel(function, nogil=True)


def inner(function: _Function) -> _Function:
    """A part of kernels that makes no array, and so need not count references to those given."""
    return cast(_Function, _numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def direct(compiled: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Call a kernel with no look at its arguments' types, which can cost more than its work.

    Every call must give the types of the first, and contiguous arrays.
    """
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = cast(Any, compiled).compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(Callable[_Arguments, _Result], call)
