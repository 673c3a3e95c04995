"""Rows read once, as arrays. Names and levels are stable hashes, so no model is needed to read.

A row is a run of entries, and an entry is a slot and a value. A slot's 64 bits hold the id of its
attribute, the entry's form, and its place among the attribute's entries of that form.
"""

import functools
import struct
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash

from stream_elm.network.arrays import Floats, Ints, Mask
from stream_elm.schema import values as scalars

PLACE, FORM = 0xFFFF, 0xF0000
ATTRIBUTE = ~(FORM | PLACE)
STREAM = 0  # stands as the attribute of entries that describe the stream as a whole

# The forms. Their numbers are stored.
NUMBER, VECTOR, CLOCK = 0x00000, 0x10000, 0x20000  # the value is a quantity
LEVEL, MEMBER, WORD, MOMENT = 0x40000, 0x50000, 0x60000, 0x70000  # the value is a hash
HABIT, PROFILE, WIDE = 0x80000, 0xA0000, 0xB0000  # derived from the tables

_FORMAT = 2
_HEADER = struct.Struct("<HBBIII")  # format, keyed, derived, bytes of names, rows, entries
_CHECKSUM = 8


@functools.lru_cache(1 << 15)
def attribute_id(name: Hashable) -> int:
    """The same in every process, and for names that Python holds equal."""
    return max(1, xxhash.xxh3_64_intdigest(spell(name).encode()) >> 21) << 20


def spell(name: Hashable) -> str:
    """Text that tells names of any type apart, the same in every process."""
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, tuple):
        return repr(tuple(map(spell, name)))
    if isinstance(name, frozenset):
        return repr(sorted(map(spell, name)))
    whole = isinstance(name, int) or (isinstance(name, float) and name.is_integer())
    return repr(int(name) if whole else name)  # type: ignore[call-overload]


class Entries(NamedTuple):
    """Row `r` is the entries from `starts[r]` up to `starts[r + 1]`. One that is not finite is
    missing."""

    starts: Ints
    slots: Ints
    values: Floats

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def part(self, start: int, stop: int) -> "Entries":
        return Entries(self.starts[start : stop + 1], self.slots, self.values)

    def tight(self) -> "Entries":
        """Views of no more than the rows' own entries."""
        first, last = self.starts[0], self.starts[-1]
        return Entries(self.starts - first, self.slots[first:last], self.values[first:last])

    def take(self, rows: Ints) -> "Entries":
        firsts = self.starts[:-1][rows]
        lengths = self.starts[1:][rows] - firsts
        starts = starts_of(lengths)
        chosen = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
        return Entries(starts, self.slots[chosen], self.values[chosen])

    def rows(self) -> Ints:
        """The row of each entry of `tight`."""
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    def holding(self, name: Hashable, wanted: Iterable[Any]) -> Mask:
        """The rows in which an attribute has one of these values, as a number or as a level."""
        _, slots, values = self.tight()
        own, wanted = attribute_id(name), list(wanted)
        numbers = [v for value in wanted if isinstance(v := scalars.read(name, value), float)]
        found = (slots == own) & np.isin(values, numbers)
        found |= np.isin(slots, (own | LEVEL, own | MEMBER)) & np.isin(values, levels(name, wanted))
        return np.bincount(self.rows()[found], minlength=self.size) > 0


def levels(name: Hashable, values: Iterable[Any]) -> list[float]:
    """The hashes under which these values may be kept as levels."""
    meanings = (scalars.read(name, value, nominal=True) for value in values)
    return [scalars.hashed(meaning) for meaning in meanings if isinstance(meaning, str)]


def starts_of(lengths: Ints | Sequence[int]) -> Ints:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


class Column(NamedTuple):
    """One attribute's values, in the rows that have it. A level's value is its hash."""

    rows: Ints
    values: Floats
    is_level: Mask


