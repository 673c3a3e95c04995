"""Looks in the latest rows for what the hidden nodes cannot see yet."""

import numpy as np

from stream_elm.kernels.arrays import Ints
from stream_elm.rows.batch import Entries
from stream_elm.rows.encoder import Encoder
from stream_elm.rows.forms import (
    ATTRIBUTE,
    DERIVED,
    FORM,
    LEVEL,
    MOMENT,
    PROFILE,
    are_logits,
)
from stream_elm.rows.index import Tally, identities_of
from stream_elm.rows.survey import keys_among
from stream_elm.training.fit import Fit

SUPPORT = 32  # rows of a mini-batch that must hold something new before it gets nodes
VARYING_SHARE = 0.25  # of a mini-batch, in which a constant column must vary to get nodes at once


def has_news(rows: Entries, fit: Fit, retired: Ints) -> bool:
    """Return whether something is common in the latest rows, and has no column or was constant."""
    if rows.size < SUPPORT:
        return False
    return _needs_column(rows, fit.basis.encoder, retired) or _has_begun_to_vary(fit, rows.size)


def is_arriving(latest: Entries, attributes: Ints) -> bool:
    """Return whether one of these attributes is in most of the very latest rows, so not rare."""
    features = latest.trimmed().features
    forms = features & FORM
    held = features[(forms <= LEVEL) & (forms != MOMENT)] & ATTRIBUTE
    distinct, counts = np.unique(held, return_counts=True)
    return bool(np.isin(distinct[2 * counts >= SUPPORT], attributes).any())


def _needs_column(rows: Entries, encoder: Encoder, retired: Ints) -> bool:
    if encoder.count_unknown(rows) < SUPPORT:
        return False
    tally = Tally.of(rows, encoder.vector_columns)
    common = tally.counts >= SUPPORT
    features = tally.features[common]
    forms = features & FORM
    attributes = features & ATTRIBUTE

    # A key's levels need no columns, since its profile stands for them.
    is_quantity = (forms < MOMENT) | (forms == DERIVED)
    is_logit_of_key = are_logits(features) & np.isin(attributes, keys_among(tally))
    is_bare_level = (forms == LEVEL) & ~np.isin(attributes | PROFILE, encoder.features)
    wanted = (is_quantity | is_logit_of_key | is_bare_level) & ~np.isin(attributes, retired)

    has_column = np.isin(identities_of(features, tally.levels[common]), encoder.identities())
    return bool((wanted & ~has_column).any())


def _has_begun_to_vary(fit: Fit, n_rows: int) -> bool:
    """Return whether a column that was constant, with the code 0, varies in the latest rows."""
    if not len(fit.constant_columns):
        return False
    codes = fit.ensemble.memory.latest(n_rows).codes
    n_varying = np.count_nonzero(codes[:, fit.constant_columns], axis=0)
    return bool(n_varying.max() >= max(SUPPORT, VARYING_SHARE * n_rows))
