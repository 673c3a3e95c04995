"""Score one learner's answers to a stream of any length, in bounded memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectors.evaluation.ranking import ScoreRanking, surprise
from connectors.pipeline.classes import find_class
from connectors.pipeline.monitors.quality import Quality, summarize
from connectors.pipeline.settings import Class

CURVE_BINS = 2_048  # More than a plot has pixels across.


class AccuracyCurve:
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
        place = (row - 1) // self._width
        self._right[place] += right
        self._scored[place] += 1

    def rolling(self, window: int) -> tuple[NDArray[np.int_], NDArray[np.float64]]:
        """Rows, and the accuracy over about `window` rows up to each."""
        kernel = np.ones(max(1, round(window / self._width)))
        used = np.flatnonzero(self._scored)
        right, scored = (np.convolve(n, kernel)[used] for n in (self._right, self._scored))
        # The first few answers would swing between 0 and 1, and say nothing.
        settled = scored >= scored.max(initial=0) / 4
        return (used[settled] + 1) * self._width, (right / scored)[settled]


class RankedAnswers:
    """Ranks rows by the class that the user named, or else by each of two classes."""

    def __init__(self, named: Class | None) -> None:
        self._named = named
        self._class: Hashable = None  # As the labels spell it. If none is named, the first met.
        self._own = ScoreRanking()  # By that class's probability.
        self._rest = ScoreRanking()  # By that of all the others, if no class is named.
        self._loss = 0.0
        self.rows = 0

    def add(self, label: Class, probabilities: Mapping[Any, float]) -> None:
        self.rows += 1
        self._loss += surprise(probabilities.get(label, 0.0))
        if self._class is None:
            self._meet([label, *probabilities])
        own = probabilities.get(self._class, 0.0)
        rest = 0.0  # Summed, since 1 - own would lose the digits of a rare class's probability.
        for other, share in probabilities.items():
            if other != self._class:
                rest += share
        self._rank(label, own, rest)

    def add_score(self, label: Class, score: float) -> None:
        """A score of the positive class, whichever that turns out to be."""
        if self._class is None:
            self._meet([label])
        self._rank(label, score, score)

    def ranking(self, positive: Hashable) -> ScoreRanking:
        return self._own if positive == self._class or self._named is not None else self._rest

    def log_loss(self) -> float | None:
        """Over all the classes."""
        return self._loss / self.rows if self.rows else None

    def _meet(self, labels: Sequence[Class]) -> None:
        """Take the class to rank by from these labels, if it is among them."""
        self._class = labels[0] if self._named is None else find_class(self._named, labels)

    def _rank(self, label: Class, own: float, rest: float) -> None:
        self._own.add(own, label == self._class)
        if self._named is None:
            self._rest.add(rest, label != self._class)


class Comparison:
    """Our probabilities and the user's own scores, on the rows that have both."""

    def __init__(self, named: Class | None) -> None:
        self.ours = RankedAnswers(named)
        self.theirs = RankedAnswers(named)

    def add(self, label: Class, probabilities: Mapping[Any, float], score: float | None) -> None:
        if score is not None:
            self.ours.add(label, probabilities)
            self.theirs.add_score(label, score)


class Scores:
    """Rows after `split` are also scored on their own."""

    def __init__(self, name: str, split: int | None, positive: Class | None) -> None:
        self.name = name
        self.curve = AccuracyCurve()
        self.odds = RankedAnswers(positive)
        self._split = math.inf if split is None else split
        # Rows by label and prediction. A `Counter` would take twice as long over each row.
        self._before: defaultdict[tuple[Hashable, Hashable], int] = defaultdict(int)
        self._after: defaultdict[tuple[Hashable, Hashable], int] = defaultdict(int)

    def add(
        self,
        row: int,
        label: Class,
        prediction: Hashable,
        probabilities: Mapping[Any, float] | None = None,
    ) -> None:
        if prediction is None:
            return
        (self._after if row > self._split else self._before)[label, prediction] += 1
        self.curve.add(row, prediction == label)
        if probabilities:
            self.odds.add(label, probabilities)

    def overall(self) -> Quality:
        return summarize(Counter(self._before) + Counter(self._after))

    def around_split(self) -> tuple[Quality, Quality]:
        return summarize(self._before), summarize(self._after)
