"""A result that is fixed by its inputs, and worked out when it is wanted or on another thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Generic, TypeVar, cast

T = TypeVar("T")


class Deferred(Generic[T]):
    """Work that is done at most once. Copies share it, so nobody may change its result."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work: Callable[[], T] | None = work
        self._result: T | None = None
        self._lock = threading.Lock()
        self._started = False

    @classmethod
    def finished(cls, result: T) -> "Deferred[T]":
        """Make one whose result is known."""
        deferred = cls(lambda: result)
        deferred.result()
        return deferred

    def __deepcopy__(self, _: object) -> "Deferred[T]":
        return self

    @property
    def done(self) -> bool:
        return self._work is None

    def start(self, executor: Executor) -> None:
        """Start the work there. If it fails, `result` runs it again, and raises its error."""
        if not (self._started or self.done):
            self._started = True
            executor.submit(self.result)

    def result(self) -> T:
        """Return the result, after doing the work or waiting for it."""
        with self._lock:
            if self._work is not None:
                self._result = self._work()
                self._work = None
        return cast(T, self._result)
