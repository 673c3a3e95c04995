"""The latest rows, which vote for their classes: once by nearness and age, once by nearness."""

from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import direct, inner, kernel

CELLS = 2**17  # rows × columns: half a megabyte, so that a vote runs from the CPU's cache
FEWEST_ROWS = 512  # at least a mini-batch, which is read back from here
MOST_ROWS = 4096
RECENT_ROWS = 512
LANES = 64  # the nearest row of each lane votes: a top-64 that costs one SIMD pass
WEIGHT, LEAST, GREATEST = range(3)
PLACE_BITS = MOST_ROWS // LANES - 1
INFINITY_BITS = 0x7F800000
IMPORTANCE_FLOOR = 0.05  # no column is ignored altogether
SOFTENING = 0.001  # added to squared distances, so that a duplicate has a finite weight


class Memory(NamedTuple):
    """A ring of encoded rows. Row number `n` lives in slot `n % size`."""

    codes: Floats  # columns × slots
    norms: Floats
    labels: Ints
    weights: Floats
    metric: Floats  # for each column: its weight in a squared distance, its least and greatest code
    added: Ints  # one number: the rows so far

    @classmethod
    def empty(cls, importance: Floats) -> "Memory":
        fitting = CELLS // max(1, len(importance)) // LANES * LANES
        size = min(max(fitting, FEWEST_ROWS), MOST_ROWS)
        metric = np.full((len(importance), 3), (0, np.inf, -np.inf), np.float32)
        metric[:, WEIGHT] = (importance + IMPORTANCE_FLOOR) ** 2
        return cls(
            # At least one column, since a pass of `_measure` always reads four.
            np.zeros((max(1, len(importance)), size), np.float32),
            np.zeros(size, np.float32),
            np.zeros(size, np.int32),
            np.zeros(size, np.float32),
            metric,
            np.zeros(1, np.int64),
        )

    def copy(self) -> "Memory":
        return Memory._make(array.copy() for array in self)

    def flat_columns(self) -> Ints:
        """Those that have held one value so far."""
        return np.flatnonzero(self.metric[:, LEAST] >= self.metric[:, GREATEST])

    def widen(self, codes: Floats) -> None:
        """Let the columns' ranges take in rows that do not vote."""
        self.metric[:, LEAST] = np.minimum(self.metric[:, LEAST], codes.min(axis=0))
        self.metric[:, GREATEST] = np.maximum(self.metric[:, GREATEST], codes.max(axis=0))

    def add(self, codes: Floats, labels: Ints, weights: Floats) -> None:
        _remember(self, codes, labels, weights)

    def latest(self, count: int) -> tuple[Floats, Ints, Floats]:
        """The codes, labels and weights of the latest rows, oldest first."""
        count = min(count, int(self.added[0]), len(self.labels))
        codes = np.empty((count, len(self.metric)), np.float32)
        found = codes, np.empty(count, np.int64), np.empty(count)
        _recall(self, *found)
        return found


@direct
@kernel
def _recall(memory: Memory, codes: Floats, labels: Ints, weights: Floats) -> None:
    size = len(memory.labels)
    slot = (memory.added[0] - len(labels)) % size
    for row in range(len(labels)):
        for column in range(codes.shape[1]):
            codes[row, column] = memory.codes[column, slot]
        labels[row], weights[row] = memory.labels[slot], memory.weights[slot]
        slot = slot + 1 if slot + 1 < size else 0


@kernel
def remember(memory: Memory, codes: Floats, labels: Ints, weights: Floats) -> None:
    metric, size = memory.metric, len(memory.labels)
    for row in range(max(0, len(labels) - size), len(labels)):
        slot = (memory.added[0] + row) % size
        norm = 0.0
        for column in range(len(metric)):
            code = codes[row, column]
            memory.codes[column, slot] = code
            metric[column, LEAST] = min(metric[column, LEAST], code)
            metric[column, GREATEST] = max(metric[column, GREATEST], code)
            norm += metric[column, WEIGHT] * code * code
        memory.norms[slot], memory.labels[slot] = norm, labels[row]
        memory.weights[slot] = weights[row]
    memory.added[0] += len(labels)


_remember = direct(remember)


