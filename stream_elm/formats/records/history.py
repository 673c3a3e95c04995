"""History's plan and small state, and the observed rows that wait to be learned."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from stream_elm.features import observed
from stream_elm.features.history.groups import FAMILIES, PACE, Group, TrendScaling
from stream_elm.features.history.plan import MOST_PARTNERS, HistoryPlan, PlannedGroup
from stream_elm.features.history.planning import MOST_GROUPS
from stream_elm.features.history.sample import EventSample
from stream_elm.features.history.stage import MOST_ENTRIES, Preference
from stream_elm.features.history.timing import TIMING_SIZE
from stream_elm.features.observed import ObservedRows, WaitingRows
from stream_elm.fields import (
    LARGEST_COUNT,
    LARGEST_DOUBLE,
    ById,
    Fields,
    FloatArray,
    Inline,
    IntArray,
    ListOf,
    Plain,
    Real,
    Record,
    Sizes,
    Whole,
    require,
)
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.rows.batch import Entries
from stream_elm.rows.forms import ATTRIBUTE

_LARGEST_ID = 2**63 - 1


def _check_group(group: Group, _: Sizes) -> None:
    require(group.key & ATTRIBUTE == group.key and group.other & ATTRIBUTE == group.other, "key")
    require((group.key == group.other) == (group.family == PACE), "other")


GROUP = Record(
    Group,
    {
        "family": Whole(most=len(FAMILIES) - 1),
        "key": Whole(most=_LARGEST_ID),
        "other": Whole(most=_LARGEST_ID),
    },
    _check_group,
)

SCALING = Record(
    TrendScaling, {"centre": Real(least=-LARGEST_DOUBLE), "scale": Real(1e-200), "log_unit": Real()}
)

PLANNED_GROUP = Record(
    PlannedGroup,
    {
        "group": Inline(GROUP),
        "scaling": Inline(SCALING),
        "partner_place": Whole(most=MOST_PARTNERS - 1),
    },
)


def _check_plan(plan: HistoryPlan, _: Sizes) -> None:
    require(len(plan.groups) == len(plan.planned), "groups")
    counts = Counter(group.family for group in plan.groups.values())
    require(all(count <= MOST_GROUPS[family] for family, count in counts.items()), "groups")


PLAN = Record(
    HistoryPlan,
    {
        "groups": ListOf(PLANNED_GROUP, "groups", attribute="planned"),
        "clock_attribute": Whole(most=_LARGEST_ID, attribute="clock"),
        "names": ById(Plain()),
    },
    _check_plan,
)


def _ids(stored: Any) -> tuple[int, ...]:
    return tuple(map(int, stored))


def _set_of_ids(stored: Any) -> frozenset[int]:
    return frozenset(_ids(stored))


PREFERENCE = Record(
    Preference, {"in_use": Plain(_set_of_ids), "queue": Plain(_ids), "resting": Plain(_set_of_ids)}
)


def _check_starts(starts: Ints, n_entries: int) -> None:
    require(len(starts) and starts[0] == 0 and starts[-1] == n_entries, "starts")
    require((starts[1:] >= starts[:-1]).all(), "starts")


def _sample(
    starts: Ints, features: Ints, values: Floats, own_names: dict[int, Hashable]
) -> EventSample:
    _check_starts(starts, len(features))
    return EventSample.of(Entries(starts, features, values), own_names)


SAMPLE = Record(
    _sample,
    {
        "starts": IntArray(None, attribute="events.starts"),
        "features": IntArray("entries", attribute="events.features"),
        "values": FloatArray("entries", attribute="events.values"),
        "names": ById(Plain(), attribute="own_names"),
    },
)

# `History` cannot declare these itself, since they are made of records.
HISTORY_FIELDS: Fields = {
    "plan": Inline(PLAN),
    "timing": FloatArray(TIMING_SIZE),
    "pooled": FloatArray("groups", 2, least=0),
    "events": Whole(attribute="n_events"),
    "ticks": Whole(attribute="n_ticks"),
    "sample": SAMPLE,
    "preference": PREFERENCE,
}


def _check_waiting(rows: WaitingRows, _: Sizes) -> None:
    _check_starts(rows.starts, len(rows.features))
    require(len(rows.starts) == len(rows.lines) + 1, "starts")
    require(np.diff(rows.starts).max(initial=0) <= MOST_ENTRIES, "starts")
    counts = rows.lines[:, observed.LEARNED_BEFORE :]
    require(counts.min(initial=0) >= 0 and counts.max(initial=0) < LARGEST_COUNT, "lines")


WAITING_ROWS = Record(
    WaitingRows,
    {
        "lines": IntArray(None, observed.N_STORED),
        "starts": IntArray(None),
        "features": IntArray("entries"),
        "values": FloatArray("entries", single=True),
        "all_rows": Whole(),
        "all_entries": Whole(),
    },
    _check_waiting,
)

OBSERVED_ROWS = Record(
    ObservedRows,
    {"waiting": Inline(WAITING_ROWS), "delays": IntArray(observed.N_DELAYS)},
)
