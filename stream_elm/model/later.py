"""A result that is fixed by its inputs, and worked out when it is wanted or on another thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class Later(Generic[T]):
    """Copies share it, so nobody may change its result."""

    def __init__(self, work: Callable[[], T] | None, result: T | None = None) -> None:
        self._work, self._result = work, result
        self._lock, self._started = threading.Lock(), False

    def __deepcopy__(self, _: object) -> "Later[T]":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Later, (None, self.result())

    @property
    def done(self) -> bool:
        return self._work is None

    def start(self, executor: Executor) -> None:
        """Work that fails there is run again by `result`, which raises its error."""
        if not (self._started or self.done):
            self._started = True
            executor.submit(self.result)

    def result(self) -> T:
        with self._lock:
            if self._work is not None:
                self._result, self._work = self._work(), None
        return cast(T, self._result)
