"""The latest rows, which vote for their classes: once by nearness and age, once by nearness."""

from dataclasses import dataclass, replace

import numpy as np

from stream_elm.network.arrays import Floats, Ints, kernel

CELLS = 2**17  # rows × columns: half a megabyte, so that a vote runs from the CPU's cache
FEWEST_ROWS = 512  # at least a mini-batch, which is read back from here
MOST_ROWS = 4096
RECENT_ROWS = 512
LANES = 64  # the nearest row of each lane votes: a top-64 that costs one SIMD pass
PLACE_BITS = MOST_ROWS // LANES - 1
INFINITY_BITS = 0x7F800000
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
            np.zeros(size, np.int32),
            np.zeros(size, np.float32),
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
    columns, factors = np.zeros(len(metric) + 4, np.int64), np.zeros(len(metric) + 4, np.float32)
    shares, nearest = np.empty(RECENT_ROWS, np.float32), np.empty(LANES, np.int32)
    tallies = np.empty((4, out.shape[2]))
    for row in range(len(queries)):
        seen = max(0, count - hidden[row])
        _measure(queries[row], codes, norms, metric, columns, factors, distances)
        for number in range(max(seen, count - size), max(count, len(distances))):
            distances[number % size] = np.inf
        ages = min(RECENT_ROWS, seen - max(0, count - size))
        _recent_vote(distances, labels, weights, seen, ages, shares, tallies, out[row, -2])
        _nearest_vote(distances, labels, weights, nearest, out[row, -1], power)


@kernel
def _measure(
    query: Floats, codes: Floats, norms: Floats, metric: Floats,
    columns: Ints, factors: Floats, out: Floats,
) -> None:  # fmt: skip
    """Softened squared distances as |m|² - 2·q·m + |q|², in which the query's zeros are free."""
    own, used = np.float32(0), 0
    for column in range(len(query)):
        if query[column] != 0:
            own += metric[column] * query[column] * query[column]
            columns[used], factors[used] = column, np.float32(-2) * metric[column] * query[column]
            used += 1
    factors[used : used + 4] = 0
    for slot in range(len(out)):
        out[slot] = norms[slot] + own
    for at in range(0, used, 4):  # four columns a pass, to spare loads and stores of `out`
        a, b = codes[columns[at]], codes[columns[at + 1]]
        c, d = codes[columns[at + 2]], codes[columns[at + 3]]
        fa, fb, fc, fd = factors[at], factors[at + 1], factors[at + 2], factors[at + 3]
        for slot in range(len(out)):
            out[slot] += fa * a[slot] + fb * b[slot] + fc * c[slot] + fd * d[slot]
    for slot in range(len(out)):
        out[slot] = abs(out[slot]) + np.float32(SOFTENING)


@kernel
def _recent_vote(
    distances: Floats, labels: Ints, weights: Floats, seen: int, ages: int,
    shares: Floats, tallies: Floats, out: Floats,
) -> None:  # fmt: skip
    tallies[:] = 0  # four of them, so that a run of one class does not wait on its own sum
    while ages > 0:  # twice if the rows wrap round the ring
        start = (seen - ages) % len(labels)
        stop = min(len(labels), start + ages)
        near, weight, label = distances[start:stop], weights[start:stop], labels[start:stop]
        for at in range(len(near)):
            shares[at] = weight[at] / (near[at] * near[at] * np.float32(np.int32(ages - at)))
        for at in range(len(near)):
            tallies[at & 3, np.uint32(label[at])] += shares[at]
        ages -= len(near)
    for at in range(len(out)):
        out[at] = tallies[0, at] + tallies[1, at] + tallies[2, at] + tallies[3, at]
    _normalise(out)


@kernel
def _nearest_vote(
    distances: Floats, labels: Ints, weights: Floats, nearest: Ints, out: Floats, power: int
) -> None:
    """Positive floats sort as their bits do. With a row's place in its lane in the last six bits,
    one integer minimum finds both the distance and the row."""
    bits = distances.view(np.int32)
    nearest[:] = INFINITY_BITS
    for place in range(len(distances) // LANES):
        part = bits[place * LANES : (place + 1) * LANES]
        for lane in range(len(part)):
            nearest[lane] = min(nearest[lane], np.int32(part[lane] & ~PLACE_BITS | place))
    for lane in range(LANES):
        if nearest[lane] < INFINITY_BITS:
            slot = (nearest[lane] & PLACE_BITS) * LANES + lane
            d = np.float64(distances[slot])
            out[labels[slot]] += weights[slot] / (d * d * (d if power > 2 else 1.0) * (d if power > 3 else 1.0))
    _normalise(out)


@kernel
def _normalise(votes: Floats) -> None:
    total = 0.0
    for vote in votes:
        total += vote
    if total > 0:
        for label in range(len(votes)):
            votes[label] /= total
