"""The join's table: one entry an id, in SQLite, behind a buffer of recent changes.

The buffer spares the database an event whose label follows within seconds.
"""

import itertools
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Final

import msgspec

# An entry's states. The numbers are stored.
PENDING: Final = 0  # an event waits for its label
EARLY: Final = 1  # a label waits for its event
SETTLED: Final = 2  # only remembered, to tell a repeated or late label from an early one

_FOREVER = 2**63 - 1
_BUFFER_BYTES = 8 << 20  # about ten thousand usual events, which a checkpoint must then write
_SLICE = 512  # entries written at a time between checkpoints: a pause of a few milliseconds
_ENTRY_BYTES = 400  # what Python spends on a buffered entry, besides its event
_IDS_PER_QUERY = 512  # under the 999 parameters that every SQLite allows

Key = str | int  # an id, or a serial number for an event whose id has been reused


class Entry(msgspec.Struct, gc=False):
    id: Key
    state: int
    time: int
    lot: int = 0  # the id's place in the sample
    label: bytes | None = None
    served: bytes | None = None


class Entries:
    def __init__(self, db: sqlite3.Connection, sizes: list[int]) -> None:
        self.sizes = sizes
        """How many entries are in each state."""
        self._db = db
        self._buffer: dict[Key, Entry] = {}
        self._settled: list[Key] = []  # buffered, and unlikely to change again
        self._buffered_bytes = 0
        self._buffered_from = _FOREVER  # no buffered entry that can expire is older
        self._sweep_position = 0

    def find(self, ids: Iterable[str]) -> dict[Key, Entry]:
        buffer = self._buffer
        found: dict[Key, Entry] = {}
        wanted = []
        for key in ids:
            if key in buffer:
                found[key] = buffer[key]
            else:
                wanted.append(key)
        for start in range(0, len(wanted), _IDS_PER_QUERY):
            chunk = wanted[start : start + _IDS_PER_QUERY]
            # Padded to a power of two, so that a few prepared statements serve every size.
            size = 1 << (len(chunk) - 1).bit_length()
            query = f"SELECT * FROM entries WHERE id IN ({','.join('?' * size)})"
            for row in self._db.execute(query, chunk + chunk[-1:] * (size - len(chunk))):
                found[row[0]] = Entry(*row)
        return found

    def put(self, entry: Entry, replaces: Entry | None) -> None:
        self.sizes[entry.state] += 1
        if replaces is not None:
            self.sizes[replaces.state] -= 1
            if replaces.served and replaces.id in self._buffer:
                self._buffered_bytes -= len(replaces.served)
        self._buffer[entry.id] = entry
        if entry.state == SETTLED:
            self._settled.append(entry.id)
            if len(self._settled) >= _SLICE:
                self._write(self._settled)
                self._settled.clear()
            return
        if entry.time < self._buffered_from:
            self._buffered_from = entry.time
        self._buffered_bytes += len(entry.served or b"")
        if self._buffered_bytes + _ENTRY_BYTES * len(self._buffer) > _BUFFER_BYTES:
            self._write(list(itertools.islice(self._buffer, _SLICE)))

    def flush(self) -> None:
        self._write(list(self._buffer))
        self._settled.clear()
        self._buffered_from = _FOREVER

    def _write(self, keys: list[Key]) -> None:
        entries = [self._buffer.pop(key) for key in keys if key in self._buffer]
        self._buffered_bytes -= sum(len(entry.served) for entry in entries if entry.served)
        self._db.executemany(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
            "state = excluded.state, time = excluded.time, lot = excluded.lot, "
            "label = excluded.label, served = excluded.served",
            map(msgspec.structs.astuple, entries),
        )

    def oldest(self, state: int, limit: int, before: int = _FOREVER) -> list[Entry]:
        """Up to `limit` entries from before a time, oldest first."""
        if state != SETTLED and self._buffered_from < before:
            self.flush()
        query = "SELECT * FROM entries WHERE state = ? AND time < ? ORDER BY time, rowid LIMIT ?"
        found = [Entry(*row) for row in self._db.execute(query, (state, before, limit))]
        if any(entry.id in self._buffer for entry in found):
            self.flush()
            return self.oldest(state, limit, before)
        return found

    def sweep(self, from_lot: int, limit: int) -> list[Entry]:
        """The next pending entries with a high lot. Fewer than `limit` means that a pass ended."""
        self.flush()
        rows = self._db.execute(
            "SELECT rowid, id, time FROM entries NOT INDEXED "
            "WHERE rowid > ? AND state = ? AND lot >= ? ORDER BY rowid LIMIT ?",
            (self._sweep_position, PENDING, from_lot, limit),
        ).fetchall()
        self._sweep_position = rows[-1][0] if len(rows) == limit else 0
        return [Entry(key, PENDING, time) for _, key, time in rows]

    def settle(self, entries: Sequence[Entry], time: int) -> None:
        """Drop the events of entries fresh from `oldest` or `sweep`, and remember their labels."""
        self._change(
            "UPDATE entries SET state = ?, time = ?, label = ?, served = NULL WHERE id = ?",
            entries,
            [(SETTLED, time, entry.label, entry.id) for entry in entries],
        )
        self.sizes[SETTLED] += len(entries)

    def forget(self, entries: Sequence[Entry]) -> None:
        """Delete entries fresh from `oldest`."""
        self._change("DELETE FROM entries WHERE id = ?", entries, [(e.id,) for e in entries])

    def _change(
        self, query: str, entries: Sequence[Entry], rows: Sequence[Sequence[object]]
    ) -> None:
        if entries:
            self._db.executemany(query, rows)
            self.sizes[entries[0].state] -= len(entries)
