"""What kind of value each attribute holds, as users are told it."""

from collections.abc import Hashable

import numpy as np

from stream_elm.schema import batch as forms
from stream_elm.schema.batch import ATTRIBUTE, FORM, PLACE, Batch, Entries
from stream_elm.schema.index import Tally
from stream_elm.schema.survey import MOST_LEVELS

KINDS = ("number", "category", "key", "text", "time", "set", "vector", "unused")
EVIDENCE = 64  # values; fewer say little about whether they repeat
MOST_ATTRIBUTES = 2048  # the commonest


def kinds_by_id(entries: Entries) -> dict[int, str]:
    tally = Tally.of(entries)
    chosen = np.flatnonzero((tally.slots & PLACE == 0) & (tally.slots & ATTRIBUTE != forms.STREAM))
    slots, places, distinct = np.unique(tally.slots[chosen], False, True, True)
    totals = np.bincount(places, tally.counts[chosen], len(slots))
    found: dict[int, dict[int, tuple[float, int]]] = {}
    for at in np.argsort(-totals, kind="stable")[: 4 * MOST_ATTRIBUTES].tolist():
        slot = int(slots[at])
        found.setdefault(slot & ATTRIBUTE, {})[slot & FORM] = totals[at], distinct[at]
    return {own: _kind(seen) for own, seen in list(found.items())[:MOST_ATTRIBUTES]}


def kinds_of(batch: Batch) -> dict[Hashable, str]:
    """As far as these rows alone can show."""
    return {batch.names[own]: kind for own, kind in kinds_by_id(batch.entries).items()}


def _kind(seen: dict[int, tuple[float, int]]) -> str:
    """From how many entries of each form there are, and how many of them are distinct."""
    names = {
        forms.NUMBER: "number",
        forms.CLOCK: "time",
        forms.MEMBER: "set",
        forms.VECTOR: "vector",
    }
    commonest = max((*names, forms.LEVEL), key=lambda form: seen.get(form, (0, 0)))
    if commonest != forms.LEVEL:
        return names[commonest]
    values, levels = seen[forms.LEVEL]
    if 2 * seen.get(forms.WORD, (0, 0))[0] > values and 2 * levels > values:
        return "text"
    if values >= EVIDENCE and levels == values and forms.PROFILE not in seen:
        return "unused"
    return "key" if levels > min(MOST_LEVELS, max(EVIDENCE, values) / 2) else "category"
