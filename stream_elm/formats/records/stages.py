"""The feature stages. Their tables' rows stand apart, so that they can be stored by changes."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_elm.features.chain import STAGES, StageChain
from stream_elm.features.delayed import DelayedChain
from stream_elm.features.stage import NOTE
from stream_elm.features.table import Table, TableRows, TableShape
from stream_elm.fields import (
    LARGEST_COUNT,
    Document,
    FloatArray,
    IntArray,
    Record,
    Sizes,
    Whole,
    inside,
    read_fields,
    require,
    write_fields,
)
from stream_elm.formats.records.rows import StoredRows
from stream_elm.rows.labelled import RowLog

TableChanges = dict[str, TableRows]  # by the table's name

_CLOCK = {"clock": Whole(attribute="mark")}
_WAITING_ROWS = StoredRows(least_label=NOTE)


def _shapes() -> dict[str, TableShape]:
    return {name: shape for kind in STAGES for name, shape in kind.TABLES.items()}


def _table_record(shape: TableShape) -> Record:
    def check(rows: TableRows, _: Sizes) -> None:
        require((rows.slots[1:] > rows.slots[:-1]).all(), "slots")
        if shape.check:
            shape.check(rows)

    fields = {
        "slots": IntArray("rows", below=shape.n_slots, dtype=np.int32),
        "keys": IntArray("rows"),
        "stamps": IntArray("rows", below=LARGEST_COUNT),
        "data": FloatArray("rows", shape.width, single=True),
    }
    return Record(TableRows, fields, check)


def changes_of(tables: dict[str, Table], since: int) -> TableChanges:
    """Return the rows of these tables that were written after the clock read `since`."""
    return {name: table.changes(since) for name, table in tables.items()}


def merged(changes: Sequence[TableChanges]) -> TableChanges:
    """Join changes that are given oldest first."""
    names = dict.fromkeys(name for each in changes for name in each)
    return {
        name: TableRows.merged([each[name] for each in changes if name in each]) for name in names
    }


def write_changes(changes: TableChanges) -> Document:
    shapes = _shapes()
    return {name: _table_record(shapes[name]).write(rows) for name, rows in changes.items()}


def read_changes(document: Document) -> TableChanges:
    """Read the rows of some tables. A table that is left out has no changes."""
    shapes = _shapes()
    return read_fields({name: _table_record(shapes[name]) for name in document}, document, {})


def write_chain(chain: StageChain | None, with_rows: bool) -> Document:
    """Return each stage's document under its name, or None there if the stages know nothing."""
    if not (chain and chain.mark):
        return {kind.NAME: None for kind in STAGES}
    document = {}
    for stage in chain.stages:
        rows = write_changes(changes_of(stage.tables, since=0)) if with_rows else None
        own = write_fields(stage.FIELDS, stage)
        document[stage.NAME] = write_fields(_CLOCK, chain) | own | {"rows": rows}
    return document


def read_chain(
    document: Document, changes: Sequence[TableChanges] = (), onto: StageChain | None = None
) -> StageChain | None:
    """Read the stages, and apply the changes to their tables, or to a copy of those of `onto`."""
    if all(document[kind.NAME] is None for kind in STAGES):
        return None
    chain = copy.deepcopy(onto) or StageChain.new()
    for index, stage in enumerate(chain.stages):
        stored = document[stage.NAME]
        if stored is None:
            continue
        with inside(stage.NAME):
            chain.clock[0] = read_fields(_CLOCK, stored, {})["mark"]
            chain.stages[index] = replace(stage, **read_fields(stage.FIELDS, stored, {}))
            if stored["rows"] is None:
                require(changes or onto, "rows")
            else:
                _apply(read_changes(stored["rows"]), stage.tables)
    for each in changes:
        _apply(each, chain.tables())
    return chain


def _apply(changes: TableChanges, tables: dict[str, Table]) -> None:
    for name, rows in changes.items():
        tables[name].put(rows)


def write_delayed(delayed: DelayedChain) -> Document:
    waiting = _WAITING_ROWS.write(delayed.waiting())
    return write_chain(delayed.chain, with_rows=True) | {"waiting": waiting}


def read_delayed(document: Document, sizes: Sizes) -> DelayedChain:
    waiting = read_fields({"waiting": _WAITING_ROWS}, document, sizes)["waiting"]
    require((waiting.positions[1:] >= waiting.positions[:-1]).all(), "waiting")
    return DelayedChain(read_chain(document) or StageChain.new(), RowLog(waiting))
