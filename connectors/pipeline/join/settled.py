"""The latest settled ids, as 64-bit hashes in a ring. They are found and stored by the batch."""

import sqlite3
from collections.abc import Sequence

import numpy as np
import xxhash
from numpy.typing import NDArray

from connectors.pipeline.join.rules import SETTLED, Entry

_STORED = np.dtype([("id", "<u8"), ("label", "<u4")])  # a label of 0 means that none came
_BUCKETS = 1 << 20  # about one for each id, so that chains stay short


class SettledIds:
    """Each id links to the one before it in its bucket, and a chain ends where the ring does.

    Ids are numbered from 1 as they come, so that nothing ever has to be unlinked.
    """

    def __init__(self, db: sqlite3.Connection, capacity: int) -> None:
        self._db = db
        self._ring = np.zeros(capacity, _STORED)
        self._gaps = np.zeros(capacity, np.uint32)  # back to the previous id of the same bucket
        self._newest = np.zeros(_BUCKETS, np.int64)
        self._count = 0
        for last, data in db.execute("SELECT last, CAST(ids AS BLOB) FROM settled ORDER BY last"):
            stored = np.frombuffer(data, _STORED, len(data) // _STORED.itemsize)
            self._count = max(self._count, last - len(stored))
            self._link(stored)
        self._saved = self._count

    def add(self, entries: Sequence[Entry]) -> None:
        named = [entry for entry in entries if entry.id is not None]
        if named:
            new = np.empty(len(named), _STORED)
            new["id"] = _hashes([entry.id or "" for entry in named])
            new["label"] = [entry.label or 0 for entry in named]
            self._link(new)

    def find(self, ids: Sequence[str]) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        capacity, hashes = len(self._ring), _hashes(ids)
        forgotten = max(self._count - capacity, 0)
        asked, numbers = np.arange(len(ids)), self._newest[hashes % _BUCKETS]
        while (held := numbers > forgotten).any():
            asked, numbers = asked[held], numbers[held]
            places = numbers % capacity
            numbers -= self._gaps[places]
            for at in np.flatnonzero(self._ring["id"][places] == hashes[asked]).tolist():
                key, label = ids[asked[at]], int(self._ring["label"][places[at]])
                found[key], numbers[at] = Entry(key, SETTLED, 0, label or None), 0
        return found

    def flush(self) -> None:
        forgotten = self._count - len(self._ring)
        if self._count > self._saved:
            numbers = np.arange(max(self._saved, forgotten), self._count) + 1
            row = self._count, self._ring[numbers % len(self._ring)].tobytes()
            self._db.execute("INSERT INTO settled VALUES (?, ?)", row)
            self._db.execute("DELETE FROM settled WHERE last <= ?", (forgotten,))
            self._saved = self._count

    def _link(self, new: NDArray[np.void]) -> None:
        capacity = len(self._ring)
        self._count += len(new)
        new = new[-capacity:]
        buckets = (new["id"] % _BUCKETS).astype(np.int64)
        order = np.argsort(buckets, kind="stable")
        buckets, numbers = buckets[order], order + (self._count - len(new) + 1)
        previous = self._newest[buckets]
        repeats = np.flatnonzero(buckets[1:] == buckets[:-1])
        previous[repeats + 1] = numbers[repeats]
        self._ring[numbers % capacity] = new[order]
        self._gaps[numbers % capacity] = np.minimum(numbers - previous, capacity)
        np.maximum.at(self._newest, buckets, numbers)


def _hashes(ids: Sequence[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))
