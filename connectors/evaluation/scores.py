"""Score one learner's answers to a stream of any length, in bounded memory."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import NDArray

from connectors.pipeline.classes import class_name
from connectors.pipeline.monitors.quality import Quality, summarize

CURVE_BINS = 2_048  # More than a plot has pixels across.
LOG_ODDS_STEP = 0.001  # Closer scores tie, which moves average precision by less than 0.0001.
MIN_PROBABILITY = 1e-16  # Bounds the log-odds, and so the number of steps.


class Curve:
    """Right answers along the stream, in bins that double in width as it grows."""

    def __init__(self) -> None:
        self._width = 1
        self._right = [0] * CURVE_BINS
        self._scored = [0] * CURVE_BINS

    def add(self, row: int, right: bool) -> None:
        while row > self._width * CURVE_BINS:
            self._width *= 2
            for counts in (self._right, self._scored):
                pairs = zip(counts[::2], counts[1::2], strict=True)
                counts[:] = [*map(sum, pairs), *[0] * (CURVE_BINS // 2)]
        self._right[(row - 1) // self._width] += right
        self._scored[(row - 1) // self._width] += 1

    def rolling(self, window: int) -> tuple[NDArray[np.int_], NDArray[np.float64]]:
        """Rows, and the accuracy over about `window` rows up to each."""
        kernel = np.ones(max(1, round(window / self._width)))
        used = np.flatnonzero(self._scored)
        right, scored = (np.convolve(n, kernel)[used] for n in (self._right, self._scored))
        # The first few answers would swing between 0 and 1, and say nothing.
        settled = scored >= scored.max(initial=0) / 4
        return (used[settled] + 1) * self._width, (right / scored)[settled]


class Ranking:
    """How well the probabilities order the rows of two classes."""

    def __init__(self) -> None:
        self._first: str | None = None
        self._counts: Counter[tuple[int, bool]] = Counter()

    def add(self, label: Hashable, probabilities: Mapping[str, float]) -> None:
        name = class_name(label)
        first = self._first = self._first or name
        own = probabilities.get(first, 0.0)
        rest = sum(share for other, share in probabilities.items() if other != first)
        log_odds = math.log(max(own, MIN_PROBABILITY) / max(rest, MIN_PROBABILITY))
        self._counts[round(log_odds / LOG_ODDS_STEP), name == first] += 1

    def average_precision(self, positive: Hashable) -> float | None:
        is_first = class_name(positive) == self._first
        found = called = 0
        area = 0.0
        for step in sorted({step for step, _ in self._counts}, reverse=is_first):
            hits = self._counts[step, is_first]
            found += hits
            called += hits + self._counts[step, not is_first]
            area += hits * found / called
        return area / found if found else None


class Scores:
    """Rows after `split` are also scored on their own."""

    def __init__(self, name: str, split: int | None = None) -> None:
        self.name = name
        self.curve = Curve()
        self._split = math.inf if split is None else split
        self._before: Counter[tuple[Hashable, Hashable]] = Counter()
        self._after: Counter[tuple[Hashable, Hashable]] = Counter()
        self._ranking = Ranking()

    def add(
        self,
        row: int,
        label: Hashable,
        prediction: Hashable,
        probabilities: Mapping[str, float] | None = None,
    ) -> None:
        if prediction is None:
            return
        (self._after if row > self._split else self._before)[label, prediction] += 1
        self.curve.add(row, prediction == label)
        if probabilities and len(probabilities) <= 2:
            self._ranking.add(label, probabilities)

    def overall(self) -> Quality:
        return summarize(self._before + self._after)

    def around_split(self) -> tuple[Quality, Quality]:
        return summarize(self._before), summarize(self._after)

    def average_precision(self, positive: Hashable) -> float | None:
        return self._ranking.average_precision(positive)
