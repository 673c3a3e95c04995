"""A bounded table from keys to rows of numbers, whose copies share its arrays.

A key lives in one of the slots of its bucket, and a new key takes the place of the stalest. A row
that a copy may read is never written again: its new version is appended, and links to the old. So
a copy costs nothing, and follows those links back to the rows that it was made with.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import inner
from stream_elm.schema.index import scatter

WAYS = 8  # slots in a bucket
# The columns of `Arrays.tags` and `Arrays.links`. Row 0 stands for no row, and its key for the
# number of rows that the arrays hold.
KEY, STAMP = 0, 1
SLOT, OLDER = 0, 1
SPARE_ROWS, SPARE_SHARE = 65_536, 0.2  # room for new rows, and new versions, after a compaction
UNLIMITED = 2**62


class Arrays(NamedTuple):
    """What a kernel is given. Rows from `limit` on are unseen, and those before `shared` fixed."""

    newest: Ints  # each slot's row
    tags: Ints
    links: Ints
    data: Floats
    limit: int
    shared: int


class Rows(NamedTuple):
    """Rows apart from any table, as they are stored."""

    slots: Ints
    keys: Ints
    stamps: Ints  # the clock when each was last written
    data: Floats

    @staticmethod
    def merged(parts: list["Rows"]) -> "Rows":
        """Of the rows of one slot, the last wins."""
        whole: list[Any] = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
        last = len(whole[0]) - 1 - np.unique(whole[0][::-1], return_index=True)[1]
        return Rows(*(array[last] for array in whole))


class Table:
    arrays: Arrays

    def __init__(self, n_slots: int, width: int, rows: Rows | None = None) -> None:
        self._start(n_slots, width, 0 if rows is None else len(rows.slots))
        if rows is not None:
            self.put(rows)

    def __reduce__(self) -> tuple[type["Table"], tuple[int, int, Rows]]:
        return Table, (len(self.arrays.newest), self.arrays.data.shape[1], self.changes())

    def __deepcopy__(self, _: object) -> "Table":
        self.arrays = self.arrays._replace(shared=self.arrays.limit)
        copy = object.__new__(Table)
        copy.arrays = self.arrays
        return copy

    def writable(self, rows: int) -> Arrays:
        """With room to write so many rows. Call `written` afterwards."""
        newest, tags, links, data, limit, shared = self.arrays
        if tags.item(KEY) != limit or limit + rows > len(tags):  # a copy has gone on, or it is full
            self._compact(rows)
            return self.writable(rows)
        return tuple.__new__(Arrays, (newest, tags, links, data, UNLIMITED, shared))

    def written(self) -> None:
        newest, tags, links, data, limit, shared = self.arrays
        if (size := tags.item(KEY)) != limit:
            self.arrays = tuple.__new__(Arrays, (newest, tags, links, data, size, shared))

    def changes(self, since: int = -1) -> Rows:
        """The rows written after the clock read `since`, by slot."""
        _, tags, links, data, _, _ = self.arrays
        rows = self._current()
        rows = rows[tags[rows, STAMP] > since]
        rows = rows[np.argsort(links[rows, SLOT])]
        return Rows(links[rows, SLOT], tags[rows, KEY], tags[rows, STAMP], data[rows])

    def put(self, rows: Rows) -> None:
        """Each into its own slot."""
        newest, tags, links, data, _, _ = self.writable(len(rows.slots))
        start = self.arrays.limit
        new = slice(start, start + len(rows.slots))
        tags[new, KEY], tags[new, STAMP], data[new] = rows.keys, rows.stamps, rows.data
        links[new, SLOT], links[new, OLDER] = rows.slots, newest[rows.slots]
        newest[rows.slots], tags[0, KEY] = np.arange(new.start, new.stop), new.stop
        self.written()

    def _current(self) -> Ints:
        _, _, links, _, limit, _ = self.arrays
        current = np.ones(limit, bool)
        current[links[:limit, OLDER]] = False
        return np.flatnonzero(current)

    def _start(self, n_slots: int, width: int, rows: int) -> None:
        size = 1 + rows + max(SPARE_ROWS, int(SPARE_SHARE * rows))
        tags, links = np.zeros((size, 2), np.int64), np.zeros((size, 2), np.int32)
        tags[0, KEY] = 1
        data = np.zeros((size, width), np.float32)
        self.arrays = Arrays(np.zeros(n_slots, np.int32), tags, links, data, 1, 1)

    def _compact(self, room: int) -> None:
        """Move the current rows to new arrays. Copies keep the old ones."""
        old, rows = self.arrays, self._current()
        self._start(len(old.newest), old.data.shape[1], len(rows) + room)
        newest, tags, links, data, _, _ = self.arrays
        new = slice(1, 1 + len(rows))
        old.tags.take(rows, 0, tags[new], "clip")
        old.data.take(rows, 0, data[new], "clip")
        links[new, SLOT] = old.links[rows, SLOT]
        newest[links[new, SLOT]], tags[0, KEY] = np.arange(new.start, new.stop), new.stop
        self.written()


@inner
def find(table: Arrays, key: int) -> int:
    """The key's row, or row 0, which holds zeros."""
    first = scatter(key) % (len(table.newest) // WAYS) * WAYS
    for slot in range(first, first + WAYS):
        row = table.newest[slot]
        while row >= table.limit:
            row = table.links[row, OLDER]
        if not row or table.tags[row, KEY] == key:
            return int(row)
    return 0


@inner
def claim(table: Arrays, key: int, clock: int) -> int:
    """The key's row, to be written. That of a new key holds zeros."""
    newest, tags, links, data, _, shared = table
    place = first = scatter(key) % (len(newest) // WAYS) * WAYS
    for slot in range(first, first + WAYS):
        if not newest[slot] or tags[newest[slot], KEY] == key:
            place = slot
            break
        if tags[newest[slot], STAMP] < tags[newest[place], STAMP]:
            place = slot
    old = row = newest[place]
    source = old if old and tags[old, KEY] == key else 0
    if old < shared:
        newest[place] = row = tags[0, KEY]
        tags[0, KEY] += 1
        links[row, SLOT], links[row, OLDER] = place, old
    if source != row:
        for at in range(data.shape[1]):
            data[row, at] = data[source, at]
    tags[row, KEY], tags[row, STAMP] = key, clock
    return int(row)
