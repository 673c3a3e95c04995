"""Models, snapshots and the changes of their tables, to bytes and back.

With `tables=False`, the tables' rows are left out. They are then stored by `dump_changes`, and
given back to the loader oldest first. Loaders raise only ValueError.
"""

from typing import Any

from stream_elm.formats import archive, v1
from stream_elm.formats.integrity import Fields
from stream_elm.formats.v2 import tables as rows
from stream_elm.formats.v2.model import read_model, read_scorer, write_model, write_scorer
from stream_elm.model.model import Model
from stream_elm.model.scorer import Scorer

MODEL, SNAPSHOT, CHANGES = "stream-elm model", "stream-elm snapshot", "stream-elm table changes"


def dumps(model: Model, tables: bool = True) -> bytes:
    return archive.pack(MODEL, write_model(model, tables))


def loads(data: bytes, *changes: bytes) -> Model:
    parts = list(map(_load_changes, changes))

    def build(version: int, content: Any) -> Model:
        model = read_model(Fields(v1.model(content) if version == 1 else content), parts)
        if version == 1:
            model.trainer.plan_audit()
        return model

    return archive.unpack(MODEL, data, build)


def dump_snapshot(scorer: Scorer, tables: bool = True) -> bytes:
    return archive.pack(SNAPSHOT, write_scorer(scorer, tables))


def load_snapshot(data: bytes, *changes: bytes, onto: Scorer | None = None) -> Scorer:
    """The changes are added to the tables of `onto`, which itself stays as it was."""
    parts = list(map(_load_changes, changes))

    def build(version: int, content: Any) -> Scorer:
        return read_scorer(Fields(v1.snapshot(content) if version == 1 else content), parts, onto)

    return archive.unpack(SNAPSHOT, data, build)


def dump_changes(source: Model | Scorer, since: int = 0) -> bytes:
    """The rows that were written after `since`, which is an earlier `mark`."""
    tables = source.tables if isinstance(source, Scorer) else source.keeper.tables
    return archive.pack(CHANGES, rows.write_changes(rows.changes_of(tables, since)))


def merge_changes(changes: list[bytes]) -> bytes:
    """Oldest first. Of each row, the newest wins."""
    return archive.pack(CHANGES, rows.write_changes(rows.merged(list(map(_load_changes, changes)))))


def _load_changes(data: bytes) -> rows.Changes:
    return archive.unpack(CHANGES, data, lambda _, content: rows.read_changes(Fields(content)))
