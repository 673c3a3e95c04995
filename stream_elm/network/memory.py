"""The latest rows, which vote for their classes: once by nearness and age, once by nearness."""

from dataclasses import dataclass

import numpy as np

from stream_elm.network.arrays import Floats, Ints, kernel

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


@dataclass
class Memory:
    """A ring of encoded rows. Row number `n` lives in slot `n % size`."""

    codes: Floats  # columns × slots
    norms: Floats
    labels: Ints
    weights: Floats
    metric: Floats  # for each column: its weight in a squared distance, its least and greatest code
    count: int = 0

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
        )

    def __post_init__(self) -> None:
        self.arrays = (self.codes, self.norms, self.labels, self.weights, self.metric)

    def flat_columns(self) -> Ints:
        """Those that have held one value so far."""
        return np.flatnonzero(self.metric[:, LEAST] >= self.metric[:, GREATEST])

    def add(self, codes: Floats, labels: Ints, weights: Floats) -> None:
        remember(codes, labels, weights, *self.arrays, self.count)
        self.count += len(labels)

    def latest(self, count: int) -> tuple[Floats, Ints, Floats]:
        """The codes, labels and weights of the latest rows, oldest first."""
        slots = np.arange(max(0, self.count - count), self.count) % len(self.labels)
        codes = np.empty((len(slots), len(self.metric)), np.float32)
        _recall(self.codes, slots, codes)
        return codes, self.labels[slots], self.weights[slots]


@kernel
def _recall(codes: Floats, slots: Ints, out: Floats) -> None:
    for column in range(out.shape[1]):
        for row in range(len(slots)):
            out[row, column] = codes[column, slots[row]]


@kernel
def remember(
    new_codes: Floats, new_labels: Ints, new_weights: Floats,
    codes: Floats, norms: Floats, labels: Ints, weights: Floats, metric: Floats, count: int,
) -> None:  # fmt: skip
    for row in range(max(0, len(new_labels) - len(labels)), len(new_labels)):
        slot = (count + row) % len(labels)
        norm = 0.0
        for column in range(len(metric)):
            code = new_codes[row, column]
            codes[column, slot] = code
            metric[column, LEAST] = min(metric[column, LEAST], code)
            metric[column, GREATEST] = max(metric[column, GREATEST], code)
            norm += metric[column, WEIGHT] * code * code
        norms[slot], labels[slot], weights[slot] = norm, new_labels[row], new_weights[row]


@kernel
def confine(queries: Floats, metric: Floats) -> None:
    """Pull codes into the range of the rows learned. Beyond it, the experts only guess wildly."""
    for query in queries:
        for column in range(len(query)):
            query[column] = min(max(query[column], metric[column, LEAST]), metric[column, GREATEST])


@kernel
def vote(
    queries: Floats, hidden: Ints,
    codes: Floats, norms: Floats, labels: Ints, weights: Floats, metric: Floats, count: int,
    out: Floats,
) -> None:  # fmt: skip
    """Write the two votes to `out[row, -2:]`, as if the `hidden[row]` latest were unseen."""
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
        _nearest_vote(distances, labels, weights, nearest, out[row, -1])


@kernel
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
    factors[used : used + 4] = 0
    last = max(0, used - 1) // 4 * 4
    for at in range(0, last + 1, 4):  # four columns a pass, to spare loads and stores of `out`
        a, b = codes[columns[at]], codes[columns[at + 1]]
        c, d = codes[columns[at + 2]], codes[columns[at + 3]]
        fa, fb, fc, fd = factors[at], factors[at + 1], factors[at + 2], factors[at + 3]
        for slot in range(len(out)):
            total = out[slot] if at else norms[slot] + own
            total += fa * a[slot] + fb * b[slot] + fc * c[slot] + fd * d[slot]
            out[slot] = abs(total) + np.float32(SOFTENING) if at == last else total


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
    distances: Floats, labels: Ints, weights: Floats, nearest: Ints, out: Floats
) -> None:
    """Positive floats sort as their bits do. With a row's place in its lane in the last six bits,
    one integer minimum finds both the distance and the row."""
    bits = distances.view(np.int32)
    nearest[:] = INFINITY_BITS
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


@kernel
def _normalise(votes: Floats) -> None:
    total = 0.0
    for vote in votes:
        total += vote
    if total > 0:
        for label in range(len(votes)):
            votes[label] /= total
