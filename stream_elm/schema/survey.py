"""Derives the columns, and how to scale and fill them, from the rows of the window."""

from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints, Mask
from stream_elm.schema.batch import (
    ATTRIBUTE,
    FORM,
    HABIT,
    LEVEL,
    MEMBER,
    MOMENT,
    NUMBER,
    PLACE,
    PROFILE,
    STREAM,
    VECTOR,
    WORD,
    Entries,
)
from stream_elm.schema.encoder import LARGEST, Encoder, habit_place
from stream_elm.schema.encoders.vectors import signs
from stream_elm.schema.index import Tally
from stream_elm.schema.names import Names

MOST_COLUMNS = 1024
MOST_LEVELS = 128  # of one attribute; one that has more is a key
KEY_LEVELS = 4  # of a key that has a profile, which says more than a column for each level would
FEW_LEVELS = 16  # up to here, nodes can learn each level's habits from its own column
SMALL_ROWS = 4096  # with fewer, and only few levels, the tables add more noise than they tell
FEWEST_PLACES = 16  # that a vector is projected onto, however many other columns there are
LEVEL_SCALE = 0.5  # gives a level the code 1.4, about the distance between two typical numbers
LOGIT_SCALE = 2.0  # logits of ±4 then span what a typical number's codes do
WILD = 10.0  # times the median deviation; a larger deviation adds no more to the scale
MOST_LINKED = 96  # inferring missing values costs the cube of their number
LINK_ROWS = 1024  # enough to estimate correlations
LINK_SHRINKAGE = 0.05  # the least variance, as a share, that the other columns cannot explain


class Attributes(NamedTuple):
    """What the window showed of each attribute that has columns."""

    ids: Ints
    hits: Ints  # rows that hold it
    spans: Ints  # rows since the first of those
    sparse: Mask  # absent means zero


