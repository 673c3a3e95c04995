"""The entries that history adds to a row: where they are, and how they are kept small.

They come last in a derived row, and there can be a hundred. At 16 bytes each, they would be most
of a pending event. But their values are rounded to half precision, and their features come in runs
of consecutive numbers, which belong to a few attributes. So an entry needs about 3 bytes.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_elm.serving import ATTRIBUTE, FORM, HISTORY, Batch, Entries, starts_of

HALF = np.dtype("<f2")
_FEATURE = np.dtype("<i8")
# A run of features: its attribute's place in a list, the first feature's index, and their number.
# A byte is enough for either count, since a row has fewer than 256 of history's entries.
_RUN = np.dtype([("attribute", "u1"), ("index", "<u2"), ("length", "u1")])


class ShortFeatures(NamedTuple):
    """One row's features of history, as they are stored."""

    attributes: bytes  # each id once
    runs: bytes


def are_history(features: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Say of each feature whether history derived it."""
    found: NDArray[np.bool_] = features & FORM == HISTORY
    return found


def first_of(features: NDArray[np.int64]) -> int:
    """Return where history's entries begin among one row's, which is the end if there are none."""
    others = np.flatnonzero(~are_history(features))
    return int(others[-1]) + 1 if len(others) else 0


def only_history(rows: Batch) -> Entries:
    """Return each row's entries of history."""
    entries = rows.entries.trimmed()
    return _chosen(entries, are_history(entries.features))


def without_history(rows: Batch) -> Batch:
    """Return the rows with all their entries but history's."""
    entries = rows.entries.trimmed()
    return rows._replace(entries=_chosen(entries, ~are_history(entries.features)))


def _chosen(entries: Entries, is_kept: NDArray[np.bool_]) -> Entries:
    kept_before = starts_of(is_kept.astype(np.int64))
    return Entries(kept_before[entries.starts], entries.features[is_kept], entries.values[is_kept])


@functools.lru_cache(256)
def shortened(packed_features: bytes) -> ShortFeatures:
    """Return the short form of one row's features of history. Most rows have the same."""
    features = np.frombuffer(packed_features, _FEATURE)
    firsts = np.flatnonzero(np.diff(features, prepend=0) != 1)
    attributes, places = np.unique(features[firsts] & ATTRIBUTE, return_inverse=True)
    runs = np.empty(len(firsts), _RUN)
    runs["attribute"] = places
    runs["index"] = features[firsts] & ~(ATTRIBUTE | FORM)
    runs["length"] = np.diff(firsts, append=len(features))
    return ShortFeatures(attributes.astype(_FEATURE).tobytes(), runs.tobytes())


@functools.lru_cache(256)
def lengthened(short: ShortFeatures) -> bytes:
    """Undo `shortened`. Raises ValueError if the short form is damaged."""
    attributes = np.frombuffer(short.attributes, _FEATURE).tolist()
    features: list[int] = []
    for place, index, length in np.frombuffer(short.runs, _RUN).tolist():
        if place >= len(attributes):
            raise ValueError("a column of history has no attribute")
        first = attributes[place] & ATTRIBUTE | HISTORY | index
        features += range(first, first + length)
    return np.array(features, _FEATURE).tobytes()
