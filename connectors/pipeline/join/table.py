"""The events and labels that wait: in SQLite, behind a buffer of recent ones.

The buffer spares the database an event whose label follows within seconds. On disk each has its
own row, since labels come in any order and a row's space is free as soon as its wait ends.
"""

import itertools
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from connectors.pipeline.join.rules import EARLY, PENDING, Entry, sample_rank
from connectors.pipeline.packing import Served, bytes_held, dump_served, load_served
from connectors.pipeline.settings import Class

_FOREVER = 2**63 - 1
_BUFFER_BYTES = 8 << 20  # about ten thousand usual events, which a checkpoint must then write
_SLICE = 256  # entries written at a time between checkpoints: a pause of a few milliseconds
_ENTRY_BYTES = 500  # what Python spends on a buffered entry, besides its row
_IDS_PER_QUERY = 512  # under the 999 parameters that every SQLite allows

_SELECT = (
    "SELECT id, state, time, CAST(label AS BLOB), CAST(served AS BLOB), rowid, checksum "
    "FROM entries"
)


class _StoredLabel(NamedTuple):
    label: Class
    weight: float
    time: int = 0  # formats 1 and 2 end before this
    withdrawn: bool = False


_dump_label = msgspec.msgpack.Encoder().encode
_load_label = msgspec.msgpack.Decoder(_StoredLabel).decode


