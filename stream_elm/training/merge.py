"""The Star merge: of each pair of hidden nodes keep the more sensitive, and refill the places."""

from typing import NamedTuple

import numpy as np

from stream_elm.experts.ensemble import Ensemble
from stream_elm.experts.layer import Layer, draw_nodes, mean_one
from stream_elm.experts.ridge import PENALTY
from stream_elm.experts.sums import Sums
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.rows.encoder import Encoder

CANDIDATES = 4  # drawn for each free place
GRADIENT_ROWS = 256  # the latest, over which a column's gradient is averaged


class JudgingRows(NamedTuple):
    """The rows from which nodes are drawn, and on which they are compared."""

    codes: Floats  # rows × columns
    targets: Floats  # rows × classes
    weights: Floats

    def beta(self, hidden: Floats) -> Floats:
        """Return the output weights (nodes × classes) that fit these rows, given their H."""
        return Sums.of(hidden, self.targets, self.weights).solve(PENALTY)

    def column_gradients(self, layer: Layer, beta: Floats) -> Floats:
        return layer.gradients(self.codes[-GRADIENT_ROWS:], beta)


class Merged(NamedTuple):
    """The nodes that are kept, on the new columns, and how much each of those columns matters."""

    layer: Layer
    importance: Floats

    @classmethod
    def nothing(cls, n_columns: int) -> "Merged":
        """Keep only the constant node."""
        return cls(Layer.constant(n_columns), mean_one(np.ones(n_columns)))


def sensitivity(hidden: Floats, beta: Floats) -> Floats:
    """Return the paper's `mean|h| · ‖β‖` for each node."""
    return np.asarray(np.abs(hidden).mean(axis=0) * np.linalg.norm(beta, axis=1))


def pair_winners(sensitivities: Floats, order: Ints) -> Ints:
    """Return the more sensitive node of each adjacent pair in `order`. An odd one out survives."""
    n_paired = len(order) // 2 * 2
    left = order[0:n_paired:2]
    right = order[1:n_paired:2]
    winners = np.where(sensitivities[left] >= sensitivities[right], left, right)
    return np.concatenate([winners, order[n_paired:]])


def survivors(layer: Layer, hidden: Floats, beta: Floats, rng: np.random.Generator) -> Ints:
    """Return the constant node, and those winners of random pairs that still have an input."""
    centred = hidden - hidden.mean(axis=0)  # the constant node can stand in for any mean
    winners = pair_winners(sensitivity(centred, beta), 1 + rng.permutation(len(beta) - 1))
    has_input = layer.weights[:, winners].any(axis=0)
    return np.concatenate([[0], np.sort(winners[has_input])])


def merge(
    old: Ensemble,
    encoder: Encoder,
    old_codes: Floats,
    codes: Floats,
    judging: JudgingRows,
    rng: np.random.Generator,
) -> Merged:
    """Move the old nodes onto a new encoder's columns, and keep about half of them.

    `old_codes` and `codes` are the same rows, as the old and the new encoder give them.
    """
    _, old_columns, new_columns = np.intersect1d(
        old.encoder.identities(), encoder.identities(), return_indices=True
    )

    # Each node keeps its function as nearly as it can: its weights make up for the columns' new
    # scales, and its bias for their new centres and for the columns that have gone.
    new_spread = np.maximum(codes.std(axis=0)[new_columns], 1e-3)
    stretch = old_codes.std(axis=0)[old_columns] / new_spread
    weights = np.zeros((encoder.n_columns, old.layer.n_nodes), np.float32)
    weights[new_columns] = old.layer.weights[old_columns] * stretch[:, None]
    mean_input = old.layer.bias + old_codes.mean(axis=0) @ old.layer.weights
    layer = Layer(weights, mean_input - codes.mean(axis=0) @ weights)

    hidden = layer.outputs(judging.codes)
    has_lost_columns = len(old_columns) < old.encoder.n_columns
    beta = judging.beta(hidden) if has_lost_columns else old.ridge.summed_beta()

    importance = np.ones(encoder.n_columns)  # a new column counts as an average one
    importance[new_columns] = judging.column_gradients(layer, beta)[new_columns]
    kept = layer.take(survivors(layer, hidden, beta, rng))
    return Merged(kept.rescaled(codes), mean_one(importance))


def refill(merged: Merged, n_nodes: int, judging: JudgingRows, rng: np.random.Generator) -> Layer:
    """Return a full layer. Each free place gets the candidate that adds most to the kept nodes."""
    layer, importance = merged
    n_places = n_nodes - layer.n_nodes
    if not n_places:
        return layer
    labels = judging.targets.argmax(axis=1)
    if layer.n_nodes == 1:  # with nothing kept, one node is as good as another
        return layer.joined(draw_nodes(n_places, judging.codes, labels, importance, rng))

    candidates = draw_nodes(n_places * CANDIDATES, judging.codes, labels, importance, rng)
    hidden = layer.outputs(judging.codes)
    residual = judging.targets - hidden @ judging.beta(hidden)
    residual *= judging.weights[:, None] / judging.weights.max()
    best = best_candidates(candidates.outputs(judging.codes), residual, n_places)
    return layer.joined(candidates.take(best))


def best_candidates(hidden: Floats, residual: Floats, n_places: int) -> Ints:
    """Return, for each place, which of its candidates best explains the residual.

    `hidden` is rows × candidates, and `residual` is rows × classes. Place `p` has the candidates
    `p`, `p + n_places`, `p + 2·n_places`, and so on.
    """
    centred = hidden - hidden.mean(axis=0)
    explained = np.square(residual.T.astype(np.float32) @ centred).sum(axis=0)
    gain = explained / (np.einsum("ij,ij->j", centred, centred) + 1.0)
    best_round = gain.reshape(-1, n_places).argmax(axis=0)
    return np.asarray(best_round * n_places + np.arange(n_places))
