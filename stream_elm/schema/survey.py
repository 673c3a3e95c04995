"""Derives the columns, and how to scale and fill them, from the rows of the replay window."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints, Mask, kernel
from stream_elm.schema.encoder import LARGEST, Encoder
from stream_elm.schema.vocabulary import Rows, Vocabulary, index_of

MOST_COLUMNS = 1024
MOST_LEVELS = 128  # of one attribute
LEVEL_SCALE = 0.5  # gives a level the code 1.4, about the distance between two typical numbers
WILD = 10.0  # times the median deviation; a larger deviation adds no more to the scale
MOST_LINKED = 96  # inferring missing values costs the cube of their number
LINK_ROWS = 1024  # enough to estimate correlations
LINK_SHRINKAGE = 0.05  # the least variance, as a share, that the other columns cannot explain


class Attributes(NamedTuple):
    """What the window showed of each attribute that has columns."""

    tokens: Ints
    hits: Ints  # rows that hold it
    spans: Ints  # rows since the first of those
    sparse: Mask  # absent means zero


class Survey(NamedTuple):
    encoder: Encoder
    attributes: Attributes


def survey(rows: Rows, vocabulary: Vocabulary, retired: Ints) -> Survey:
    tokens = _choose(rows, vocabulary, retired)
    raw = _spread(rows, tokens)
    present = ~np.isnan(raw)
    level = vocabulary.owners[tokens] != tokens
    sparse = _absent_means_zero(raw, present, level)
    zeroed = sparse | level
    raw[zeroed] = np.nan_to_num(raw[zeroed])
    centre, scale = _centre_and_scale(raw)
    scale[level] = LEVEL_SCALE
    zero = np.arcsinh(np.where(zeroed, -centre, 0) / scale)
    usual = np.where(zeroed, zero, np.nan).astype(np.float32)
    unfilled = Encoder(tokens, centre, scale, usual, np.zeros(0, np.int64), np.zeros((0, 0)))
    sample = rows.take(np.arange(rows.size - 1, -1, -max(1, rows.size // LINK_ROWS)))
    encoder = _with_filling(unfilled, unfilled.encode(sample))
    return Survey(encoder, _by_attribute(vocabulary.owners[tokens], present, sparse))


def _by_attribute(owners: Ints, present: Mask, sparse: Mask) -> Attributes:
    """An attribute's columns are neighbours."""
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    if not len(firsts):
        return Attributes(owners, firsts, firsts, sparse)
    hits = np.add.reduceat(present.sum(axis=1), firsts)
    spans = present.shape[1] - np.minimum.reduceat(present.argmax(axis=1), firsts)
    return Attributes(owners[firsts], hits, spans, sparse[firsts])


def _choose(rows: Rows, vocabulary: Vocabulary, retired: Ints) -> Ints:
    """The tokens that recur often enough to deserve a column."""
    counts = np.bincount(rows.tokens, minlength=len(vocabulary.keys))
    least = 1 if rows.size < 8 else max(2, rows.size // 1024)
    tokens = np.flatnonzero(counts >= least)
    tokens = vocabulary.ordered(tokens[~np.isin(vocabulary.owners[tokens], retired)])
    by_count = np.argsort(-counts[tokens], kind="stable")
    owners = vocabulary.owners[tokens[by_count]]
    crowded = np.zeros(len(tokens), bool)
    for owner in np.flatnonzero(np.bincount(owners) > MOST_LEVELS):
        crowded[np.flatnonzero(owners == owner)[MOST_LEVELS:]] = True
    return tokens[np.sort(by_count[~crowded][:MOST_COLUMNS])]


def _spread(rows: Rows, tokens: Ints) -> Floats:
    """Columns × rows, NaN where absent."""
    raw = np.full((len(tokens), rows.size), np.nan)
    _scatter(*rows, index_of(tokens), raw)
    return raw


@kernel
def _scatter(starts: Ints, tokens: Ints, values: Floats, column_of: Ints, raw: Floats) -> None:
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            if tokens[entry] < len(column_of) and column_of[tokens[entry]] >= 0:
                raw[column_of[tokens[entry]], row] = min(max(values[entry], -LARGEST), LARGEST)


def _absent_means_zero(raw: Floats, present: Mask, level: Mask) -> Mask:
    """Spot sparse input, such as word counts or `{"clicked": 1}`, which never spells out a zero."""
    hits = present.sum(axis=1)
    if (level | (hits == raw.shape[1])).all():
        return np.zeros(len(raw), bool)
    gaps = (present[:, :-1] > present[:, 1:]).sum(axis=1)
    positive = ~level & ((raw > 0).sum(axis=1) == hits)
    counts = ((raw == np.rint(raw)).sum(axis=1) == hits) & (4 * (raw == 1).sum(axis=1) >= hits)
    scattered = positive & (4 * hits < raw.shape[1]) & (2 * gaps >= hits)
    bag_of_words = scattered.sum() > max(4, (~level).sum() / 2)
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
        return replace(encoder, usual=usual)
    standard, seen = centred[:, linked] / spread[linked], present[:, linked].astype(np.float64)
    correlation = standard.T @ standard / (seen.T @ seen + len(linked))
    np.fill_diagonal(correlation, 1)
    # Each pair was measured on its own rows, so the matrix need not be positive definite.
    variances, axes = np.linalg.eigh(correlation)
    floor = LINK_SHRINKAGE + max(0, -variances[0])
    precision = (axes / (np.maximum(variances, 0) + floor)) @ axes.T
    precision /= np.outer(spread[linked], spread[linked])
    return replace(encoder, usual=usual, linked=fillable[linked], precision=precision)
