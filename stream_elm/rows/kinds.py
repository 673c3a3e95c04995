"""Tells what kind of value each attribute holds, in the words that users are shown."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from stream_elm.rows import forms
from stream_elm.rows.batch import Batch, Entries
from stream_elm.rows.forms import ATTRIBUTE, FORM, INDEX, WHOLE_STREAM
from stream_elm.rows.index import Tally
from stream_elm.rows.survey import MOST_LEVELS

KINDS = ("number", "category", "key", "text", "time", "set", "vector", "unused")
LEAST_EVIDENCE = 64  # values of an attribute; fewer say little about whether they repeat
MOST_ATTRIBUTES = 2048  # only the commonest get a kind

# Levels are left out, since they can be any of four kinds.
_KIND_OF_FORM = {
    forms.NUMBER: "number",
    forms.TIME: "time",
    forms.MEMBER: "set",
    forms.VECTOR: "vector",
}


class _FormUse(NamedTuple):
    """How many entries of one form an attribute has, and how many of them are distinct."""

    entries: float
    distinct: int


_NO_USE = _FormUse(0, 0)


def kinds_of(batch: Batch) -> dict[Hashable, str]:
    """Return each attribute's kind by name, as far as these rows alone can show it."""
    kinds = kinds_by_id(batch.entries)
    return {batch.names[attribute]: kind for attribute, kind in kinds.items()}


def kinds_by_id(entries: Entries) -> dict[int, str]:
    """Return each attribute's kind, the commonest attribute first."""
    tally = Tally.of(entries)
    # A value that gives several entries of one form is counted by the one with index 0.
    counted = (tally.features & INDEX == 0) & (tally.features & ATTRIBUTE != WHOLE_STREAM)
    counted &= ~np.isin(tally.features & FORM, (forms.MOMENT, forms.HISTORY))
    features, indexes, n_distinct = np.unique(
        tally.features[counted], return_inverse=True, return_counts=True
    )
    n_entries = np.bincount(indexes, tally.counts[counted], len(features))

    uses: dict[int, dict[int, _FormUse]] = defaultdict(dict)
    commonest_first = np.argsort(-n_entries, kind="stable")
    for index in commonest_first[: 4 * MOST_ATTRIBUTES].tolist():
        feature = int(features[index])
        uses[feature & ATTRIBUTE][feature & FORM] = _FormUse(n_entries[index], n_distinct[index])
    return {attribute: _kind(uses[attribute]) for attribute in list(uses)[:MOST_ATTRIBUTES]}


def _kind(uses: dict[int, _FormUse]) -> str:
    """Return one attribute's kind, from its use of each form."""
    commonest = max((*_KIND_OF_FORM, forms.LEVEL), key=lambda form: uses.get(form, _NO_USE))
    if commonest != forms.LEVEL:
        return _KIND_OF_FORM[commonest]

    n_values, n_levels = uses[forms.LEVEL]
    has_words = 2 * uses.get(forms.WORD, _NO_USE).entries > n_values
    if has_words and 2 * n_levels > n_values:
        return "text"
    never_repeats = n_levels == n_values and forms.PROFILE not in uses
    if never_repeats and n_values >= LEAST_EVIDENCE:
        return "unused"
    if n_levels > min(MOST_LEVELS, max(LEAST_EVIDENCE, n_values) / 2):
        return "key"
    return "category"
