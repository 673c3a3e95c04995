"""The guard, its rules, and the ceiling on alerts."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from stream_elm.decision import ceiling
from stream_elm.decision.ceiling import Ceiling
from stream_elm.features.table import Table, TableRows
from stream_elm.fields import (
    LARGEST_COUNT,
    Array,
    ById,
    Field,
    Flag,
    FloatArray,
    Inline,
    IntArray,
    ListOf,
    Maybe,
    Plain,
    Real,
    Record,
    Sizes,
    Whole,
    require,
)
from stream_elm.formats.records.history import OBSERVED_ROWS
from stream_elm.formats.records.stages import table_record
from stream_elm.guard import cells, lines, watch
from stream_elm.guard.guard import Guard
from stream_elm.guard.held import HeldRules
from stream_elm.guard.rules import LinearMap, MendingRules, Quarantine, Route
from stream_elm.guard.state import Episode, GuardState
from stream_elm.guard.watch import RECENT_ROWS, StreamWatch
from stream_elm.rows.forms import ATTRIBUTE

_ID = Whole(most=2**63 - 1)
_SIGNED = Real(least=-math.inf)
_CELLS = table_record(cells.OF_ENTITIES)


def _sizes(stored: Any) -> tuple[float, float]:
    least, most = stored
    return float(least), float(most)


def _rules(quarantines: list[Quarantine], **others: Any) -> MendingRules:
    return MendingRules(quarantines=tuple(quarantines), **others)


def _check_rules(rules: MendingRules, _: Sizes) -> None:
    ends = {*rules.routes, *(route.target for route in rules.routes.values())}
    require(ends <= rules.names.keys(), "names")
    require(all(isinstance(name, Hashable) for name in rules.names.values()), "names")
    require(all(each.slope for each in rules.maps.values()), "maps")


QUARANTINE = Record(
    Quarantine,
    {
        "feature": _ID,
        "entity": Maybe(Plain(str)),
        "only_value": Maybe(_SIGNED),
        "trusted_sizes": Maybe(Plain(_sizes)),
    },
)

RULES = Record(
    _rules,
    {
        "routes": ById(Record(Route, {"target": _ID, "is_restart": Flag()})),
        "maps": ById(Record(LinearMap, {"slope": _SIGNED, "intercept": _SIGNED})),
        "quarantines": ListOf(QUARANTINE),
        "names": ById(Plain()),
    },
    _check_rules,
)


class _Cells(Field):
    """A table, which is small enough to be stored whole."""

    def write(self, value: Table) -> Any:
        return _CELLS.write(value.changes())

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return _CELLS.read(stored, sizes)


def _watch(cells: TableRows | None, clock: Any, **others: Any) -> StreamWatch:
    table = None
    require((cells is None) == (clock[watch.KEY] == watch.NO_KEY), "cells")
    if cells is not None:
        table = Table(watch.shape_of_cells(clock[watch.KEY]))
        require(cells.slots.max(initial=0) < table.shape.n_slots, "cells")
        table.put(cells)
    return StreamWatch(cells=table, clock=clock, **others)


def _check_watch(stored: StreamWatch, _: Sizes) -> None:
    require(len(np.unique(stored.features)) == len(stored.features), "features")
    require(set((stored.features & ATTRIBUTE).tolist()) <= stored.names.keys(), "names")
    require(0 <= stored.n_rows <= LARGEST_COUNT and stored.key >= watch.ENTITIES, "clock")
    require(not stored.counts[:, lines.SIGNALS].any(), "counts")
    require(not (np.isinf(stored.recent).any() or np.isinf(stored.owners).any()), "recent")


WATCH = Record(
    _watch,
    {
        "features": IntArray("lines"),
        "counts": FloatArray("lines", lines.N_COUNTS),
        # These three hold NaN for what is not known.
        "limits": Array(np.float64, "lines", lines.N_LIMITS),
        "recent": Array(np.float64, RECENT_ROWS, "lines"),
        "owners": Array(np.float64, RECENT_ROWS),
        "clock": IntArray(3),
        "cells": Maybe(_Cells()),
        "names": ById(Plain()),
    },
    _check_watch,
)

EPISODE = Record(
    Episode, {"first_row": Whole(), "n_before": Whole(), "old_values": FloatArray(None)}
)


def _check_state(state: GuardState, _: Sizes) -> None:
    faulty = state.watch.features[state.watch.counts[:, lines.FAULT] != lines.HEALTHY]
    require(set(faulty.tolist()) <= state.episodes.keys(), "episodes")


GUARD_STATE = Record(
    GuardState,
    {"watch": WATCH, "rules": RULES, "episodes": ById(EPISODE), "last_used": ById(Whole())},
    _check_state,
)

HELD_RULES = Record(
    HeldRules,
    {"rows": OBSERVED_ROWS, "versions": ListOf(RULES), "n_versions": Whole(), "n_waiting": Whole()},
)

GUARD = Record(
    Guard,
    {
        "acts": Flag(),
        "state": Inline(GUARD_STATE),
        "held": Maybe(HELD_RULES),
        "n_ahead": Whole(),
    },
)


def _check_ceiling(stored: Ceiling, sizes: Sizes) -> None:
    require(0 < stored.rate < 1 and stored.positive < sizes["classes"])
    require(len(stored.margins) and 0 <= stored.state[ceiling.N_EVENTS] <= LARGEST_COUNT)


CEILING = Record(
    Ceiling.of,
    {
        "rate": Real(),
        "positive": Whole(),
        "margins": FloatArray(None),
        "state": FloatArray(ceiling.N_STATE),
    },
    _check_ceiling,
)
