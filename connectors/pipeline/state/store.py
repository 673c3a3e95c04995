"""The state store: everything that a checkpoint commits in one transaction."""

import contextlib
import sqlite3
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from connectors.errors import UserError
from connectors.pipeline.counts import Counts
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.state import database

Offsets = Mapping[tuple[str, int], int]

# A crash forgets the versions served since the last checkpoint, so each run starts this far on.
# No run updates its model a billion times between two checkpoints.
_VERSIONS_PER_RUN = 1_000_000_000

# (milliseconds, periods): keep the last model of the latest seconds, minutes, hours and days.
_KEPT_PERIODS = ((1000, 10), (60_000, 10), (3_600_000, 24), (86_400_000, 30))
_KEPT_RUNS = 5  # and of the latest runs, so that a restart or a rollback can be undone


@dataclass
class Progress:
    """How far the pipeline had come at a checkpoint."""

    time: int = 0
    run: int = 0
    model_version: int = 0
    counts: Counts = field(default_factory=Counts)
    clock: int | None = None
    entries: list[int] = field(default_factory=lambda: [0, 0, 0])  # how many in each state
    sample: float = 1.0


class KeptModel(NamedTuple):
    number: int
    time: int
    run: int
    version: int
    learned: int


class StateStore:
    """A state folder, held for writing unless `read_only`. With no folder, nothing outlives it."""

    def __init__(self, folder: Path | None = None, read_only: bool = False) -> None:
        self.folder = folder
        self._failure: UserError | None = None
        with contextlib.ExitStack() as stack, self.explained():
            if folder and read_only:
                database.require_state(folder)
            elif folder:
                stack.callback(database.lock(folder).close)
            self.db = database.connect(folder, read_only)
            stack.callback(self.db.close)
            saved = self.get("progress")
            self.progress = msgspec.json.decode(saved, type=Progress) if saved else Progress()
            self._release = weakref.finalize(self, stack.pop_all().close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the folder. Whatever came after the last commit is forgotten."""
        self._release()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Wraps each use of `db`. A failed write may have undone others, so nothing follows it."""
        if self._failure:
            raise self._failure
        try:
            yield
        except sqlite3.DatabaseError as error:
            self._failure = database.explain(error, self.folder)
            if self._failure is None:
                raise
            raise self._failure from None

    def get(self, key: str) -> bytes | None:
        with self.explained():
            row = self.db.execute("SELECT value FROM parts WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: bytes) -> None:
        with self.explained():
            self.db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?)", (key, value))

    def offsets(self) -> dict[tuple[str, int], int]:
        """The next offset to read, by topic and partition."""
        with self.explained():
            rows = self.db.execute("SELECT * FROM offsets ORDER BY topic, partition")
            return {(topic, partition): offset for topic, partition, offset in rows}

    def start_run(self) -> None:
        """Move to model versions that no earlier run can have served. Commit before using them."""
        if self.progress.run:
            self.progress.model_version += _VERSIONS_PER_RUN
        self.progress.run += 1

    def commit(self, offsets: Offsets | None = None, progress: Progress | None = None) -> None:
        """End the transaction, with the present progress unless an earlier copy is given."""
        progress = replace(progress or self.progress, time=wall_time())
        self.put("progress", msgspec.json.encode(progress))
        with self.explained():
            rows = [(*place, offset) for place, offset in (offsets or {}).items()]
            self.db.executemany("INSERT OR REPLACE INTO offsets VALUES (?, ?, ?)", rows)
            self.db.commit()

    def kept_models(self) -> list[KeptModel]:
        """Oldest first. The last is the current model."""
        query = f"SELECT {', '.join(KeptModel._fields)} FROM models ORDER BY number"
        with self.explained():
            return [KeptModel(*row) for row in self.db.execute(query)]

    def model(self, kept: KeptModel | None = None) -> bytes | None:
        """The bytes of a kept model, by default the current one."""
        query = (
            "SELECT data FROM models WHERE number = coalesce(?, (SELECT max(number) FROM models))"
        )
        with self.explained():
            row = self.db.execute(query, (kept.number if kept else None,)).fetchone()
        return row[0] if row else None

    def keep_model(self, data: bytes, learned: int) -> None:
        """Make this the current model, and thin out the earlier ones."""
        row = (wall_time(), self.progress.run, self.progress.model_version, learned, len(data))
        with self.explained():
            added = self.db.execute(
                "INSERT INTO models VALUES (NULL, ?, ?, ?, ?, zeroblob(?))", row
            )
            # As a parameter, the model would be copied twice in memory.
            with self.db.blobopen("models", "data", added.lastrowid or 0) as blob:
                blob.write(data)
            kept = self.kept_models()
            surplus = [(model.number,) for model in set(kept) - _worth_keeping(kept)]
            self.db.executemany("DELETE FROM models WHERE number = ?", surplus)


def _worth_keeping(models: list[KeptModel]) -> set[KeptModel]:
    keep = set(list({model.run: model for model in models}.values())[-_KEPT_RUNS:])
    for period, count in _KEPT_PERIODS:
        keep.update(list({model.time // period: model for model in models}.values())[-count:])
    return keep
