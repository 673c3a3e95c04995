"""Looks in the latest rows for what the hidden nodes cannot see yet."""

import numpy as np

from stream_elm.model.fit import Fit
from stream_elm.network.arrays import Ints
from stream_elm.schema.batch import ATTRIBUTE, CLOCK, FORM, LEVEL, PROFILE, Entries
from stream_elm.schema.index import Tally, keys_of
from stream_elm.schema.survey import keys_among

SUPPORT = 32  # rows of a mini-batch that must hold something new before it gets nodes
VARYING_SHARE = 0.25  # of a mini-batch, in which a constant column must vary to get nodes at once


def has_news(rows: Entries, fit: Fit, retired: Ints) -> bool:
    """Whether something is common in these, the latest rows, and has no column or was constant."""
    if rows.size < SUPPORT:
        return False
    encoder = fit.basis.encoder
    if encoder.count_unknown(rows) >= SUPPORT:
        tally = Tally.of(rows, encoder.fold)
        common = tally.counts >= SUPPORT
        slots, levels = tally.slots[common], tally.levels[common]
        forms, owners = slots & FORM, slots & ATTRIBUTE
        # A key's levels need no columns, since its profile stands for them.
        of_key = np.isin(owners, keys_among(tally))
        has_profile = np.isin(owners | PROFILE, encoder.slots)
        wanted = (
            (forms <= CLOCK) | ((forms >= PROFILE) & of_key) | ((forms == LEVEL) & ~has_profile)
        )
        unknown = ~np.isin(keys_of(slots, levels), encoder.keys()) & ~np.isin(owners, retired)
        if (wanted & unknown).any():
            return True
    if not len(fit.flat):
        return False
    varying = np.count_nonzero(fit.experts.memory.latest(rows.size)[0][:, fit.flat], axis=0)
    return bool(varying.max() >= max(SUPPORT, VARYING_SHARE * rows.size))


def is_arriving(latest: Entries, attributes: Ints) -> bool:
    """Whether one of these attributes is in most of the very latest rows, so not merely rare."""
    _, slots, _ = latest.tight()
    owners = slots[slots & FORM <= LEVEL] & ATTRIBUTE
    found, counts = np.unique(owners, return_counts=True)
    return bool(np.isin(found[2 * counts >= SUPPORT], attributes).any())