@inner
def confine(query: Floats, metric: Floats) -> None:
    """Pull codes into the range of the rows learned. Beyond it, the experts only guess wildly."""
    for column in range(len(query)):
        query[column] = min(max(query[column], metric[column, LEAST]), metric[column, GREATEST])


@kernel
def vote(memory: Memory, queries: Floats, unseen: Ints, wanted: Floats, out: Floats) -> None:
    """Write the two votes to `out[row, -2:]`, as if the `unseen[row]` latest rows were not there.

    A vote whose place in `wanted` holds 0 is left out.
    """
    codes, norms, labels, weights, metric, added = memory
    size, count = len(labels), added[0]
    distances = np.empty(min(size, (count + LANES - 1) // LANES * LANES), np.float32)
    columns, factors = np.empty(len(metric) + 4, np.int64), np.empty(len(metric) + 4, np.float32)
    shares, nearest = np.empty(RECENT_ROWS, np.float32), np.empty(LANES, np.int32)
    tallies, bits = np.empty((4, out.shape[2])), distances.view(np.int32)
    for row in range(len(queries) if wanted[-2] or wanted[-1] else 0):
        seen = max(0, count - unseen[row])
        _measure(queries[row], codes, norms, metric, columns, factors, distances)
        for number in range(max(seen, count - size), max(count, len(distances))):
            distances[number % size] = np.inf
        if wanted[-2]:
            ages = min(RECENT_ROWS, seen - max(0, count - size))
            _recent_vote(distances, labels, weights, seen, ages, shares, tallies, out[row, -2])
        if wanted[-1]:
            _nearest_vote(distances, bits, labels, weights, nearest, out[row, -1])


@inner
def _measure(
    query: Floats, codes: Floats, norms: Floats, metric: Floats,
    columns: Ints, factors: Floats, out: Floats,
) -> None:  # fmt: skip
    """Softened squared distances as |m|² - 2·q·m + |q|², in which the query's zeros are free."""
    own, used = np.float32(0), 0
    for column in range(len(query)):
        if query[column] != 0:
            weighted = metric[column, WEIGHT] * query[column]
            own += weighted * query[column]
            columns[used], factors[used] = column, -2 * weighted
            used += 1
    for at in range(used, used + 4):
        columns[at], factors[at] = 0, 0
    last = max(0, used - 1) // 4 * 4
    for at in range(0, last + 1, 4):  # four columns a pass, to spare loads and stores of `out`
        a, b = codes[columns[at]], codes[columns[at + 1]]
        c, d = codes[columns[at + 2]], codes[columns[at + 3]]
        fa, fb, fc, fd = factors[at], factors[at + 1], factors[at + 2], factors[at + 3]
        for slot in range(len(out)):
            total = out[slot] if at else norms[slot] + own
            total += fa * a[slot] + fb * b[slot] + fc * c[slot] + fd * d[slot]
            out[slot] = abs(total) + np.float32(SOFTENING) if at == last else total


@inner
def _recent_vote(
    distances: Floats, labels: Ints, weights: Floats, seen: int, ages: int,
    shares: Floats, tallies: Floats, out: Floats,
) -> None:  # fmt: skip
    for at in range(len(out)):  # four, so that a run of one class does not wait on its own sum
        tallies[0, at] = tallies[1, at] = tallies[2, at] = tallies[3, at] = 0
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


@inner
def _nearest_vote(
    distances: Floats, bits: Ints, labels: Ints, weights: Floats, nearest: Ints, out: Floats
) -> None:
    """Positive floats sort as their bits do. With a row's place in its lane in the last six bits,
    one integer minimum finds both the distance and the row."""
    for lane in range(LANES):
        nearest[lane] = INFINITY_BITS
    for place in range(len(distances) // LANES):
        for lane in range(LANES):
            packed = np.int32(bits[np.uint64(place * LANES + lane)] & ~PLACE_BITS | place)
            nearest[lane] = min(nearest[lane], packed)
    for lane in range(LANES):
        if nearest[lane] < INFINITY_BITS:
            slot = (nearest[lane] & PLACE_BITS) * LANES + lane
            d = np.float64(distances[slot])
            out[labels[slot]] += weights[slot] / (d * d * d)
    _normalise(out)


@inner
def _normalise(votes: Floats) -> None:
    total = 0.0
    for vote in votes:
        total += vote
    if total > 0:
        for label in range(len(votes)):
            votes[label] /= total
