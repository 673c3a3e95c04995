"""Boosted trees, grown at a rebuild. They draw the sharp edges that smooth nodes round off."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import direct, inner, long_kernel

N_TREES, DEPTH, RATE = 64, 4, 0.15
PENALTY = 10.0  # on a leaf's value, as so much curvature
LONGEST_STEP = 2.0  # of a leaf, before the rate; a rare class's first Newton step is huge
BINS = 64
MOST_COLUMNS, TREE_COLUMNS = 48, 16  # that the forest sees, and that one tree is offered


Unsigned = NDArray[np.unsignedinteger[Any]]  # as an index, it needs no check for a negative one


class Trees(NamedTuple):
    """Complete binary trees, in which node `n` has the children `2n + 1` and `2n + 2`."""

    columns: Ints  # trees × inner nodes
    cuts: Floats  # a greater code goes to the second child; in float32
    leaves: Floats
    base: float  # the logit of the class's share, from which they start

    @classmethod
    def none(cls) -> "Trees":
        return cls(np.zeros((0, 0), np.int64), np.zeros((0, 0), np.float32), np.zeros((0, 1)), 0.0)


@inner
def add_up(trees: Trees, codes: Floats) -> float:
    """One row's logit."""
    columns, cuts, leaves, total = trees
    inner_nodes = columns.shape[1]
    for tree in range(len(columns)):
        node = 0
        while node < inner_nodes:
            node = 2 * node + 1 + (codes[columns[tree, node]] > cuts[tree, node])
        total += leaves[tree, node - inner_nodes]
    return total


def grow(
    codes: Floats, labels: Ints, weights: Floats, ranked: Ints, rng: np.random.Generator
) -> Trees:
    """`ranked` lists the columns, most telling first."""
    columns = ranked[:MOST_COLUMNS]
    if not len(columns):
        return Trees.none()
    values = np.ascontiguousarray(codes[:, columns].T)
    edges = np.sort(values)[:, (np.arange(1, BINS + 1) * len(codes) - 1) // BINS]
    bins = np.array([e.searchsorted(v) for e, v in zip(edges, values, strict=True)], np.uint8)
    offered = np.argsort(rng.random((N_TREES, len(columns))))[:, :TREE_COLUMNS].copy()
    splits = np.zeros((2, N_TREES, 2**DEPTH - 1), np.int64)
    leaves = np.zeros((N_TREES, 2**DEPTH))
    totals = np.bincount(labels, weights, 2) + weights.min() / 2
    base = float(np.log(totals[1] / totals[0]))
    _boost(
        bins, labels, weights, np.full(len(labels), base), offered, splits, leaves, RATE, PENALTY
    )
    cuts = np.where(splits[1] < BINS - 1, edges[splits[0], splits[1]], np.float32(1e9))
    return Trees(columns[splits[0]], cuts, leaves, base)


@direct
@long_kernel
def _boost(  # noqa: C901
    bins: Unsigned, labels: Ints, weights: Floats, logits: Floats, offered: Ints,
    splits: Ints, leaves: Floats, rate: float, penalty: float,
) -> None:  # fmt: skip
    """`splits` holds each node's place among the columns, then its last bin to the first child."""
    n_rows, n_leaves = len(labels), leaves.shape[1]
    slopes, nodes = np.empty((n_rows, 2)), np.empty(n_rows, np.uint32)
    sums, gains = np.empty((n_leaves * BINS, 2)), np.empty(n_leaves)
    for tree in range(len(leaves)):
        for row in range(n_rows):
            chance = 1 / (1 + np.exp(-logits[row]))
            slopes[row, 0] = weights[row] * (labels[row] - chance)
            slopes[row, 1], nodes[row] = weights[row] * chance * (1 - chance), 0
        width = 1
        while width < n_leaves:
            level = splits[:, tree, width - 1 :]
            for node in range(width):
                gains[node], level[1, node] = 0, BINS - 1
            for column in offered[tree]:
                _tally(bins[column], nodes, slopes, sums[: width * BINS])
                for node in range(width):
                    gain, cut = _best_cut(sums[node * BINS : (node + 1) * BINS], penalty)
                    if gain > gains[node]:
                        gains[node], level[0, node], level[1, node] = gain, column, cut
            for row in range(n_rows):
                node = nodes[row]
                nodes[row] = 2 * node + (bins[level[0, node], row] > level[1, node])
            width *= 2
        for leaf in range(n_leaves):
            gains[leaf] = penalty
        for row in range(n_rows):
            leaves[tree, nodes[row]] += slopes[row, 0]
            gains[nodes[row]] += slopes[row, 1]
        for leaf in range(n_leaves):
            step = leaves[tree, leaf] / gains[leaf]
            leaves[tree, leaf] = rate * min(max(step, -LONGEST_STEP), LONGEST_STEP)
        for row in range(n_rows):
            logits[row] += leaves[tree, nodes[row]]


@inner
def _tally(bins: Unsigned, nodes: Unsigned, slopes: Floats, sums: Floats) -> None:
    for at in range(len(sums)):
        sums[at, 0] = sums[at, 1] = 0
    for row in range(len(bins)):
        cell = np.uint32(nodes[row] * BINS + bins[row])
        sums[cell, 0] += slopes[row, 0]
        sums[cell, 1] += slopes[row, 1]


@inner
def _best_cut(sums: Floats, penalty: float) -> tuple[float, int]:
    slope = curvature = left_slope = left_curvature = best = 0.0
    for at in range(BINS):
        slope, curvature = slope + sums[at, 0], curvature + sums[at, 1]
    cut = BINS - 1
    for at in range(BINS - 1):
        if sums[at, 1]:
            left_slope, left_curvature = left_slope + sums[at, 0], left_curvature + sums[at, 1]
            gain = left_slope**2 / (left_curvature + penalty)
            gain += (slope - left_slope) ** 2 / (curvature - left_curvature + penalty)
            if gain > best:
                best, cut = gain, at
    return best - slope**2 / (curvature + penalty), cut
