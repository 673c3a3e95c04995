"""Finds entries by what they are: a hash index for kernels, and a count of the distinct ones."""

from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import direct, inner, kernel
from stream_elm.schema.batch import FORM, HABIT, LEVEL, PLACE, VECTOR, Entries

_GOLDEN = -0x61C8864680B583EB  # 2⁶⁴ over the golden ratio, as a signed number


@inner
def scatter(key: int) -> int:
    """31 well-mixed bits."""
    return ((key ^ (key >> 29)) * _GOLDEN >> 33) & 0x7FFFFFFF


@inner
def key_of(slot: int, value: float, fold: int) -> int:
    """Equal for entries that feed one column. Vectors share `fold` columns, unless that is 0."""
    form = slot & FORM
    if LEVEL <= form < HABIT:
        return slot + int(value) * _GOLDEN
    if fold and form == VECTOR:
        return (slot & ~PLACE) + (slot & PLACE) % fold
    return slot


def keys_of(slots: Ints, levels: Floats) -> Ints:
    """`key_of` for columns, whose level is 0 if they hold a quantity."""
    return np.asarray(slots + levels.astype(np.int64) * _GOLDEN)


def index_of(keys: Ints) -> Ints:
    """Pairs of a key and one more than its position, by open addressing."""
    index = np.zeros((4 << len(keys).bit_length(), 2), np.int64)
    _fill(index, np.ascontiguousarray(keys))
    return index


@direct
@kernel
def _fill(index: Ints, keys: Ints) -> None:
    for position in range(len(keys)):
        at = scatter(keys[position]) & (len(index) - 1)
        while index[at, 1]:
            at = (at + 1) & (len(index) - 1)
        index[at, 0], index[at, 1] = keys[position], position + 1


@inner
def position_of(index: Ints, key: int) -> int:
    """-1 if it is not there."""
    at = scatter(key) & (len(index) - 1)
    while index[at, 1] and index[at, 0] != key:
        at = (at + 1) & (len(index) - 1)
    return int(index[at, 1] - 1)


class Tally(NamedTuple):
    """The distinct numbers and levels of some rows, in order of first appearance."""

    slots: Ints
    levels: Floats  # 0 for a quantity
    counts: Ints
    of_entry: Ints  # each entry's position among them; -1 if it is missing

    @classmethod
    def of(cls, entries: Entries, fold: int = 0) -> "Tally":
        _, slots, values = entries.tight()
        index = np.zeros(2 << len(slots).bit_length(), np.int32)
        found, of_entry = np.empty((len(slots), 3), np.int64), np.empty(len(slots), np.int32)
        keys, firsts, counts = found[: _tally(slots, values, fold, index, found, of_entry)].T
        forms = slots[firsts] & FORM
        hashed = (forms >= LEVEL) & (forms < HABIT)
        levels = np.where(hashed, values[firsts], 0)
        return cls(np.where(hashed, slots[firsts], keys), levels, counts.copy(), of_entry)


@direct
@kernel
def _tally(slots: Ints, values: Floats, fold: int, index: Ints, found: Ints, of_entry: Ints) -> int:
    size = 0
    for entry in range(len(slots)):
        of_entry[entry] = -1
        if np.isfinite(values[entry]):
            key = key_of(slots[entry], values[entry], fold)
            at = scatter(key) & (len(index) - 1)
            while index[at] and found[index[at] - 1, 0] != key:
                at = (at + 1) & (len(index) - 1)
            if not index[at]:
                found[size, 0], found[size, 1], found[size, 2] = key, entry, 0
                index[at] = size = size + 1
            of_entry[entry] = index[at] - 1
            found[index[at] - 1, 2] += 1
    return size
