"""Dicts and frames to a `Batch`."""

import datetime
import functools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from stream_elm.network.arrays import Ints
from stream_elm.schema import frames, values
from stream_elm.schema.batch import (
    LEVEL,
    NO_ENTRIES,
    NUMBER,
    Batch,
    Entries,
    attribute_id,
    starts_of,
)
from stream_elm.schema.encoders import Encoded, sets, text, times, vectors

Row = Mapping[Any, Any]

MOST_DEPTH = 32  # of nested dicts, as on Kafka
# NumPy reads these just as `values.read` does, or raises.
_PLAIN = frozenset({float, int, bool, str, type(None), np.float64, np.float32, np.int64, np.bool_})
_NOT_NUMBERS = (ValueError, OverflowError, TypeError)
_FLOAT, _INT = np.dtype(np.float64), np.dtype(np.int64)
_new: Any = tuple.__new__  # skips the Python function in which a named tuple binds its arguments
_NOTHING: Encoded = (), ()


class _Layout(NamedTuple):
    """What follows from a row's keys. Streams repeat them, so it is worked out once."""

    keys: tuple[Hashable, ...]
    starts: Ints
    slots: Ints
    names: dict[int, Hashable]
    ordered: list[tuple[int, Hashable]]  # by id, so that no result depends on the order of keys


def _layout_of(keys: tuple[Hashable, ...]) -> _Layout:
    ids = list(map(attribute_id, keys))
    names = dict(zip(ids, keys, strict=True))
    return _Layout(keys, np.array((0, len(ids))), np.array(ids, _INT), names, sorted(names.items()))


_usual_layout = functools.lru_cache(64)(_layout_of)


class Reader:
    """`nominal` names keys that look like numbers, and `times` numbers that are times.

    `settled` names the attributes that a model of release 1.0 had learned, which keep their kind.
    """

    def __init__(
        self,
        nominal: frozenset[Hashable] = frozenset(),
        times: frozenset[Hashable] = frozenset(),
        settled: frozenset[Hashable] = frozenset(),
    ) -> None:
        self.nominal, self.times, self.settled = nominal, times, settled
        self._named = nominal | times
        self._last = _layout_of(())
        self._last_row: tuple[object, tuple[Any, ...], Batch] = None, (), Batch(NO_ENTRIES, {})

    def __reduce__(self) -> tuple[type["Reader"], tuple[frozenset[Hashable], ...]]:
        return Reader, (self.nominal, self.times, self.settled)

    def __deepcopy__(self, _: object) -> "Reader":
        return self

    def row(self, x: Row) -> Batch:
        """A row is often observed, answered and learned in turn, and then it is read only once."""
        try:
            keys, cells = tuple(x.keys()), tuple(x.values())
        except (AttributeError, TypeError):
            raise TypeError(
                f"a row is a dict from names to values, not a {type(x).__name__}; "
                "for a pandas Series, pass its .to_dict()"
            ) from None
        last_keys, last_cells, batch = self._last_row
        if all(map(is_, cells, last_cells)) and keys == last_keys:
            return batch
        if not _PLAIN.issuperset(map(type, cells)):
            return self._mixed((x,))  # it may hold a list, which can change in place
        try:
            numbers = None if self._named else np.fromiter(cells, _FLOAT, len(cells))
        except _NOT_NUMBERS:
            numbers = None
        if numbers is None:
            batch = self._mixed((x,))
        else:
            layout = self._layout(keys)
            entries = _new(Entries, (layout.starts, layout.slots, numbers))
            batch = _new(Batch, (entries, layout.names, False, False))
        self._last_row = keys, cells, batch
        return batch

    def rows(self, rows: Sequence[Row]) -> Batch:
        if len(rows) == 1:
            return self.row(rows[0])
        cells = [] if self._named else list(chain.from_iterable([x.values() for x in rows]))
        if not cells or not _PLAIN.issuperset(map(type, cells)):
            return self._mixed(rows)
        try:
            numbers = np.fromiter(cells, _FLOAT, len(cells))
        except _NOT_NUMBERS:
            return self._mixed(rows)
        keys = list(map(tuple, rows))
        if keys.count(keys[0]) == len(keys):
            return self._table(keys[0], numbers, len(rows))
        flat = list(chain.from_iterable(keys))
        ids = list(map(attribute_id, flat))
        entries = Entries(starts_of(list(map(len, keys))), np.array(ids, _INT), numbers)
        return Batch(entries, dict(zip(ids, flat, strict=True)))

    def frame(self, native: Any) -> Batch:
        """Python's work here is for each column and each distinct value, never for each row."""
        names, numbers, others = frames.split(native, self._named)
        size = len(numbers)
        batch = self._table(tuple(names), np.ascontiguousarray(numbers, _FLOAT).ravel(), size)
        if not others:
            return batch
        parts = [batch]
        for name, distinct, places, categorical in others:
            named = {name} if categorical and name not in self.settled else set()
            reader = Reader(self.nominal | named, self.times, self.settled)
            parts.append(reader._mixed([{name: value} for value in distinct]).take(places))
        whole = Batch.concat(parts)
        rows = whole.entries.rows() % max(size, 1)
        order = np.lexsort((whole.entries.slots, rows))
        starts = starts_of(np.bincount(rows, minlength=size))
        entries = Entries(starts, whole.entries.slots[order], whole.entries.values[order])
        return Batch(entries, whole.names, whole.keyed)

    def _layout(self, keys: tuple[Hashable, ...]) -> _Layout:
        layout = self._last
        if keys != layout.keys:
            self._last = layout = (_usual_layout if len(keys) <= 1024 else _layout_of)(keys)
        return layout

    def _table(self, keys: tuple[Hashable, ...], numbers: Any, size: int) -> Batch:
        layout = self._layout(keys)
        entries = Entries(np.arange(size + 1) * len(keys), np.tile(layout.slots, size), numbers)
        return Batch(entries, layout.names)

    def _mixed(self, rows: Sequence[Row]) -> Batch:
        """Each row's entries come in the order of their slots."""
        starts, named = [0], self._named
        slots: list[int] = []
        cells: list[float] = []
        layouts, keyed = {}, False
        for x in rows:
            x = flat(x)
            layout = self._layout(tuple(x))
            layouts[id(layout.names)] = layout.names
            for own, name in layout.ordered:
                value = x[name]
                if (kind := type(value)) is float and name not in named:
                    slots.append(own)
                    cells.append(value)
                elif kind is int and name in self.nominal and value.bit_length() < 64:
                    slots.append(own | LEVEL)
                    cells.append(values.hashed(str(value)))
                    keyed = True
                else:
                    forms, found = self._encode(name, value)
                    keyed = keyed or (len(forms) > 0 and forms[-1] >= LEVEL)
                    slots += map(own.__or__, forms)
                    cells += found
            starts.append(len(slots))
        names = layout.names if len(layouts) == 1 else _joined(layouts)
        entries = _new(Entries, (np.array(starts), np.array(slots, _INT), np.array(cells, _FLOAT)))
        return _new(Batch, (entries, names, keyed, False))  # type: ignore[no-any-return]

    def _encode(self, name: Hashable, value: Any) -> Encoded:
        kind, nominal = type(value), name in self.nominal
        if kind is str and len(value) <= values.LONGEST_LEVEL:
            return _short_text(value, nominal, name in self.times, name in self.settled)
        if isinstance(value, list | tuple | set | frozenset) or (kind is np.ndarray and value.ndim):
            return _collection(name, value, nominal)
        return _scalar(name, value, nominal, name in self.times, name in self.settled)


