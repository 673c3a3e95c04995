"""Turns models, snapshots and the changes of their tables into bytes, and back.

With `tables=False`, the tables' rows are left out. They are then stored by `dump_changes`, and
given back to the loader oldest first. Loaders raise only ValueError.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_elm.formats import archive, v1, v2
from stream_elm.formats.records import stages
from stream_elm.formats.records.model import read_model, read_scorer, write_model, write_scorer
from stream_elm.formats.records.stages import TableChanges
from stream_elm.model import Model
from stream_elm.scorer import Scorer

MODEL = "stream-elm model"
SNAPSHOT = "stream-elm snapshot"
CHANGES = "stream-elm table changes"
PIECE_ROWS = 65_536  # about 4 MB


def dumps(model: Model, tables: bool = True) -> bytes:
    return archive.pack(MODEL, write_model(model, tables))


def loads(data: bytes, *changes: bytes) -> Model:
    parts = list(map(_load_changes, changes))
    return archive.unpack(MODEL, data, lambda version, content: model_from(version, content, parts))


def model_from(version: int, content: Any, changes: Sequence[TableChanges] = ()) -> Model:
    """Make a model from the content of a model file of any version."""
    if version <= 1:
        content = v1.model(content)
    if version <= 2:
        content = v2.model(content)
    model = read_model(content, changes)
    if version <= 1:
        model.trainer.plan_audit()  # format 1 has no importances
    return model


def dump_snapshot(scorer: Scorer, tables: bool = True) -> bytes:
    return archive.pack(SNAPSHOT, write_scorer(scorer, tables))


def load_snapshot(data: bytes, *changes: bytes, onto: Scorer | None = None) -> Scorer:
    """Load a scorer. The changes are added to a copy of the tables of `onto`."""
    parts = list(map(_load_changes, changes))

    def build(version: int, content: Any) -> Scorer:
        if version <= 1:
            content = v1.snapshot(content)
        if version <= 2:
            content = v2.snapshot(content)
        return read_scorer(content, parts, onto)

    return archive.unpack(SNAPSHOT, data, build)


def dump_changes(source: Model | Scorer, since: int = 0) -> bytes:
    """Store the tables' rows that were written after `since`, which is an earlier `mark`."""
    chain = source.stages if isinstance(source, Scorer) else source.features.chain
    changes = stages.changes_of(chain.tables() if chain else {}, since)
    return archive.pack(CHANGES, stages.write_changes(changes))


def dump_changes_in_pieces(scorer: Scorer, since: int = 0) -> Iterator[bytes]:
    """Store the same as `dump_changes`, in pieces that can each be loaded alone."""
    tables = scorer.stages.tables() if scorer.stages else {}
    small = {}  # small changes share one piece
    for name, table in tables.items():
        for rows in table.changes_in_pieces(since, PIECE_ROWS):
            if len(rows.slots) < PIECE_ROWS:
                small[name] = rows
            else:
                yield archive.pack(CHANGES, stages.write_changes({name: rows}))
    yield archive.pack(CHANGES, stages.write_changes(small))


def merge_changes(changes: list[bytes]) -> bytes:
    """Join stored changes that are given oldest first. Of each row, the newest wins."""
    merged = stages.merged(list(map(_load_changes, changes)))
    return archive.pack(CHANGES, stages.write_changes(merged))


def _load_changes(data: bytes) -> TableChanges:
    return archive.unpack(CHANGES, data, lambda _, content: stages.read_changes(content))
