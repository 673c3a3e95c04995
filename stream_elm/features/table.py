"""A bounded table from keys to rows of numbers, whose copies share its arrays.

A key lives in one of the slots of its bucket, and a new key takes the place of the stalest. A row
that a copy may read is never written again: its new version is appended, and links to the old. So
a copy costs nothing, and follows those links back to the rows that it was made with.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_elm.kernels.arrays import Floats, Ints, quick_tuple
from stream_elm.kernels.compiler import inner
from stream_elm.rows.index import scatter

BUCKET_SLOTS = 8

# The columns of `TableArrays.tags`.
KEY = 0
STAMP = 1  # the clock when the row was last written
# The columns of `TableArrays.links`.
SLOT = 0
OLDER = 1  # the row that this one replaced in its slot

# Row 0 stands for no row, and holds zeros. In place of a key it has the number of rows in use.
ROWS_IN_USE = 0, KEY

# After a compaction there is room for this many new rows and versions, or for this share more.
SPARE_ROWS = 65_536
SPARE_SHARE = 0.2

_NO_LIMIT = 2**62


class TableShape(NamedTuple):
    n_slots: int  # the most keys that it holds; a multiple of `BUCKET_SLOTS`
    width: int  # the numbers in a row
    check: Callable[["TableRows"], None] | None = None  # of stored rows, with `fields.require`


class TableArrays(NamedTuple):
    """A table as kernels see it. Use `find` to read it, and `claim` to write it."""

    newest: Ints  # each slot's latest row
    tags: Ints  # rows × (KEY, STAMP)
    links: Ints  # rows × (SLOT, OLDER)
    data: Floats  # rows × width, in float32
    limit: int  # rows from here on were written by another copy, and are passed over
    shared: int  # rows before this may be read by a copy, and are never written again


class TableRows(NamedTuple):
    """Rows apart from any table, as they are stored. Each array has one item for each row."""

    slots: Ints
    keys: Ints
    stamps: Ints
    data: Floats

    @classmethod
    def merged(cls, parts: list["TableRows"]) -> "TableRows":
        """Join parts that are given oldest first. Of the rows of one slot, the last wins."""
        arrays: list[Any] = [np.concatenate(same) for same in zip(*parts, strict=True)]
        slots = arrays[0]
        _, from_the_end = np.unique(slots[::-1], return_index=True)
        winners = len(slots) - 1 - from_the_end
        return cls(*(array[winners] for array in arrays))


class Table:
    """Owns a table's arrays. `copy.deepcopy` gives a copy that later writes leave alone."""

    arrays: TableArrays

    def __init__(self, shape: TableShape) -> None:
        self.shape = shape
        self._allocate(n_rows=0)

    def __deepcopy__(self, _: object) -> "Table":
        self.arrays = self.arrays._replace(shared=self.arrays.limit)
        copy = object.__new__(Table)
        copy.shape = self.shape
        copy.arrays = self.arrays
        return copy

    def writable(self, n_rows: int) -> TableArrays:
        """Return arrays in which a kernel may claim this many rows. Call `written` afterwards."""
        newest, tags, links, data, limit, shared = self.arrays
        another_copy_wrote = tags.item(ROWS_IN_USE) != limit
        if another_copy_wrote or limit + n_rows > len(tags):
            self._compact(n_rows)
            return self.writable(n_rows)
        arrays: TableArrays = quick_tuple(
            TableArrays, (newest, tags, links, data, _NO_LIMIT, shared)
        )
        return arrays

    def written(self) -> None:
        """Take in the rows that were appended since `writable`."""
        newest, tags, links, data, limit, shared = self.arrays
        in_use = tags.item(ROWS_IN_USE)
        if in_use != limit:
            self.arrays = quick_tuple(TableArrays, (newest, tags, links, data, in_use, shared))

    def changes(self, since: int = -1) -> TableRows:
        """Return the rows that were written after the clock read `since`, in order of slot."""
        tags = self.arrays.tags
        slots = self.arrays.links[:, SLOT]
        rows = self._current_rows()
        rows = rows[tags[rows, STAMP] > since]
        rows = rows[np.argsort(slots[rows])]
        return TableRows(slots[rows], tags[rows, KEY], tags[rows, STAMP], self.arrays.data[rows])

    def put(self, rows: TableRows) -> None:
        """Write each row into its own slot."""
        arrays = self.writable(len(rows.slots))
        start = self.arrays.limit
        new = slice(start, start + len(rows.slots))
        arrays.tags[new, KEY] = rows.keys
        arrays.tags[new, STAMP] = rows.stamps
        arrays.data[new] = rows.data
        arrays.links[new, SLOT] = rows.slots
        arrays.links[new, OLDER] = arrays.newest[rows.slots]
        self._make_newest(new)

    def erase(self, keys: Ints, clock: int) -> Ints:
        """Blank the rows of these keys, key and all. Return the keys that had one."""
        rows = self.changes()
        found = np.isin(rows.keys, keys)
        zeros = np.zeros(found.sum(), np.int64)
        self.put(
            TableRows(rows.slots[found], zeros, zeros + clock, np.zeros_like(rows.data[found]))
        )
        return rows.keys[found]

    def _current_rows(self) -> Ints:
        """Return the rows that no later row has replaced."""
        limit = self.arrays.limit
        is_current = np.ones(limit, bool)
        is_current[self.arrays.links[:limit, OLDER]] = False  # this takes out row 0 too
        return np.flatnonzero(is_current)

    def _allocate(self, n_rows: int) -> None:
        """Start again with empty arrays, which have room for more than this many rows."""
        size = 1 + n_rows + max(SPARE_ROWS, int(SPARE_SHARE * n_rows))
        self.arrays = TableArrays(
            newest=np.zeros(self.shape.n_slots, np.int32),
            tags=np.zeros((size, 2), np.int64),
            links=np.zeros((size, 2), np.int32),
            data=np.zeros((size, self.shape.width), np.float32),
            limit=1,
            shared=1,
        )
        self.arrays.tags[ROWS_IN_USE] = 1

    def _compact(self, room: int) -> None:
        """Move the current rows to new arrays, with room for more. Copies keep the old arrays."""
        old = self.arrays
        rows = self._current_rows()
        self._allocate(len(rows) + room)
        new = slice(1, 1 + len(rows))
        # With "clip", NumPy writes straight to `out`, and makes no second copy of the table.
        old.tags.take(rows, axis=0, out=self.arrays.tags[new], mode="clip")
        old.data.take(rows, axis=0, out=self.arrays.data[new], mode="clip")
        self.arrays.links[new, SLOT] = old.links[rows, SLOT]
        self._make_newest(new)

    def _make_newest(self, appended: slice) -> None:
        """Point their slots at the rows that were just appended."""
        slots = self.arrays.links[appended, SLOT]
        self.arrays.newest[slots] = np.arange(appended.start, appended.stop)
        self.arrays.tags[ROWS_IN_USE] = appended.stop
        self.written()