def _joined(layouts: Mapping[int, Mapping[int, Hashable]]) -> dict[int, Hashable]:
    return {own: name for names in layouts.values() for own, name in names.items()}


def flat(x: Row) -> Row:
    """With the values of nested dicts under dotted names."""
    return dict(_flattened(x, "", 0)) if dict in map(type, x.values()) else x


def _flattened(x: Row, prefix: str, depth: int) -> Iterator[tuple[Hashable, Any]]:
    if depth > MOST_DEPTH:
        raise ValueError(f"attribute {prefix[:40]!r} is nested more than {MOST_DEPTH} levels deep")
    for key, value in x.items():
        if type(value) is dict:
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}" if prefix else key, value


def _scalar(name: Hashable, value: Any, nominal: bool, is_time: bool, settled: bool) -> Encoded:
    meaning = values.read(name, value, nominal and not is_time, settled)
    if is_time and isinstance(meaning, float):
        meaning = times.since_epoch(meaning)
    if isinstance(meaning, datetime.datetime):
        return times.encode(meaning)
    if isinstance(meaning, str):
        long = len(meaning) == values.LONGEST_LEVEL and isinstance(value, str)
        return text.encode(value if long else meaning)
    return ((NUMBER,), (meaning,)) if math.isfinite(meaning) else _NOTHING


_short_text = functools.lru_cache(4096)(functools.partial(_scalar, None))


def _collection(name: Hashable, items: Any, nominal: bool) -> Encoded:
    if isinstance(items, np.ndarray):
        if items.ndim == 1 and items.dtype.kind in "biuf" and not nominal:
            return vectors.encode(items.astype(_FLOAT))
        items = items.tolist()
    if nominal or isinstance(items, set | frozenset) or any(isinstance(i, str) for i in items):
        return sets.encode(name, items)
    numbers = [item if type(item) is float else values.read(name, item) for item in items]
    return vectors.encode(np.array([n if isinstance(n, float) else math.nan for n in numbers]))
