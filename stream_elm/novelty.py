"""Looks in the latest rows for what the hidden nodes cannot see yet."""

import numpy as np

from stream_elm.network.arrays import Ints
from stream_elm.network.memory import Memory
from stream_elm.schema.vocabulary import Vocabulary
from stream_elm.schema.window import Window

SUPPORT = 32  # rows of a mini-batch that must hold something new before it gets nodes
WAKING_SHARE = 0.25  # of a mini-batch, in which a constant column must vary to get nodes at once


def strangers(window: Window, rows: int, vocabulary: Vocabulary, columns: Ints) -> Ints:
    """The attributes whose numbers or levels are common in the latest rows, but have no column."""
    counts = np.bincount(window.entries(rows), None, len(vocabulary.keys))
    counts[columns] = 0
    return vocabulary.owners[np.flatnonzero(counts >= SUPPORT)]


def woken(memory: Memory, rows: int, flat: Ints) -> bool:
    """Whether one of the columns that used to be constant varies in the latest rows."""
    if not len(flat):
        return False
    varying = np.count_nonzero(memory.latest(rows)[0][:, flat], axis=0)
    return bool(varying.max() >= max(SUPPORT, WAKING_SHARE * rows))


def arriving(window: Window, vocabulary: Vocabulary, attributes: Ints) -> bool:
    """Whether one of these attributes is in most of the very latest rows, so not merely rare."""
    counts = np.bincount(vocabulary.owners[window.entries(SUPPORT)], None, len(vocabulary.keys))
    return bool((2 * counts[attributes] >= SUPPORT).any())