@inner
def _first_slot(newest: Ints, key: int) -> int:
    """Return the first slot of the key's bucket."""
    return scatter(key) % (len(newest) // BUCKET_SLOTS) * BUCKET_SLOTS


@inner
def find(table: TableArrays, key: int) -> int:
    """Return the key's row of `table.data`, or row 0, which holds zeros."""
    first = _first_slot(table.newest, key)
    for slot in range(first, first + BUCKET_SLOTS):
        row = table.newest[slot]
        while row >= table.limit:
            row = table.links[row, OLDER]
        if not row or table.tags[row, KEY] == key:
            return int(row)
    return 0


@inner
def claim(table: TableArrays, key: int, clock: int) -> int:
    """Return the key's row of `table.data`, which may be written. A new key's row holds zeros."""
    newest, tags, links, data, _, shared = table

    # Take the key's own slot, or a free one, or else the stalest of the bucket.
    first = _first_slot(newest, key)
    chosen = first
    for slot in range(first, first + BUCKET_SLOTS):
        if not newest[slot] or tags[newest[slot], KEY] == key:
            chosen = slot
            break
        if tags[newest[slot], STAMP] < tags[newest[chosen], STAMP]:
            chosen = slot

    old_row = newest[chosen]
    source = old_row if old_row and tags[old_row, KEY] == key else 0
    row = old_row
    if old_row < shared:  # a copy may read it, so append a new version
        row = tags[ROWS_IN_USE]
        tags[ROWS_IN_USE] += 1
        newest[chosen] = row
        links[row, SLOT] = chosen
        links[row, OLDER] = old_row
    if source != row:
        for column in range(data.shape[1]):
            data[row, column] = data[source, column]
    tags[row, KEY] = key
    tags[row, STAMP] = clock
    return int(row)
