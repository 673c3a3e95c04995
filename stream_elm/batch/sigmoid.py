"""The papers' network, on arrays: scaled inputs, random sigmoid nodes, and the ridge solve."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_elm.experts import sums
from stream_elm.kernels.arrays import Floats, Ints

Table = NDArray[Any]  # the caller's numbers, in whatever dtype they came

BLOCK_ROWS = 2048  # float64 copies are made a block at a time, so that MNIST needs no 400 MB one
FARTHEST = 1e6  # in half-ranges: every sigmoid is flat long before, and sums stay finite
SPREAD = 2.0  # of a node's input: the sigmoid is nearly linear below 1, and a step far above


def blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS))


@dataclass(frozen=True)
class Scaling:
    """Maps each column's range to ±1, centres it, and shrinks rows to a mean square length of 1.

    The last step keeps the sigmoids from saturating, however many columns there are.
    """

    middle: Floats
    half_range: Floats
    mean: Floats | float = 0.0
    length: float = 1.0

    @classmethod
    def of(cls, table: Table) -> "Scaling":
        # Halved first, since the range of two finite floats can overflow.
        low, high = (end.astype(np.float64) / 2 for end in (table.min(axis=0), table.max(axis=0)))
        ranged = cls(low + high, np.where(high > low, high - low, np.inf))
        mean, square = np.zeros(table.shape[1]), 0.0
        for rows in blocks(len(table)):
            codes = ranged.codes(table[rows])
            mean += codes.sum(axis=0) / len(table)
            square += float(np.vdot(codes, codes)) / len(table)
        length = float(np.sqrt(square - mean @ mean))
        return cls(ranged.middle, ranged.half_range, mean, length or 1.0)

    def codes(self, table: Table, dtype: type[np.floating[Any]] = np.float64) -> Floats:
        codes = np.empty(table.shape, dtype)
        for rows in blocks(len(table)):
            with np.errstate(over="ignore"):
                ranged = table[rows] / self.half_range - self.middle / self.half_range
            codes[rows] = (ranged.clip(-FARTHEST, FARTHEST) - self.mean) / self.length
        return codes


@dataclass(frozen=True)
class Nodes:
    """`sigmoid(codes @ weights + bias)`, in the precision of the codes."""

    weights: Floats
    bias: Floats

    @classmethod
    def draw(cls, count: int, n_columns: int, rng: np.random.Generator) -> "Nodes":
        limit = SPREAD * np.sqrt(3)  # a uniform variable on ±√3 has unit spread
        drawn = rng.uniform(-limit, limit, (n_columns + 1, count)).astype(np.float32)
        return cls(drawn[:-1], drawn[-1])

    def outputs(self, codes: Floats) -> Floats:
        values = codes @ self.weights
        values += self.bias
        # The sigmoid by way of tanh, which NumPy vectorises and which cannot overflow.
        values /= 2
        np.tanh(values, out=values)
        values += 1
        values /= 2
        return values

    def take(self, nodes: Ints) -> "Nodes":
        return Nodes(self.weights[:, nodes], self.bias[nodes])

    def joined(self, other: "Nodes") -> "Nodes":
        return Nodes(np.hstack([self.weights, other.weights]), np.hstack([self.bias, other.bias]))


def output_weights(outputs: Floats, targets: Floats, penalty: float) -> Floats:
    """`β = (penalty·I + HᵀH)⁻¹HᵀT`. Sigmoid outputs are nearly collinear, so sums are float64."""
    n_nodes = outputs.shape[1]
    gram, cross = np.zeros((n_nodes, n_nodes)), np.zeros((n_nodes, targets.shape[1]))
    for rows in blocks(len(outputs)):
        block = outputs[rows].astype(np.float64)
        gram += sums.gram(block)
        cross += block.T @ targets[rows]
    return sums.solve(gram, cross, penalty)
