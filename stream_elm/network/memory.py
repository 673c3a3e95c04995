"""The latest rows, which vote for their classes: once by nearness and age, once by nearness."""

from dataclasses import dataclass, replace

import numpy as np

from stream_elm.network.arrays import Floats, Ints, kernel

CELLS = 2**17  # rows × columns: half a megabyte, so that a vote runs from the CPU's cache
FEWEST_ROWS = 512  # at least a mini-batch, which is read back from here
MOST_ROWS = 4096
RECENT_ROWS = 512
LANES = 64  # the nearest row of each lane votes: a top-64 that costs one SIMD pass
IMPORTANCE_FLOOR = 0.05  # no column is ignored altogether
METRIC_POWER = 2.0
NEAR_POWER = 3
SOFTENING = 0.001  # added to squared distances, so that a duplicate has a finite weight


@dataclass
class Memory:
    """A ring of encoded rows. Row number `n` lives in slot `n % size`."""

    codes: Floats  # columns × slots
    norms: Floats
    labels: Ints
    weights: Floats
    metric: Floats  # each column's weight in a squared distance
    count: int = 0

    @classmethod
    def empty(cls, importance: Floats) -> "Memory":
        fitting = CELLS // max(1, len(importance)) // LANES * LANES
        size = min(max(fitting, FEWEST_ROWS), MOST_ROWS)
        return cls(
            np.zeros((len(importance), size), np.float32),
            np.zeros(size, np.float32),
            np.zeros(size, np.int64),
            np.zeros(size),
            ((importance + IMPORTANCE_FLOOR) ** METRIC_POWER).astype(np.float32),
        )

    def copy(self) -> "Memory":
        arrays = ("codes", "norms", "labels", "weights")
        return replace(self, **{name: getattr(self, name).copy() for name in arrays})

    def add(self, codes: Floats, labels: Ints, weights: Floats) -> None:
        _add(
            codes, labels, weights,
            self.codes, self.norms, self.labels, self.weights, self.metric, self.count,
        )  # fmt: skip
        self.count += len(labels)

    def latest(self, count: int) -> tuple[Floats, Ints, Floats]:
        """The codes, labels and weights of the latest rows, oldest first."""
        slots = np.arange(max(0, self.count - count), self.count) % len(self.labels)
        return self.codes.take(slots, axis=1).T, self.labels[slots], self.weights[slots]

    def vote(self, codes: Floats, hidden: Ints, out: Floats) -> None:
        """Write the two votes to `out[row, -2:]`, as if the `hidden[row]` latest were unseen."""
        _vote(
            codes, hidden,
            self.codes, self.norms, self.labels, self.weights, self.metric, self.count, out, NEAR_POWER,
        )  # fmt: skip


@kernel
def _add(
    new_codes: Floats, new_labels: Ints, new_weights: Floats,
    codes: Floats, norms: Floats, labels: Ints, weights: Floats, metric: Floats, count: int,
) -> None:  # fmt: skip
    for row in range(max(0, len(new_labels) - len(labels)), len(new_labels)):
        slot = (count + row) % len(labels)
        norm = 0.0
        for column in range(len(metric)):
            code = new_codes[row, column]
            codes[column, slot] = code
            norm += metric[column] * code * code
        norms[slot], labels[slot], weights[slot] = norm, new_labels[row], new_weights[row]


@kernel
def _vote(
    queries: Floats, hidden: Ints,
    codes: Floats, norms: Floats, labels: Ints, weights: Floats, metric: Floats, count: int,
    out: Floats, power: int,
) -> None:  # fmt: skip
    size = len(labels)
    distances = np.empty(min(size, (count + LANES - 1) // LANES * LANES), np.float32)
    for row in range(len(queries)):
        seen = max(0, count - hidden[row])
        _measure(queries[row], codes, norms, metric, distances)
        for number in range(max(seen, count - size), max(count, len(distances))):
            distances[number % size] = np.inf
        ages = min(RECENT_ROWS, seen - max(0, count - size))
        _recent_vote(distances, labels, weights, (seen - 1) % size, ages, out[row, -2])
        _nearest_vote(distances, labels, weights, out[row, -1], power)


@kernel
def _measure(query: Floats, codes: Floats, norms: Floats, metric: Floats, out: Floats) -> None:
    """Softened squared distances as |m|² - 2·q·m + |q|², in which the query's zeros are free."""
    own = np.float32(0)
    for column in range(len(query)):
        own += metric[column] * query[column] * query[column]
    for slot in range(len(out)):
        out[slot] = norms[slot] + own
    for column in range(len(query)):
        factor = np.float32(-2) * metric[column] * query[column]
        if factor != 0:
            for slot in range(len(out)):
                out[slot] += factor * codes[column, slot]
    for slot in range(len(out)):
        out[slot] = abs(out[slot]) + np.float32(SOFTENING)


@kernel
def _recent_vote(
    distances: Floats, labels: Ints, weights: Floats, slot: int, ages: int, out: Floats
) -> None:
    for age in range(1, ages + 1):
        out[labels[slot]] += weights[slot] / (distances[slot] * distances[slot] * np.float32(age))
        slot = slot - 1 if slot else len(labels) - 1
    _normalise(out)


@kernel
def _nearest_vote(distances: Floats, labels: Ints, weights: Floats, out: Floats, power: int) -> None:
    nearest = np.full(LANES, np.inf, np.float32)
    starts = np.zeros(LANES, np.int32)
    for start in range(0, len(distances), LANES):
        part = distances[start : start + LANES]
        for lane in range(len(part)):
            closer = part[lane] < nearest[lane]
            starts[lane] = np.int32(start) if closer else starts[lane]
            nearest[lane] = part[lane] if closer else nearest[lane]
    for lane in range(LANES):
        if nearest[lane] < np.inf:
            slot = starts[lane] + lane
            out[labels[slot]] += weights[slot] / np.float64(nearest[lane]) ** power
    _normalise(out)


@kernel
def _normalise(votes: Floats) -> None:
    total = 0.0
    for vote in votes:
        total += vote
    if total > 0:
        for label in range(len(votes)):
            votes[label] /= total
