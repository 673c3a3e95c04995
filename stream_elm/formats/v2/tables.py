"""The large tables. Their rows stand apart from the rest, so that they can be stored by changes."""

import copy
from collections.abc import Sequence

import numpy as np

from stream_elm.formats.integrity import LARGEST_COUNT, Fields
from stream_elm.formats.v2.experts import Document
from stream_elm.model.labels import MAX_CLASSES
from stream_elm.tables import state
from stream_elm.tables.table import Rows
from stream_elm.tables.tables import Tables

Changes = tuple[Rows, Rows]  # of the keys, and of the tokens
_SHAPES = {
    "keys": (state.KEY_SLOTS, state.KEY_WIDTH),
    "tokens": (state.TOKEN_SLOTS, state.TOKEN_WIDTH),
}


def changes_of(tables: Tables | None, since: int) -> Changes:
    tables = tables or Tables()
    return tables.keys.changes(since), tables.tokens.changes(since)


def merged(changes: Sequence[Changes]) -> Changes:
    keys, tokens = (Rows.merged([each[at] for each in changes]) for at in (0, 1))
    return keys, tokens


def write_changes(changes: Changes) -> Document:
    return {
        name: {"slots": rows.slots, "keys": rows.keys, "stamps": rows.stamps, "data": rows.data}
        for name, rows in zip(_SHAPES, changes, strict=True)
    }


def read_changes(fields: Fields) -> Changes:
    keys, tokens = (_read_rows(fields.part(name), *shape) for name, shape in _SHAPES.items())
    return keys, tokens


def _read_rows(fields: Fields, n_slots: int, width: int) -> Rows:
    slots = fields.ints("slots", None, below=n_slots, dtype=np.int32)
    fields.require("slots", (slots[1:] > slots[:-1]).all())
    data = fields.floats("data", len(slots), width, single=True)
    fields.require("data", data[:, state.SQUARES].min(initial=0) >= 0)
    stamps = fields.ints("stamps", len(slots), below=LARGEST_COUNT)
    return Rows(slots, fields.ints("keys", len(slots)), stamps, data)


def write_tables(tables: Tables | None, with_rows: bool) -> Document | None:
    if not (tables and tables.clock):
        return None
    return {
        "clock": tables.clock,
        "classes": int(tables.counters[state.N_CLASSES]),
        "stream": tables.stream,
        "habits": tables.habits,
        "rows": write_changes(changes_of(tables, 0)) if with_rows else None,
    }


def read_tables(
    fields: Fields, changes: Sequence[Changes] = (), onto: Tables | None = None
) -> Tables:
    tables = copy.deepcopy(onto) or Tables()
    tables.counters = np.array([fields.whole("clock"), fields.whole("classes", most=MAX_CLASSES)])
    tables.stream = fields.floats("stream", state.MOST_CHANNELS, state.STREAM_WIDTH)
    tables.habits = fields.ints("habits", state.N_HABITS)
    if own := fields.optional("rows"):
        changes = [read_changes(own), *changes]
    fields.require("rows", changes or onto)
    for keys, tokens in changes:
        tables.keys.put(keys)
        tables.tokens.put(tokens)
    return tables
