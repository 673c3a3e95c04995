"""The kept models. They share their large tables, which are stored as a tree of changes.

A checkpoint adds one node below the last. A rollback names an earlier node, and a branch grows.
"""

import sqlite3
from collections import Counter
from typing import NamedTuple

from connectors.pipeline.join.clock import wall_time

# (milliseconds, periods): keep the last model of the latest seconds, minutes, hours and days.
_KEPT_PERIODS = ((1000, 10), (60_000, 10), (3_600_000, 24), (86_400_000, 30))
_KEPT_RUNS = 5  # and of the latest runs, so that a restart or a rollback can be undone
# Of large models fewer are kept: as many as fit in this many times one, or else in a fixed room.
_MOST_TIMES_ONE = 2.5
_ROOM = 160 << 20  # under three times the tables of a million keys
_ROOM_WITHOUT_TABLES = 1 << 30  # for all the models of usual streams, and some of the widest
# Changes join their parent once they are this share of it, so a row is rewritten only a few times.
_MERGE_SHARE = 0.5


class KeptModel(NamedTuple):
    number: int
    time: int
    run: int
    version: int
    learned: int


class KeptModels:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # A reader cannot upgrade the folder, and format 1 has no changes.
        self._whole = db.execute("PRAGMA user_version").fetchone()[0] == 1

    def all(self) -> list[KeptModel]:
        """Oldest first. The last is the current model."""
        columns = ", ".join(f"CAST({name} AS INTEGER)" for name in KeptModel._fields)
        rows = self._db.execute(f"SELECT {columns} FROM models ORDER BY number")
        return [KeptModel(*(value or 0 for value in row)) for row in rows]

    def read(self, kept: KeptModel) -> list[bytes]:
        """The model's head, then its changes, oldest first."""
        parents = self._parents()
        path = []
        node = self._nodes().get(kept.number)
        while node is not None and node not in path:
            path.append(node)
            node = parents.get(node)
        changes = [self._data("changes", node) for node in reversed(path)]
        return [self._data("models", kept.number), *changes]

    def add(
        self,
        head: bytes,
        changes: bytes | None,
        onto: KeptModel | None,
        run: int,
        version: int,
        learned: int,
    ) -> KeptModel:
        """Make this the current model, and thin out the earlier ones.

        `changes` are to the tables of the model `onto`.
        """
        node = self._nodes().get(onto.number) if onto else None
        if changes is not None:
            link = self._db.execute("INSERT INTO change_links VALUES (NULL, ?)", (node,))
            node = link.lastrowid or 0
            self._write_changes(node, changes)
        row = wall_time(), run, version, learned
        query = "INSERT INTO models VALUES (NULL, ?, ?, ?, ?, zeroblob(?))"
        number = self._db.execute(query, (*row, len(head))).lastrowid or 0
        self._fill("models", number, head)
        if node is not None:
            self._db.execute("INSERT INTO model_changes VALUES (?, ?)", (number, node))
        self._thin()
        return KeptModel(number, *row)

    def clear(self) -> None:
        for table in ("models", "model_changes", "change_links", "changes"):
            self._db.execute(f"DELETE FROM {table}")

    def _thin(self) -> None:
        kept = self.all()
        for model in set(kept) - _worth_keeping(kept):
            self._drop(model)
        self._tidy()
        while self._too_large() and len(kept := self.all()) > 1:
            self._drop(_least_missed(kept))
            self._tidy()

    def _too_large(self) -> bool:
        heads = self._sizes("models").values()
        changes = self._sizes("changes").values()
        one = max(heads) + max(changes, default=0)  # or more
        room = _ROOM if changes else _ROOM_WITHOUT_TABLES
        return sum(heads) + sum(changes) > max(room, _MOST_TIMES_ONE * one)

    def _drop(self, model: KeptModel) -> None:
        self._db.execute("DELETE FROM models WHERE number = ?", (model.number,))
        self._db.execute("DELETE FROM model_changes WHERE model = ?", (model.number,))

    def _tidy(self) -> None:
        """Delete the changes that no model needs, and merge those that none tells apart."""
        parents = self._parents()
        sizes = self._sizes("changes")
        users = Counter([*parents.values(), *self._nodes().values()])
        for node in sorted(parents, reverse=True):  # a child's number is above its parent's
            if not users[node]:
                users[parents.pop(node)] -= 1
                self._delete_changes(node)
        for node in sorted(parents):
            while (parent := parents[node]) in parents and users[parent] == 1:
                assert parent is not None
                if sizes[node] < _MERGE_SHARE * sizes[parent]:
                    break
                merged = _merged([self._data("changes", each) for each in (parent, node)])
                self._delete_changes(parent)
                self._write_changes(node, merged)
                sizes[node] = len(merged)
                parents[node] = parents.pop(parent)
                query = "UPDATE change_links SET parent = ? WHERE number = ?"
                self._db.execute(query, (parents[node], node))

    def _nodes(self) -> dict[int, int]:
        return {} if self._whole else dict(self._db.execute("SELECT * FROM model_changes"))

    def _parents(self) -> dict[int, int | None]:
        return {} if self._whole else dict(self._db.execute("SELECT * FROM change_links"))

    def _sizes(self, table: str) -> dict[int, int]:
        return dict(self._db.execute(f"SELECT number, length(data) FROM {table}"))

    def _data(self, table: str, number: int) -> bytes:
        with self._db.blobopen(table, "data", number, readonly=True) as blob:
            return blob.read()

    def _write_changes(self, node: int, data: bytes) -> None:
        self._db.execute("REPLACE INTO changes VALUES (?, zeroblob(?))", (node, len(data)))
        self._fill("changes", node, data)

    def _delete_changes(self, node: int) -> None:
        self._db.execute("DELETE FROM changes WHERE number = ?", (node,))
        self._db.execute("DELETE FROM change_links WHERE number = ?", (node,))

    def _fill(self, table: str, number: int, data: bytes) -> None:
        """As a parameter, the data would be copied twice in memory."""
        with self._db.blobopen(table, "data", number) as blob:
            blob.write(data)


def _merged(changes: list[bytes]) -> bytes:
    from stream_elm.serving import merge_changes  # slow to import, and seldom needed

    return merge_changes(changes)


def _ends_of_runs(models: list[KeptModel]) -> list[KeptModel]:
    return list({model.run: model for model in models}.values())[-_KEPT_RUNS:]


def _worth_keeping(models: list[KeptModel]) -> set[KeptModel]:
    keep = set(_ends_of_runs(models))
    for period, count in _KEPT_PERIODS:
        keep.update(list({model.time // period: model for model in models}.values())[-count:])
    return keep


def _least_missed(models: list[KeptModel]) -> KeptModel:
    """The one that leaves the smallest gap for its age. The oldest goes last but one, and the
    last of the run before, which undoes a rollback, goes last."""
    now = models[-1].time + 1
    undo = _ends_of_runs(models)[-2:-1]

    def loss(at: int) -> tuple[bool, float]:
        before = models[max(at - 1, 0)].time
        after = models[at + 1].time
        return models[at] in undo, (after - before) / max(now - before, 1) if at else 1.0

    return models[min(range(len(models) - 1), key=loss)]
