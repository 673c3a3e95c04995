"""Estimates how to scale each column, and what to put in place of a missing value."""

import numpy as np

from stream_elm.kernels.arrays import Floats, Mask
from stream_elm.rows.encoder import LARGEST_VALUE, Encoder

WILD = 10.0  # times the median deviation; a larger deviation adds no more to the scale
MOST_LINKED = 96  # columns that are inferred from each other, which costs the cube of their number
LINK_SHRINKAGE = 0.05  # the least share of a column's variance that the others cannot explain
LEAST_SPREAD = 1e-3  # of a column's codes; a column with less tells nothing of the others


def absent_means_zero(raw: Floats, present: Mask, is_number: Mask) -> Mask:
    """Return which columns are sparse: they leave a zero out, as word counts do.

    `raw` and `present` are columns × rows. A sparse column is positive wherever it is present.
    It also holds small counts with gaps between them, as `{"clicked": 1}` does, or is one of many
    rare and scattered columns, as in a bag of words.
    """
    n_rows = raw.shape[1]
    hits = present.sum(axis=1)
    if (~is_number | (hits == n_rows)).all():
        return np.zeros(len(raw), bool)

    gaps = (present[:, :-1] > present[:, 1:]).sum(axis=1)  # times that it goes absent
    positive = is_number & ((raw > 0).sum(axis=1) == hits)

    whole = (raw == np.rint(raw)).sum(axis=1) == hits
    often_one = 4 * (raw == 1).sum(axis=1) >= hits
    holds_counts = whole & often_one & (gaps >= 2)

    scattered = positive & (4 * hits < n_rows) & (2 * gaps >= hits)
    bag_of_words = scattered.sum() > max(4, is_number.sum() / 2)
    return np.asarray(positive & (bag_of_words | holds_counts))


def centre_and_scale(raw: Floats) -> tuple[Floats, Floats]:
    """Return each column's median, and its root mean square deviation from that.

    `raw` is columns × rows, with NaN where absent. Deviations are capped, so that one wild value
    cannot inflate the scale. A constant column has the scale 1.
    """
    columns = np.arange(len(raw))
    ordered = np.sort(raw, axis=1)  # NaN goes last
    hits = raw.shape[1] - np.isnan(ordered).sum(axis=1)
    centre = ordered[columns, (hits - 1) // 2]

    # The steps below work in place, since the array can be large.
    ordered -= centre[:, None]
    deviations = np.abs(ordered, out=ordered)
    deviations.sort(axis=1)
    zeros = (deviations == 0).sum(axis=1)
    typical = deviations[columns, (hits + zeros - 1) // 2]  # the median of those that are not 0
    constant = typical == 0
    typical[constant] = 1

    np.minimum(deviations, WILD * typical[:, None], out=deviations)
    deviations /= typical[:, None]  # so that the squares cannot overflow
    np.fmax(deviations, 0, out=deviations)  # turns NaN into 0
    scale = typical * np.sqrt(np.einsum("ij,ij->i", deviations, deviations) / hits)
    return centre, np.where(constant, 1.0, np.maximum(scale, 1 / LARGEST_VALUE))


def with_imputation(encoder: Encoder, codes: Floats) -> Encoder:
    """Return the encoder with the means and correlations by which it fills in missing values.

    The columns to fill are those whose usual code is NaN. `codes` is rows × columns, from this
    encoder, and so NaN where a value was missing.
    """
    fillable = np.flatnonzero(np.isnan(encoder.usual))
    codes = codes[:, fillable].astype(np.float64)
    present = ~np.isnan(codes)
    hits = np.maximum(present.sum(axis=0), 1)
    means = np.where(present, codes, 0).sum(axis=0) / hits
    usual = encoder.usual.copy()
    usual[fillable] = means

    centred = np.where(present, codes - means, 0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / hits)
    linked = np.flatnonzero(spread > LEAST_SPREAD)
    if not 1 < len(linked) <= MOST_LINKED:
        return encoder._replace(usual=usual)

    standardised = centred[:, linked] / spread[linked]
    precision = _inverse_correlation(standardised, present[:, linked])
    precision /= np.outer(spread[linked], spread[linked])
    return encoder._replace(usual=usual, linked=fillable[linked], precision=precision)


def _inverse_correlation(standardised: Floats, present: Mask) -> Floats:
    """Return the inverse of the columns' shrunk correlations. Both arrays are rows × columns."""
    seen = present.astype(np.float64)
    shared_rows = seen.T @ seen
    correlation = standardised.T @ standardised / (shared_rows + present.shape[1])
    np.fill_diagonal(correlation, 1)
    # Each pair was measured on its own rows, so the matrix need not be positive definite.
    variances, axes = np.linalg.eigh(correlation)
    floor = LINK_SHRINKAGE + max(0, -variances[0])
    return np.asarray((axes / (np.maximum(variances, 0) + floor)) @ axes.T)
