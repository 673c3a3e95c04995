"""Carries sums over from one hidden layer to another, so that a merge loses little of the past."""

import numpy as np

from stream_elm.experts.expert import EarlierSums
from stream_elm.experts.sums import Sums
from stream_elm.kernels.arrays import Floats

CARRY_PENALTY = 0.1  # on the map between layers; it keeps a node that is quiet from being blown up
RESIDUAL_TRUST = 0.5  # a few rows' evidence, scaled up to a long past, is about half noise


def carry_over(earlier: EarlierSums, new: Floats, errors: Floats, weights: Floats) -> Sums:
    """Return the earlier sums as they would be on a new layer.

    `earlier.hidden` and `new` are the two layers' outputs for the same rows, and `errors` (rows ×
    classes) is what the earlier sums' own β leaves of those rows' targets.

    Write `new ≈ old · A + R`. The part that the map A explains follows from the earlier sums
    themselves. The residual R is known only for these rows, so its sums are scaled up to the
    earlier weight. A and RᵀR are costly, and are taken from a sample.
    """
    past, old, sample = earlier
    old_to_new = Sums.of(old[sample], new[sample], weights[sample])
    mapping = old_to_new.solve(float(CARRY_PENALTY * weights.mean()))

    residual = new[sample] - old[sample] @ mapping
    unexplained = Sums.of(residual, errors[sample], weights[sample])
    # Rᵀ · errors is cheap enough to take from all the rows.
    weighted_errors = errors * (weights / weights.sum()).astype(np.float32)[:, None]
    mean_cross = new.T @ weighted_errors - mapping.T @ (old.T @ weighted_errors)
    unexplained.cross = RESIDUAL_TRUST * unexplained.weight * mean_cross

    mapping = mapping.astype(np.float64)
    gram = np.triu(mapping.T @ past.whole_gram() @ mapping)
    carried = Sums(gram, mapping.T @ past.cross, 0.0)
    carried.add(unexplained, share=past.weight / unexplained.weight)
    return carried