def survey(rows: Entries, retired: Ints, names: Names) -> tuple[Encoder, Attributes]:
    tally, fold = Tally.of(rows), 0
    chosen = _deserving(tally, rows.size, retired)
    vectors = tally.slots[chosen][tally.slots[chosen] & FORM == VECTOR]
    if len(chosen) > MOST_COLUMNS and len(vectors):
        room = MOST_COLUMNS - len(chosen) + len(vectors)
        fold = max(FEWEST_PLACES, room // len(np.unique(vectors & ATTRIBUTE)))
        tally = Tally.of(rows, fold)
        chosen = _deserving(tally, rows.size, retired)
    chosen = chosen[names.order(tally.slots[chosen] & ATTRIBUTE, len(tally.slots))]
    chosen = chosen[np.sort(np.argsort(-tally.counts[chosen], kind="stable")[:MOST_COLUMNS])]
    slots, forms = tally.slots[chosen], tally.slots[chosen] & FORM

    raw = _spread(rows, tally, chosen, fold)
    present = ~np.isnan(raw)
    sparse = _absent_means_zero(raw, present, forms != NUMBER)
    zeroed = sparse | (forms >= LEVEL)
    raw[zeroed] = np.nan_to_num(raw[zeroed])
    centre, scale = _centre_and_scale(raw)
    scale[(forms == LEVEL) | (forms == MEMBER)] = LEVEL_SCALE
    centre[forms >= PROFILE], scale[forms >= PROFILE] = 0, LOGIT_SCALE
    zero = np.arcsinh(np.where(zeroed, -centre, 0) / scale)
    usual = np.where(zeroed, zero, np.nan).astype(np.float32)
    unlinked = np.zeros(0, np.int64), np.zeros((0, 0))
    unfilled = Encoder.of(slots, tally.levels[chosen], centre, scale, usual, *unlinked, fold=fold)
    sample = rows.take(np.arange(rows.size - 1, -1, -max(1, rows.size // LINK_ROWS)))
    encoder = _with_filling(unfilled, unfilled.encode(sample))
    own = slots & ATTRIBUTE != STREAM
    return encoder, _by_attribute(slots[own] & ATTRIBUTE, present[own], sparse[own])


def _by_attribute(owners: Ints, present: Mask, sparse: Mask) -> Attributes:
    """An attribute's columns are neighbours."""
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    if not len(firsts):
        return Attributes(owners, firsts, firsts, sparse)
    if len(firsts) < len(owners):
        present = np.array([part.any(axis=0) for part in np.split(present, firsts[1:])])
    spans = present.shape[1] - present.argmax(axis=1)
    return Attributes(owners[firsts], present.sum(axis=1), spans, sparse[firsts])


def keys_among(tally: Tally) -> Ints:
    """The attributes that have more than a few levels."""
    slots, levels = np.unique(tally.slots[tally.slots & FORM == LEVEL], return_counts=True)
    return np.asarray(slots[levels > FEW_LEVELS] & ATTRIBUTE)


def _deserving(tally: Tally, n_rows: int, retired: Ints) -> Ints:
    """The entries that recur often enough to deserve a column, by slot and level."""
    slots, counts = tally.slots, tally.counts
    forms, owners = slots & FORM, slots & ATTRIBUTE
    least = 1 if n_rows < 8 else max(2, n_rows // 1024)
    good = (counts >= least) & (forms != WORD) & (forms != MOMENT) & ~np.isin(owners, retired)
    numbers = habit_place(slots[good & (forms == NUMBER)])
    good &= (forms != HABIT) | np.isin(slots & PLACE, numbers)
    leveled = (forms == LEVEL) | (forms == MEMBER)
    if n_rows < SMALL_ROWS and not (len(keys_among(tally)) or np.isin(forms, (WORD, MEMBER)).any()):
        good &= forms < HABIT
    for owner in np.unique(owners[good & (forms >= LEVEL)]).tolist():
        own = owners == owner
        levels = np.flatnonzero(own & leveled)
        profiled = 4 * counts[own & (forms == PROFILE)].max(initial=0) > counts[levels].sum()
        most = KEY_LEVELS if profiled and len(levels) > MOST_LEVELS else MOST_LEVELS
        good[levels[np.lexsort((tally.levels[levels], -counts[levels]))[most:]]] = False
        if len(levels) <= FEW_LEVELS:
            good[own & (forms == HABIT)] = False
    chosen = np.flatnonzero(good)
    return chosen[np.lexsort((tally.levels[chosen], slots[chosen]))]


def _spread(rows: Entries, tally: Tally, chosen: Ints, fold: int) -> Floats:
    """Columns × rows, NaN where absent."""
    _, slots, values = rows.tight()
    column_of = np.full(len(tally.slots) + 1, len(chosen))  # a last column takes all the rest
    column_of[chosen] = np.arange(len(chosen))
    cells = column_of[tally.of_entry] * rows.size + rows.rows()
    values = values.clip(-LARGEST, LARGEST)
    if fold:
        values *= np.where(slots & FORM == VECTOR, signs(slots & PLACE), 1)
        values = np.bincount(cells, values)[cells]
    raw = np.full((len(chosen) + 1, rows.size), np.nan)
    raw.ravel()[cells] = values
    levels = np.flatnonzero(tally.levels[chosen])
    raw[levels] = np.where(np.isnan(raw[levels]), np.nan, 1)
    return raw[:-1]


def _absent_means_zero(raw: Floats, present: Mask, other: Mask) -> Mask:
    """Spot sparse input, such as word counts or `{"clicked": 1}`, which never spells out a zero.

    `other` marks the columns that are not plain numbers.
    """
    hits = present.sum(axis=1)
    if (other | (hits == raw.shape[1])).all():
        return np.zeros(len(raw), bool)
    gaps = (present[:, :-1] > present[:, 1:]).sum(axis=1)
    positive = ~other & ((raw > 0).sum(axis=1) == hits)
    counts = ((raw == np.rint(raw)).sum(axis=1) == hits) & (4 * (raw == 1).sum(axis=1) >= hits)
    scattered = positive & (4 * hits < raw.shape[1]) & (2 * gaps >= hits)
    bag_of_words = scattered.sum() > max(4, (~other).sum() / 2)
    return np.asarray(positive & (bag_of_words | (counts & (gaps >= 2))))


def _centre_and_scale(raw: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and a root mean square deviation that one wild value cannot inflate."""
    columns = np.arange(len(raw))
    ordered = np.sort(raw, axis=1)
    hits = raw.shape[1] - np.isnan(ordered).sum(axis=1)
    centre = ordered[columns, (hits - 1) // 2]
    ordered -= centre[:, None]
    deviations = np.abs(ordered, out=ordered)
    deviations.sort(axis=1)
    typical = deviations[columns, (hits + (deviations == 0).sum(axis=1) - 1) // 2]
    constant = typical == 0
    typical[constant] = 1
    np.minimum(deviations, WILD * typical[:, None], out=deviations)
    deviations /= typical[:, None]
    np.fmax(deviations, 0, out=deviations)
    scale = typical * np.sqrt(np.einsum("ij,ij->i", deviations, deviations) / hits)
    return centre, np.where(constant, 1.0, np.maximum(scale, 1 / LARGEST))


def _with_filling(encoder: Encoder, codes: Floats) -> Encoder:
    """Add the means and correlations of the columns that can be missing, from codes with NaN."""
    fillable = np.flatnonzero(np.isnan(encoder.usual))
    codes = codes[:, fillable].astype(np.float64)
    present = ~np.isnan(codes)
    hits = np.maximum(present.sum(axis=0), 1)
    means = np.where(present, codes, 0).sum(axis=0) / hits
    usual = encoder.usual.copy()
    usual[fillable] = means

    centred = np.where(present, codes - means, 0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / hits)
    linked = np.flatnonzero(spread > 1e-3)
    if not 1 < len(linked) <= MOST_LINKED:
        return encoder._replace(usual=usual)
    standard, seen = centred[:, linked] / spread[linked], present[:, linked].astype(np.float64)
    correlation = standard.T @ standard / (seen.T @ seen + len(linked))
    np.fill_diagonal(correlation, 1)
    # Each pair was measured on its own rows, so the matrix need not be positive definite.
    variances, axes = np.linalg.eigh(correlation)
    floor = LINK_SHRINKAGE + max(0, -variances[0])
    precision = (axes / (np.maximum(variances, 0) + floor)) @ axes.T
    precision /= np.outer(spread[linked], spread[linked])
    return encoder._replace(usual=usual, linked=fillable[linked], precision=precision)
