"""The hidden layer: sparse ReLU nodes, each placed between two rows of the data."""

from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import inner, kernel
from stream_elm.network.ridge import gram

IMPORTANCE_FLOOR = 0.1  # a column that seems useless is still tried now and then
PAIR_TRIES = 8  # to find a second row of another class
SPREAD_ROWS = 256  # enough to estimate a standard deviation within 5%
LEAST_SPREAD = 0.3  # of a node's input, for weights of length 1


class Layer(NamedTuple):
    """`max(0, codes @ weights + bias)`, in float32. A model's node 0 is the constant 1."""

    weights: Floats
    bias: Floats

    @classmethod
    def constant(cls, n_columns: int) -> "Layer":
        return cls(np.zeros((n_columns, 1), np.float32), np.ones(1, np.float32))

    def outputs(self, codes: Floats) -> Floats:
        inputs = codes @ self.weights
        _rectify(inputs, self.bias)
        return inputs

    def take(self, nodes: Ints) -> "Layer":
        return Layer(self.weights.take(nodes, axis=1), self.bias[nodes])

    def joined(self, other: "Layer") -> "Layer":
        return Layer(np.hstack([self.weights, other.weights]), np.hstack([self.bias, other.bias]))

    def levelled(self, codes: Floats) -> "Layer":
        """The same kinks, with each node's input brought back to unit spread."""
        spread = _spread(codes, self.weights)
        spread[spread == 0] = 1
        return Layer(self.weights / spread, self.bias / spread)

    def gradients(self, codes: Floats, beta: Floats) -> Floats:
        """For each column, the root mean square of the output's gradient, scaled to mean 1."""
        firing = (self.outputs(codes) > 0).astype(np.float32)
        coupling = gram(firing) * gram(beta.T.astype(np.float32))
        squares = ((self.weights @ coupling) * self.weights).sum(axis=1, dtype=np.float64)
        return mean_one(np.sqrt(np.maximum(squares, 0)))


def mean_one(values: Floats) -> Floats:
    total = values.sum()
    return values * (len(values) / total) if total > 0 else np.ones(len(values))


def draw(
    count: int, codes: Floats, labels: Ints, importance: Floats, rng: np.random.Generator
) -> Layer:
    """New nodes. Each has its kink half-way between two rows, of different classes if possible."""
    n_rows, n_columns = codes.shape
    tries = rng.integers(n_rows, size=(count, PAIR_TRIES))
    first = rng.integers(n_rows, size=count)
    second = tries[np.arange(count), (labels[tries] != labels[first, None]).argmax(axis=1)]
    difference = codes[first] - codes[second]

    # The smallest of exponential / p are a sample without replacement, in proportion to p.
    race = rng.standard_exponential((count, n_columns), np.float32)
    race /= importance + IMPORTANCE_FLOOR
    race[difference == 0] = np.inf
    usable = np.count_nonzero(difference, axis=1)
    fan_in = ((usable + 1) ** rng.random(count)).astype(int)
    if n_columns:
        last = np.sort(race, axis=1)[np.arange(count), fan_in - 1]
        difference[race > last[:, None]] = 0

    sample = codes[:: max(1, n_rows // SPREAD_ROWS)]
    spread = _spread(sample, difference.T)
    weights = difference / np.maximum(spread, 1e-12)[:, None]
    bias = -(weights * (codes[first] + codes[second])).sum(axis=1) / 2
    return Layer(np.ascontiguousarray(weights.T), bias)


def _spread(codes: Floats, weights: Floats) -> Floats:
    """Of each node's input. The floor keeps a node on a quiet column from being a cliff."""
    floor = LEAST_SPREAD * np.linalg.norm(weights, axis=0)
    return np.asarray(np.maximum((codes @ weights).std(axis=0), floor))


@kernel
def _rectify(inputs: Floats, bias: Floats) -> None:
    for row in range(len(inputs)):
        for node in range(len(bias)):
            inputs[row, node] = max(inputs[row, node] + bias[node], np.float32(0))


@inner
def activate(layer: Layer, codes: Floats, outputs: Floats) -> None:
    """`Layer.outputs` for one row. Its zeros are free, and a pass takes two columns."""
    weights, waiting = layer.weights, -1
    for node in range(len(outputs)):
        outputs[node] = layer.bias[node]
    for column in range(len(codes)):
        if codes[column] == 0:
            continue
        if waiting < 0:
            waiting = column
            continue
        first, second, a, b = codes[waiting], codes[column], weights[waiting], weights[column]
        for node in range(len(outputs)):
            outputs[node] += first * a[node] + second * b[node]
        waiting = -1
    if waiting >= 0:
        first, a = codes[waiting], weights[waiting]
        for node in range(len(outputs)):
            outputs[node] += first * a[node]
    for node in range(len(outputs)):
        outputs[node] = max(outputs[node], np.float32(0))


@inner
def dot(left: Floats, right: Floats) -> float:
    """Over the length of `left`."""
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return float(total)
