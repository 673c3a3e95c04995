"""Dicts and columns to rows of tokens. An unusable value raises before any token is added."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_elm.network.arrays import Floats, Ints
from stream_elm.schema import values as scalars
from stream_elm.schema.vocabulary import Rows, Vocabulary

Row = Mapping[Any, Any]
# NumPy reads these just as `read` does, or raises.
PLAIN = frozenset({float, int, bool, str, type(None), np.float64, np.float32, np.int64, np.bool_})
NOT_NUMBERS = (ValueError, OverflowError)


def read(name: Hashable, value: Any, nominal: bool) -> float | str:
    meaning = scalars.read(name, value, nominal, timeless=True)
    return meaning if isinstance(meaning, float | str) else math.nan


class Column(NamedTuple):
    """A column that is not all numbers: its distinct values, and each row's place among them."""

    name: Hashable
    distinct: list[Any]
    places: Ints


class Reader(NamedTuple):
    """With `add` false, names that the vocabulary lacks are read as unknown, and not kept."""

    vocabulary: Vocabulary
    nominal: Collection[Hashable]
    add: bool

    def rows(self, rows: Sequence[Row]) -> Rows:
        values = list(chain.from_iterable(x.values() for x in rows))
        if self.nominal or not values or not PLAIN.issuperset(map(type, values)):
            return self._mixed(rows)
        try:
            numbers = np.array(values, np.float64)
        except NOT_NUMBERS:
            return self._mixed(rows)
        tokens = np.concatenate([self.vocabulary.layout(tuple(x), self.add) for x in rows])
        return Rows(_starts(rows), tokens, numbers)

    def table(self, names: list[Any], numbers: NDArray[Any], others: Sequence[Column]) -> Rows:
        """Named columns of numbers, and other columns.

        Python's work here is for each column and each distinct value, never for each row.
        """
        meanings = [
            [read(name, value, name in self.nominal) for value in distinct]
            for name, distinct, _ in others
        ]
        shape = len(numbers), len(names) + len(others)
        tokens, values = np.empty(shape, np.int32), np.empty(shape)
        tokens[:, : len(names)] = self.vocabulary.layout(tuple(names), self.add)
        values[:, : len(names)] = numbers
        for at, (name, distinct, places) in enumerate(others, len(names)):
            found = self._entries([name] * len(distinct), meanings[at - len(names)])
            tokens[:, at], values[:, at] = (entries[places] for entries in found)
        return Rows(np.arange(shape[0] + 1) * shape[1], tokens.ravel(), values.ravel())

    def _mixed(self, rows: Sequence[Row]) -> Rows:
        nominal, is_level = self.nominal, self.vocabulary.has
        meanings = [
            value
            if (type(value) is float and name not in nominal)
            or (type(value) is str and is_level((name, value)))
            else read(name, value, name in nominal)
            for x in rows
            for name, value in x.items()
        ]
        return Rows(_starts(rows), *self._entries(list(chain.from_iterable(rows)), meanings))

    def _entries(self, names: list[Hashable], meanings: list[float | str]) -> tuple[Ints, Floats]:
        token, add = self.vocabulary.token, self.add
        tokens = [
            token((name, meaning), add)
            if isinstance(meaning, str)
            else token((name, None), add and math.isfinite(meaning))
            for name, meaning in zip(names, meanings, strict=True)
        ]
        values = [1.0 if isinstance(meaning, str) else meaning for meaning in meanings]
        return np.array(tokens, np.int32), np.array(values, np.float64)


def _starts(rows: Sequence[Row]) -> Ints:
    return np.array([0, *map(len, rows)]).cumsum()