class Batch(NamedTuple):
    """Immutable. `names` may hold more attributes than the rows do."""

    entries: Entries
    names: Mapping[int, Hashable]
    keyed: bool = False  # whether it may hold more than numbers, and so concerns the tables
    derived: bool = False  # whether it has the columns with which it was answered

    @property
    def size(self) -> int:
        return len(self.entries.starts) - 1

    @property
    def starts(self) -> Ints:
        return self.entries.starts

    def part(self, start: int, stop: int) -> "Batch":
        return Batch(self.entries.part(start, stop), self.names, self.keyed, self.derived)

    def take(self, rows: Ints | Sequence[int]) -> "Batch":
        return self._replace(entries=self.entries.take(np.asarray(rows, np.int64)))

    def neutral(self) -> "Batch":
        """As if answered when the tables knew nothing."""
        return self._replace(derived=True)

    def holding(self, name: Hashable, values: Collection[Any]) -> Mask:
        return self.entries.holding(name, values)

    @staticmethod
    def concat(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        if len({batch.derived for batch in batches if batch.keyed}) > 1:
            raise ValueError("rows that have been answered cannot be joined to rows that have not")
        parts = [batch.entries.tight() for batch in batches] or [NO_ENTRIES]
        names: dict[int, Hashable] = {}
        for each in {id(batch.names): batch.names for batch in batches}.values():
            names.update(each)
        entries = Entries(
            starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
            np.concatenate([part.slots for part in parts]),
            np.concatenate([part.values for part in parts]),
        )
        derived = all(batch.derived for batch in batches if batch.keyed)
        return Batch(entries, names, any(batch.keyed for batch in batches), derived)

    def columns(self) -> dict[Hashable, Column]:
        """The attributes that hold a number or a level."""
        starts, slots, values = self.entries.tight()
        width = int(starts[1]) if self.size else 0
        even = not self.keyed and width and (np.diff(starts) == width).all()
        if even and (slots.reshape(-1, width) == slots[:width]).all():  # a table: no need to sort
            table = values.reshape(-1, width).T
            found = (
                (slot, np.flatnonzero(present), column[present])
                for slot, column, present in zip(slots[:width].tolist(), table, np.isfinite(table))  # noqa: B905
                if not slot & FORM
            )
            return {
                self.names[slot]: Column(rows, column, np.zeros(len(rows), bool))
                for slot, rows, column in found
                if len(rows)
            }
        chosen = np.flatnonzero((slots & (FORM & ~LEVEL) == 0) & np.isfinite(values))
        chosen = chosen[np.argsort(slots[chosen] & ATTRIBUTE, kind="stable")]
        slots, values, rows = slots[chosen], values[chosen], self.entries.rows()[chosen]
        owners, is_level = slots & ATTRIBUTE, slots & FORM == LEVEL
        edges = [*np.flatnonzero(np.diff(owners, prepend=-1)).tolist(), len(slots)]
        return {
            self.names[int(owners[a])]: Column(rows[a:b], values[a:b], is_level[a:b])
            for a, b in zip(edges, edges[1:], strict=False)  # noqa: RUF007
        }

    def to_bytes(self) -> bytes:
        """A header, the names, the three arrays and a checksum. The names must be text."""
        starts, slots, values = self.entries.tight()
        used = self.names.keys() if len(self.names) <= 64 else np.unique(slots & ATTRIBUTE).tolist()
        names = msgspec.msgpack.encode([self.names[each] for each in used if each != STREAM])
        header = _HEADER.pack(_FORMAT, self.keyed, self.derived, len(names), self.size, len(slots))
        arrays = (
            starts.astype("<u4"),
            slots.astype("<i8", copy=False),
            values.astype("<f8", copy=False),
        )
        body = b"".join([header, names, *(array.data for array in arrays)])
        return body + xxhash.xxh3_64_digest(body)

    @staticmethod
    def from_bytes(data: bytes) -> "Batch":
        body = memoryview(data)[:-_CHECKSUM]
        if len(body) < _HEADER.size or xxhash.xxh3_64_digest(body) != data[-_CHECKSUM:]:
            raise ValueError("the rows' checksum is wrong")
        version, keyed, derived, length, size, count = _HEADER.unpack_from(body)
        if version != _FORMAT:
            raise ValueError(f"the rows have format {version}, which this release cannot read")
        at = _HEADER.size + length
        starts = np.frombuffer(body, "<u4", size + 1, at).astype(np.int64)
        slots = np.frombuffer(body, "<i8", count, at := at + 4 * (size + 1)).astype(np.int64)
        values = np.frombuffer(body, "<f8", count, at + 8 * count).astype(np.float64)
        if starts[-1] != count or (starts[1:] < starts[:-1]).any():
            raise ValueError("the rows' arrays do not fit each other")
        names = _names(bytes(body[_HEADER.size : _HEADER.size + length]))
        return Batch(Entries(starts, slots, values), names, bool(keyed), bool(derived))


@functools.lru_cache(8)
def _names(packed: bytes) -> Mapping[int, Hashable]:
    try:
        return {attribute_id(name): name for name in msgspec.msgpack.decode(packed, type=list[str])}
    except msgspec.DecodeError as error:
        raise ValueError(f"the rows' names are damaged: {error}") from None


NO_ENTRIES = Entries(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0))
