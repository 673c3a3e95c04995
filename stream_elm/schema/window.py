"""The replay window: the latest labelled rows, raw, and a reserve of each class's latest."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_elm.network.arrays import Floats, Ints, kernel
from stream_elm.schema.vocabulary import Rows

RESERVE = 64  # rows of each class
ALL_RESERVES = 1024  # rows, shared out when there are many classes


class Replay(NamedTuple):
    """Rows to rebuild from, oldest first. The first `reserved` are from before the window."""

    rows: Rows
    labels: Ints
    weights: Floats
    reserved: int


@dataclass
class Window:
    """Rows in arrival order. The arrays have spare room after the first `size` rows."""

    starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    tokens: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    values: Floats = field(default_factory=lambda: np.zeros(0))
    labels: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    numbers: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # place in the stream
    size: int = 0

    def __post_init__(self) -> None:
        self.arrays = (
            self.starts, self.tokens, self.values, self.labels, self.weights, self.numbers,
        )  # fmt: skip

    def make_room(self, rows: Rows) -> None:
        entries = self.starts[self.size] + rows.starts[-1] - rows.starts[0]
        self._resize((self.size + rows.size) * 3 // 2, int(entries) * 3 // 2)

    def latest(self, count: int) -> Replay:
        part = slice(self.size - count, self.size)
        rows = Rows(self.starts[part.start : part.stop + 1], self.tokens, self.values)
        return Replay(rows, self.labels[part], self.weights[part], 0)

    def entries(self, count: int) -> Ints:
        """A view of the tokens of the latest rows."""
        return self.tokens[self.starts[max(0, self.size - count)] : self.starts[self.size]]

    def replay(self, count: int) -> Replay:
        """The latest `count` rows, and the reserve, weighted so as not to bias a fit."""
        chosen = self._with_reserve(count)
        labels, weights = self.labels[chosen], self.weights[chosen]
        reserved = len(chosen) - count
        # A class's rows, spread over a longer span than the window's, share the window's weight.
        newest = self.numbers[self.size - 1]
        oldest = np.full(labels.max() + 1, newest - count + 1)
        np.minimum.at(oldest, labels[:reserved], self.numbers[chosen[:reserved]])
        weights[:reserved] *= count / (newest + 1 - oldest[labels[:reserved]])
        return Replay(self.latest(self.size).rows.take(chosen), labels, weights, reserved)

    def trim(self, count: int) -> None:
        """Forget all but the latest `count` rows and the reserve."""
        chosen = self._with_reserve(count)
        self.starts, self.tokens, self.values = self.latest(self.size).rows.take(chosen)
        self.labels, self.weights = self.labels[chosen], self.weights[chosen]
        self.numbers, self.size = self.numbers[chosen], len(chosen)
        self.__post_init__()

    def shrink(self) -> None:
        """Give up the spare room."""
        self._resize(self.size, int(self.starts[self.size]))

    def _with_reserve(self, count: int) -> Ints:
        labels = self.labels[: self.size]
        totals = np.bincount(labels)
        later = np.empty(self.size, np.int64)  # how many rows of its class came after each row
        later[np.argsort(labels.astype(np.int16), kind="stable")] = (
            np.repeat(np.cumsum(totals), totals) - 1 - np.arange(self.size)
        )
        kept = later < min(RESERVE, ALL_RESERVES // len(totals))
        kept[self.size - count :] = True
        return np.flatnonzero(kept)

    def _resize(self, rows: int, entries: int) -> None:
        self.starts = _resized(self.starts, rows + 1)
        self.tokens, self.values = _resized(self.tokens, entries), _resized(self.values, entries)
        self.labels, self.weights = _resized(self.labels, rows), _resized(self.weights, rows)
        self.numbers = _resized(self.numbers, rows)
        self.__post_init__()


def _resized(array: NDArray[Any], length: int) -> NDArray[Any]:
    resized = np.zeros(length, array.dtype)
    resized[: len(array)] = array[:length]
    return resized


@kernel
def append(
    new_starts: Ints, new_tokens: Ints, new_values: Floats,
    new_labels: Ints, new_weights: Floats, number: int,
    starts: Ints, tokens: Ints, values: Floats, labels: Ints, weights: Floats, numbers: Ints,
    size: int,
) -> None:  # fmt: skip
    """Copy the rows in, without their missing values. There must be room."""
    end = starts[size]
    for row in range(len(new_labels)):
        for entry in range(new_starts[row], new_starts[row + 1]):
            if np.isfinite(new_values[entry]):
                tokens[end], values[end] = new_tokens[entry], new_values[entry]
                end += 1
        starts[size + row + 1] = end
        labels[size + row], weights[size + row] = new_labels[row], new_weights[row]
        numbers[size + row] = number + row
