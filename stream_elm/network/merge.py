"""The Star merge: keep the more sensitive node of each pair, refill, and carry the history over."""

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.layer import Layer
from stream_elm.network.ridge import Sums

CARRY_PENALTY = 0.1  # keeps a node that is quiet on these rows from being blown up
RESIDUAL_TRUST = 0.5  # a window's evidence, scaled up to a history, is about half noise


def sensitivity(outputs: Floats, beta: Floats) -> Floats:
    """The paper's `mean|h| · ‖β‖` for each node."""
    return np.asarray(np.abs(outputs).mean(axis=0) * np.linalg.norm(beta, axis=1))


def pair_winners(sensitivities: Floats, order: Ints) -> Ints:
    """The more sensitive node of each adjacent pair in `order`. An odd one out survives."""
    paired = len(order) // 2 * 2
    left, right = order[0:paired:2], order[1:paired:2]
    winners = np.where(sensitivities[left] >= sensitivities[right], left, right)
    return np.concatenate([winners, order[paired:]])


def survivors(layer: Layer, outputs: Floats, beta: Floats, rng: np.random.Generator) -> Ints:
    """The constant node, and the winners of random pairs that still have an input."""
    # Centred, since the constant node absorbs each node's mean.
    sensitivities = sensitivity(outputs - outputs.mean(axis=0), beta)
    winners = pair_winners(sensitivities, 1 + rng.permutation(len(beta) - 1))
    return np.concatenate([[0], np.sort(winners[layer.weights[:, winners].any(axis=0)])])


def best_candidates(outputs: Floats, residual: Floats, places: int) -> Ints:
    """For each place, which of its candidates best explains the residual.

    Place `p` has the candidates `p`, `p + places`, `p + 2·places`, and so on.
    """
    centred = outputs - outputs.mean(axis=0)
    explained = np.square(residual.T.astype(np.float32) @ centred).sum(axis=0)
    gain = explained / (np.einsum("ij,ij->j", centred, centred) + 1.0)
    return np.asarray(gain.reshape(-1, places).argmax(axis=0) * places + np.arange(places))


def carry_over(
    history: Sums, old: Floats, new: Floats, errors: Floats, weights: Floats, sample: Ints
) -> Sums:
    """Translate `history` to a new layer, given both layers' outputs on the same rows.

    With `new ≈ old·A + R`, the part that A explains comes from the history itself, and the
    residual R is taken from these rows, scaled up to the history's weight. `errors` are what the
    history's own β leaves of their targets. A and RᵀR are costly, and need only the `sample`.
    """
    seen = Sums.of(old[sample], new[sample], weights[sample])
    mapping = seen.solve(float(CARRY_PENALTY * weights.mean()))
    residual = new[sample] - old[sample] @ mapping
    unexplained = Sums.of(residual, errors[sample], weights[sample])
    weighted = errors * (weights / weights.sum()).astype(np.float32)[:, None]
    mean_cross = new.T @ weighted - mapping.T @ (old.T @ weighted)
    unexplained.cross = RESIDUAL_TRUST * unexplained.weight * mean_cross

    wide = mapping.astype(np.float64)
    carried = Sums(np.triu(wide.T @ history.whole_gram() @ wide), wide.T @ history.cross, 0.0)
    carried.add(unexplained, share=history.weight / unexplained.weight)
    return carried
