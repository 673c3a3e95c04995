"""Labelled rows, and a log of them that is only ever appended to, so that a copy costs nothing."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import direct, kernel
from stream_elm.schema.batch import NO_ENTRIES, Entries


class Lessons(NamedTuple):
    entries: Entries
    labels: Ints
    weights: Floats
    numbers: Ints  # each row's place in the stream

    @classmethod
    def none(cls) -> "Lessons":
        return cls(NO_ENTRIES, np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))

    @property
    def size(self) -> int:
        return len(self.labels)

    def part(self, start: int, stop: int) -> "Lessons":
        rows = slice(start, stop)
        entries = self.entries.part(start, stop)
        return Lessons(entries, self.labels[rows], self.weights[rows], self.numbers[rows])

    def take(self, rows: Ints) -> "Lessons":
        entries = self.entries.take(rows)
        return Lessons(entries, self.labels[rows], self.weights[rows], self.numbers[rows])


class Log:
    """`store` has spare room after its first `size` rows."""

    def __init__(self, lessons: Lessons | None = None) -> None:
        lessons = lessons or Lessons.none()
        self.store, self.size = lessons._replace(entries=lessons.entries.tight()), lessons.size

    def __reduce__(self) -> tuple[type["Log"], tuple[Lessons]]:
        return Log, (Log(self.all()).store,)

    def __deepcopy__(self, _: object) -> "Log":
        return Log(self.all())  # with no spare room, so it never writes to these arrays

    def all(self) -> Lessons:
        return self.store.part(0, self.size)

    def latest(self, count: int) -> Lessons:
        return self.store.part(max(0, self.size - count), self.size)

    def n_entries(self) -> int:
        return int(self.store.entries.starts[self.size])

    def append(self, lessons: Lessons) -> None:
        while not _append(self.store, self.size, lessons):
            self.make_room(lessons.entries)
        self.size += len(lessons.labels)

    def make_room(self, rows: Entries) -> None:
        size = (self.size + rows.size) * 3 // 2
        length = int(self.n_entries() + rows.starts[-1] - rows.starts[0]) * 3 // 2
        (starts, slots, values), labels, weights, numbers = self.store
        entries = Entries(
            _resized(starts, size + 1), _resized(slots, length), _resized(values, length)
        )
        self.store = Lessons(
            entries, _resized(labels, size), _resized(weights, size), _resized(numbers, size)
        )


def _resized(array: NDArray[Any], length: int) -> NDArray[Any]:
    resized = np.empty(length, array.dtype)
    resized[: len(array)] = array[:length]
    return resized


@kernel
def fits(store: Lessons, size: int, starts: Ints) -> bool:
    entries = store.entries.starts[size] + starts[-1] - starts[0]
    return bool(size + len(starts) - 1 <= len(store.labels) and entries <= len(store.entries.slots))


@direct
@kernel
def _append(store: Lessons, size: int, new: Lessons) -> bool:
    (starts, slots, values), labels, weights, numbers = store
    if not fits(store, size, new.entries.starts):
        return False
    end = starts[size]
    for row in range(len(new.labels)):
        for entry in range(new.entries.starts[row], new.entries.starts[row + 1]):
            slots[end], values[end] = new.entries.slots[entry], new.entries.values[entry]
            end += 1
        starts[size + row + 1], labels[size + row] = end, new.labels[row]
        weights[size + row], numbers[size + row] = new.weights[row], new.numbers[row]
    return True