class WaitingTable:
    """The service's store for answered rows, and for labels that came before their events.

    `damaged` is called for each stored entry that cannot be read, and so is dropped.
    """

    def __init__(self, db: sqlite3.Connection, damaged: Callable[[], object]) -> None:
        count = "SELECT count(*) FROM entries WHERE state = ?"
        self.sizes: list[int] = [db.execute(count, (s,)).fetchone()[0] for s in (PENDING, EARLY)]
        """How many entries are in each state."""
        self._db = db
        self._damaged = damaged
        self._serial = db.execute("SELECT coalesce(max(rowid), 0) FROM entries").fetchone()[0]
        self._buffer: dict[str | int, Entry] = {}  # by id, or by serial if it has none
        self._row_bytes = 0  # of the buffered events
        self._buffered_from = _FOREVER  # no buffered entry is older
        self._sweep_position = 0

    def find(self, ids: Sequence[str]) -> dict[str, Entry]:
        buffer = self._buffer
        found = {key: buffer[key] for key in ids if key in buffer}
        if sum(self.sizes) == len(buffer):
            return found
        wanted = [key for key in ids if key not in buffer]
        for start in range(0, len(wanted), _IDS_PER_QUERY):
            chunk = wanted[start : start + _IDS_PER_QUERY]
            # Padded to a power of two, so that a few prepared statements serve every size.
            size = 1 << (len(chunk) - 1).bit_length()
            chunk += chunk[-1:] * (size - len(chunk))
            for entry in self._read(f"WHERE id IN ({','.join('?' * size)})", chunk):
                found[entry.id or ""] = entry
        return found

    def add(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        buffer = self._buffer
        sizes = self.sizes
        for entry in entries:
            if not entry.serial:
                self._serial = entry.serial = self._serial + 1
            buffer[entry.serial if entry.id is None else entry.id] = entry
            sizes[entry.state] += 1
        self._buffered_from = min(self._buffered_from, *[entry.time for entry in entries])
        self._row_bytes += _row_bytes(entries)
        while self._row_bytes + _ENTRY_BYTES * len(buffer) > _BUFFER_BYTES:
            self._write(_SLICE)

    def remove(self, entries: Iterable[Entry]) -> None:
        buffered = []
        stored = []
        for entry in entries:
            self.sizes[entry.state] -= 1
            if self._buffer.pop(entry.serial if entry.id is None else entry.id, None) is None:
                stored.append((entry.serial,))
            else:
                buffered.append(entry)
        self._row_bytes -= _row_bytes(buffered)
        if stored:
            self._db.executemany("DELETE FROM entries WHERE rowid = ?", stored)

    def oldest(self, state: int, limit: int, before: int = _FOREVER) -> list[Entry]:
        """Up to `limit` entries from before a time, oldest first."""
        if self._buffered_from < before:
            self.flush()
        clause = "WHERE state = ? AND time < ? ORDER BY time, rowid LIMIT ?"
        return self._read(clause, (state, before, limit))

    def oldest_time(self) -> int | None:
        """The time of the event that has waited longest, or None if none waits."""
        query = "SELECT min(time) FROM entries WHERE state = ? AND typeof(time) = 'integer'"
        (stored,) = self._db.execute(query, (PENDING,)).fetchone()
        times = [entry.time for entry in self._buffer.values() if entry.state == PENDING]
        return min(times if stored is None else [stored, *times], default=None)

    def sweep(self, from_rank: int, limit: int) -> list[Entry]:
        """The next pending entries whose `sample_rank` is at least `from_rank`.

        Each call goes on from the last. Fewer than `limit` means that a pass over the table ended.
        """
        self.flush()
        clause = "NOT INDEXED WHERE rowid > ? AND state = ? AND lot >= ? ORDER BY rowid LIMIT ?"
        found = self._read(clause, (self._sweep_position, PENDING, from_rank, limit))
        self._sweep_position = found[-1].serial if len(found) == limit else 0
        return found

    def pending(self) -> Iterator[list[Entry]]:
        """Every event that waits, a slice at a time. The caller may remove those it has seen."""
        self.flush()
        clause = "NOT INDEXED WHERE rowid > ? AND state = ? ORDER BY rowid LIMIT ?"
        after = 0
        while True:
            size = self.sizes[PENDING]
            if found := self._read(clause, (after, PENDING, _SLICE)):
                after = found[-1].serial
                yield found
            elif size == self.sizes[PENDING]:  # or the whole slice was damaged
                return

    def flush(self) -> None:
        self._write(len(self._buffer))

    def _write(self, count: int) -> None:
        entries = list(map(self._buffer.pop, list(itertools.islice(self._buffer, count))))
        if entries:
            self._row_bytes -= _row_bytes(entries)
            self._db.executemany(
                "INSERT INTO entries (rowid, id, state, time, lot, label, served, checksum) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                map(_stored, entries),
            )
        if not self._buffer:
            self._buffered_from = _FOREVER

    def _read(self, clause: str, parameters: Sequence[object]) -> list[Entry]:
        entries = []
        for row in self._db.execute(f"{_SELECT} {clause}", parameters).fetchall():
            try:
                entries.append(_restored(*row))
            except ValueError:
                self._db.execute("DELETE FROM entries WHERE rowid = ?", (row[5],))
                self.sizes[EARLY if row[1] == EARLY else PENDING] -= 1
                self._damaged()
        return entries


def _row_bytes(entries: Sequence[Entry]) -> int:
    return bytes_held([entry.served.row for entry in entries if entry.state == PENDING])


def _stored(entry: Entry) -> tuple[object, ...]:
    label = None
    if entry.label is not None:
        label = _dump_label((entry.label, entry.weight, entry.label_time, entry.withdrawn))
    served = None if entry.served is None else dump_served(entry.served)
    # The column takes no null, and a number never equals an id, which is text.
    key = -entry.serial if entry.id is None else entry.id
    checksum = entry_checksum(label, served)
    return (
        entry.serial,
        key,
        entry.state,
        entry.time,
        sample_rank(str(key)),
        label,
        served,
        checksum,
    )


def _restored(
    key: object,
    state: Any,
    time: Any,
    label: bytes | None,
    served: bytes | None,
    serial: int,
    checksum: int | None,
) -> Entry:
    """Entries that release 1.0 wrote have no checksum."""
    if checksum is not None and checksum != entry_checksum(label, served):
        raise ValueError("the checksum is wrong")
    if state != (EARLY if served is None else PENDING) or type(time) is not int:
        raise ValueError("the state or the time is wrong")
    entry = Entry(key if type(key) is str else None, state, time, serial=serial)
    if served is not None:
        entry.served = load_served(served)
    if label is not None or served is None:
        entry.label, entry.weight, entry.label_time, entry.withdrawn = _load_label(label or b"")
        if served is not None and entry.weight:
            _note_counted_label(entry.served, entry.label)
    return entry


def _note_counted_label(served: Served, label: Class) -> None:
    """Release 2.0 put a held label in the keys' profiles, and made no note of that."""
    if served.is_counted and served.counted_as is None:
        served.counted_as = label


def entry_checksum(label: bytes | None, served: bytes | None) -> int:
    return zlib.crc32(served or b"", zlib.crc32(label or b""))
