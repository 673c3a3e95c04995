"""Entries to codes: a fixed set of columns, scaled, with missing values filled in."""

from typing import Any, NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import direct, kernel
from stream_elm.schema.batch import (
    ATTRIBUTE,
    FORM,
    HABIT,
    LEVEL,
    PLACE,
    PROFILE,
    STREAM,
    VECTOR,
    WIDE,
    Entries,
)
from stream_elm.schema.encoders.vectors import SCATTER
from stream_elm.schema.index import index_of, key_of, keys_of, position_of

LARGEST = 1e150  # values are clipped to this, so that differences and squares stay finite
FARTHEST = 1e4  # scales from the centre; a code is then within ±10


class Encoder(NamedTuple):
    """A value's code is `arcsinh((value - centre) / scale)`, in float32. A logit is only scaled.

    The centre is the median, so the commonest value of a sparse column or of a level has the
    code 0, which the kernels skip.
    """

    slots: Ints  # one for each column
    levels: Floats  # the level that a column stands for, or 0
    centre: Floats
    scale: Floats
    usual: Floats  # the code of an absent value, when nothing else is known
    linked: Ints  # columns whose missing values are inferred from each other
    precision: Floats  # the inverse covariance of the linked columns' codes
    fold: int  # the most columns of one vector, or 0 for no limit
    lookup: Ints
    totals: Ints  # pairs: one attribute's part of a wide logit, and the column of the whole logit

    @classmethod
    def of(cls, slots: Ints, levels: Floats, *scaling: Any, fold: int = 0) -> "Encoder":
        """`scaling` is the fields from `centre` to `precision`."""
        wide = np.flatnonzero(slots & FORM == WIDE).tolist()
        whole = {slots[at] & PLACE: at for at in wide if slots[at] & ATTRIBUTE == STREAM}
        pairs = [(at, whole.get(slots[at] & PLACE, at)) for at in wide]
        totals = np.array([pair for pair in pairs if pair[0] != pair[1]], np.int64).reshape(-1, 2)
        return cls._make((slots, levels, *scaling, fold, index_of(keys_of(slots, levels)), totals))

    @classmethod
    def blank(cls) -> "Encoder":
        none, no_ints = np.zeros(0), np.zeros(0, np.int64)
        return cls.of(no_ints, none, none, none, none.astype(np.float32), no_ints, np.zeros((0, 0)))

    def keys(self) -> Ints:
        return keys_of(self.slots, self.levels)

    def attributes(self) -> Ints:
        """Of each column."""
        return self.slots & ATTRIBUTE

    def partners(self) -> Ints:
        """For a habit's column, the number that it compares. For any other, its own attribute."""
        owners = self.attributes()
        numbers = {habit_place(slot): slot for slot in self.slots.tolist() if not slot & FORM}
        for at in np.flatnonzero(self.slots & FORM == HABIT).tolist():
            owners[at] = numbers.get(int(self.slots[at]) & PLACE, owners[at])
        return owners

    def beyond_numbers(self) -> Ints:
        """The attributes that have a column for something other than a plain number."""
        owners = self.attributes()
        return np.setdiff1d(owners, [STREAM, *owners[self.slots & FORM == 0]])

    def moved(self, columns: Ints, change: Floats) -> tuple[Ints, Floats]:
        """A change to some columns' codes, with the change to the wide logits that follows."""
        parts, totals = self.totals[np.isin(self.totals[:, 0], columns)].T
        wholes = np.unique(totals)
        follows = change[:, columns.searchsorted(parts)] @ (totals[:, None] == wholes)
        return np.concatenate([columns, wholes]), np.hstack([change, follows])

    def encode(self, entries: Entries) -> Floats:
        return _encode(self, entries)

    def count_unknown(self, entries: Entries) -> int:
        """How many of the entries have no column."""
        return _count_unknown(self.lookup, self.fold, entries)


def habit_place(attribute: Any) -> Any:
    """A habit's entry belongs to its key, and names its number by these bits of the id."""
    return attribute >> 20 & PLACE


@kernel
def encode(encoder: Encoder, entries: Entries) -> Floats:  # noqa: C901
    starts, slots, values = entries
    columns, _, centre, scale, usual, linked, precision, fold, lookup, totals = encoder
    codes = np.empty((len(starts) - 1, len(centre)), np.float32)
    raw, missing = np.empty(len(centre)), np.empty(len(linked), np.int64)
    for row in range(len(codes)):
        for column in range(len(centre)):
            raw[column] = np.nan
        for entry in range(starts[row], starts[row + 1]):
            slot, value = slots[entry], values[entry]
            column = position_of(lookup, key_of(slot, value, fold)) if np.isfinite(value) else -1
            if column >= 0:
                value = 1.0 if LEVEL <= slot & FORM < HABIT else min(max(value, -LARGEST), LARGEST)
                if fold and slot & FORM == VECTOR:
                    value *= 1 - ((slot & PLACE) * SCATTER >> 30 & 2)
                    value += 0.0 if np.isnan(raw[column]) else raw[column]
                raw[column] = value
        n_missing = 0
        for link in range(len(linked)):
            if np.isnan(raw[linked[link]]):
                missing[n_missing] = link
                n_missing += 1
        for column in range(len(centre)):
            value = raw[column] - centre[column]
            if np.isnan(value):
                codes[row, column] = usual[column]
                continue
            size = min(abs(value) / scale[column], FARTHEST)
            if size and columns[column] & FORM < PROFILE:
                size = np.log(np.float32(size + np.sqrt(size * size + 1)))
            codes[row, column] = np.copysign(size, value)
        for pair in range(len(totals)):
            codes[row, totals[pair, 1]] += codes[row, totals[pair, 0]]
        if 0 < n_missing < len(linked):
            _infer(codes[row], missing[:n_missing], usual, linked, precision)
    return codes


_encode = direct(encode)


@direct
@kernel
def _count_unknown(lookup: Ints, fold: int, entries: Entries) -> int:
    count = 0
    for entry in range(entries.starts[0], entries.starts[-1]):
        count += position_of(lookup, key_of(entries.slots[entry], entries.values[entry], fold)) < 0
    return count


@kernel
def _infer(codes: Floats, missing: Ints, usual: Floats, linked: Ints, precision: Floats) -> None:
    """Move the missing codes from their means to their Gaussian means given the present ones."""
    size = len(missing)
    system = np.zeros((size, size + 1))
    for i in range(size):
        for j in range(size):
            system[i, j] = precision[missing[i], missing[j]]
        for link in range(len(linked)):
            column = linked[link]
            system[i, size] -= precision[missing[i], link] * (codes[column] - usual[column])
    for i in range(size):  # the matrix is positive definite, so elimination needs no pivoting
        for j in range(i + 1, size):
            factor = system[i, j] / system[i, i]
            for k in range(j, size + 1):
                system[j, k] -= factor * system[i, k]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            system[i, size] -= system[i, j] * system[j, size]
        system[i, size] /= system[i, i]
        codes[linked[missing[i]]] += system[i, size]
