"""The feature stages. Their tables' rows stand apart, so that they can be stored by changes."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stream_elm.features.chain import STAGES, StageChain
from stream_elm.features.delayed import DelayedChain
from stream_elm.features.history.stage import History
from stream_elm.features.stage import FeatureStage
from stream_elm.features.table import Table, TableRows, TableShape
from stream_elm.fields import (
    LARGEST_COUNT,
    Document,
    Fields,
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
from stream_elm.formats.records.history import HISTORY_FIELDS
from stream_elm.formats.records.rows import StoredRows
from stream_elm.rows.labelled import RowLog

TableChanges = dict[str, TableRows]  # by the table's name

_Stage = TypeVar("_Stage", bound=FeatureStage)

_CLOCK = {"clock": Whole(attribute="mark")}
_WAITING_ROWS = StoredRows(has_notes=True)


def _all_kinds() -> list[type[FeatureStage]]:
    return [*STAGES, History]


def _shapes() -> dict[str, TableShape]:
    return {name: shape for kind in _all_kinds() for name, shape in kind.TABLES.items()}


def table_record(shape: TableShape) -> Record:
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
    return {name: table_record(shapes[name]).write(rows) for name, rows in changes.items()}


def read_changes(document: Document) -> TableChanges:
    """Read the rows of some tables. A table that is left out has no changes."""
    shapes = _shapes()
    return read_fields({name: table_record(shapes[name]) for name in document}, document, {})


def _fields_of(stage: FeatureStage) -> Fields:
    return HISTORY_FIELDS if isinstance(stage, History) else stage.FIELDS


def write_chain(chain: StageChain | None, with_rows: bool) -> Document:
    """Return each stage's document under its name, or None there if the stages know nothing."""
    document: Document = {kind.NAME: None for kind in _all_kinds()}
    if not (chain and chain.mark):
        return document
    for stage in chain.all_stages():
        rows = write_changes(changes_of(stage.tables, since=0)) if with_rows else None
        own = write_fields(_fields_of(stage), stage)
        document[stage.NAME] = write_fields(_CLOCK, chain) | own | {"rows": rows}
    return document


def read_chain(
    document: Document, changes: Sequence[TableChanges] = (), onto: StageChain | None = None
) -> StageChain | None:
    """Read the stages, and apply the changes to their tables, or to a copy of those of `onto`."""
    if all(document[kind.NAME] is None for kind in _all_kinds()):
        return None
    chain = copy.deepcopy(onto) or StageChain.new()
    has_rows = bool(changes or onto)
    chain.stages = [_read_stage(document, stage, has_rows) for stage in chain.stages]
    if document[History.NAME] is None:
        chain.history = None
    else:
        chain.history = _read_stage(document, chain.history or History.new(chain.clock), has_rows)
    for each in changes:
        _apply(each, chain.tables())
    return chain


def _read_stage(document: Document, stage: _Stage, has_rows: bool) -> _Stage:
    """Return the stage with its stored state. `has_rows` says that its tables' rows come apart."""
    stored = document[stage.NAME]
    if stored is None:
        return stage
    with inside(stage.NAME):
        stage.clock[0] = read_fields(_CLOCK, stored, {})["mark"]
        if stored["rows"] is None:
            require(has_rows, "rows")
        else:
            _apply(read_changes(stored["rows"]), stage.tables)
        return replace(stage, **read_fields(_fields_of(stage), stored, {}))


def _apply(changes: TableChanges, tables: dict[str, Table]) -> None:
    """Put rows into these tables. Rows of a stage that has since been dropped are passed over."""
    for name in changes.keys() & tables.keys():
        tables[name].put_if_different(changes[name])


def write_delayed(delayed: DelayedChain) -> Document:
    waiting = _WAITING_ROWS.write(delayed.waiting())
    return write_chain(delayed.chain, with_rows=True) | {"waiting": waiting}


def read_delayed(document: Document, sizes: Sizes) -> DelayedChain:
    waiting = read_fields({"waiting": _WAITING_ROWS}, document, sizes)["waiting"]
    require((waiting.positions[1:] >= waiting.positions[:-1]).all(), "waiting")
    return DelayedChain(read_chain(document) or StageChain.new(), RowLog(waiting))
