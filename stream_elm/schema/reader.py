"""Dicts and columns to rows of tokens. An unusable value raises before any token is added."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_elm.network.arrays import Floats, Ints
from stream_elm.schema.values import read
from stream_elm.schema.vocabulary import Rows, Vocabulary

Row = Mapping[Any, Any]
# NumPy reads these just as `read` does, or raises.
PLAIN = frozenset({float, int, bool, str, type(None), np.float64, np.float32, np.int64, np.bool_})
NOT_NUMBERS = (ValueError, OverflowError)


class Column(NamedTuple):
    """A frame's column: numbers, or distinct values and each row's position among them."""

    name: Hashable
    cells: NDArray[Any]
    distinct: list[Any] | None = None


class Reader(NamedTuple):
    """With `add` false, names that the vocabulary lacks are read as unknown, and not kept."""

    vocabulary: Vocabulary
    nominal: Collection[Hashable]
    add: bool

    def row(self, x: Row) -> Rows:
        values = x.values()
        if not self.nominal and PLAIN.issuperset(map(type, values)):
            try:
                numbers = np.fromiter(values, np.float64, len(x))
            except NOT_NUMBERS:
                return self._mixed([x])
            return Rows(np.array((0, len(x))), self.vocabulary.layout(tuple(x), self.add), numbers)
        return self._mixed([x])

    def rows(self, rows: Sequence[Row]) -> Rows:
        if len(rows) == 1:
            return self.row(rows[0])
        values = list(chain.from_iterable(x.values() for x in rows))
        if self.nominal or not values or not PLAIN.issuperset(map(type, values)):
            return self._mixed(rows)
        try:
            numbers = np.array(values, np.float64)
        except NOT_NUMBERS:
            return self._mixed(rows)
        tokens = np.concatenate([self.vocabulary.layout(tuple(x), self.add) for x in rows])
        return Rows(_starts(rows), tokens, numbers)

    def columns(self, columns: Sequence[Column], n_rows: int) -> Rows:
        """Python's work here is for each column and each distinct value, never for each row."""
        meanings = [
            [read(name, value, name in self.nominal) for value in distinct or ()]
            for name, _, distinct in columns
        ]
        tokens = np.empty((n_rows, len(columns)), np.int32)
        values = np.empty((n_rows, len(columns)))
        for at, (name, cells, distinct) in enumerate(columns):
            if distinct is None:
                tokens[:, at], values[:, at] = self.vocabulary.token((name, None), self.add), cells
            else:
                its_tokens, its_values = self._entries([name] * len(distinct), meanings[at])
                tokens[:, at], values[:, at] = its_tokens[cells], its_values[cells]
        return Rows(np.arange(n_rows + 1) * len(columns), tokens.ravel(), values.ravel())

    def _mixed(self, rows: Sequence[Row]) -> Rows:
        nominal = self.nominal
        meanings = [
            value
            if type(value) is float and name not in nominal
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
