"""Moves the decision: from scores taken before their labels, an offset for each class."""

from dataclasses import dataclass, field

import numpy as np

from stream_elm.network import density
from stream_elm.network.arrays import Floats, Ints, with_column
from stream_elm.network.compiler import kernel
from stream_elm.network.density import BINS, GRID, add_score

HALF_LIFE = 500.0  # in rows of the class itself, so that a rare class keeps its evidence
TAIL_ROWS = 50.0  # past a cut, that the densities should hold however rare such rows are
SHARE_HALF_LIFE = 50_000.0
STRENGTHS = np.array([0.0, 0.25, 0.5, 0.75, 1.0])  # of the shift, each tried on every row
OWN, REST = 0, 1
HITS, CALLS = 0, 1


@dataclass(frozen=True)
class Goal:
    """The operating point. `positive` is a class's index, or None for the rarest class."""

    objective: str
    positive: int | None
    cut: float | None
    max_alert_rate: float | None


@dataclass
class Decision:
    """The evidence about each class's scores, and the offsets that it supports."""

    goal: Goal
    # classes × (own rows, the rest) × bins, of the class's margin over the best other class
    histograms: Floats = field(default_factory=lambda: np.zeros((0, 2, BINS)))
    support: Floats = field(default_factory=lambda: np.zeros((0, 2)))  # the rows behind each
    counts: Floats = field(default_factory=lambda: np.zeros(0))
    # (hits, calls) × strengths × classes, had the shift been applied at that strength
    trials: Floats = field(default_factory=lambda: np.zeros((2, len(STRENGTHS), 0)))
    # what to add to the scores, and what to add to the logits
    offsets: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    shift: Floats = field(default_factory=lambda: np.zeros(0))  # both, in logits

    def add_class(self) -> None:
        self.histograms = np.concatenate([self.histograms, np.zeros((1, 2, BINS))])
        self.support = np.vstack([self.support, np.zeros(2)])
        self.counts = np.append(self.counts, 1.0)
        self.trials = with_column(self.trials)

    def update(self, scores: Floats, scale: float, labels: Ints, shares: Floats) -> None:
        """Take in scores (rows × classes), which are logits over `scale`.

        They may be a sample, in which each stands for its share of rows.
        """
        _add_margins(scores, labels, shares, self.histograms, self.support, self._tail_rows())
        keep = 0.5 ** (shares.sum() / SHARE_HALF_LIFE)
        if len(self.counts) > 2:
            self.trials *= keep
            _try_strengths(scores, labels, self._equal_priors() / scale, shares, self.trials)
        self.counts = keep * self.counts + np.bincount(labels, shares, len(self.counts))

    def restart(self, scores: Floats, labels: Ints, shares: Floats) -> None:
        """Put the densities of these scores in place of the old ones."""
        self.histograms, self.support = np.zeros_like(self.histograms), np.zeros_like(self.support)
        _add_margins(scores, labels, shares, self.histograms, self.support, 0.0)

    def aim(self, scale: float) -> None:
        """Choose the offsets that the evidence supports now."""
        self.offsets = self._offsets(self.goal, scale)
        self.rescale(scale)

    def rescale(self, scale: float) -> None:
        """Follow a change in the ratio of logits to scores."""
        self.shift = self.offsets[0] * scale + self.offsets[1]

    def focus(self) -> int:
        """The class that the cut is about."""
        if self.goal.positive is not None and self.goal.positive < len(self.counts):
            return self.goal.positive
        return len(self.counts) - 1 - int(self.counts[::-1].argmin())

    def curves(self, label: int) -> list[Floats] | None:
        """The densities of a class's margin on its own rows and on the rest, once both exist."""
        pair = self.histograms[label]
        return (
            density.densities(pair, self.support[label])
            if min(*pair.sum(axis=1), *self.support[label]) > 0
            else None
        )

    def _offsets(self, goal: Goal, scale: float) -> Floats:
        offsets = np.zeros((2, len(self.counts)))
        if len(self.counts) < 2:
            return offsets
        if goal.positive is not None and goal.positive >= len(self.counts):
            goal = Goal(goal.objective, None, None, None)  # nothing to cut until it has been seen
        focus = self.focus()
        # A ceiling is read off one class's margin, so the others must stay level with each other.
        one_against_rest = (
            len(self.counts) == 2
            or goal.max_alert_rate is not None
            or (goal.positive is not None and goal.objective == "f1")
        )
        if goal.cut is not None:
            offsets[1, focus] = np.log((1 - goal.cut) / goal.cut)
        elif goal.objective != "accuracy" and one_against_rest:
            offsets[0, focus] = -self._cut(focus, goal.objective, scale)
        elif goal.objective != "accuracy":
            offsets[1] = self._strength(goal.objective) * self._equal_priors()
        if goal.max_alert_rate is not None:
            lead = offsets[0, focus] + offsets[1, focus] / scale
            offsets[0, focus] -= max(0.0, lead + self._ceiling(focus, goal.max_alert_rate))
        return offsets

    def _tail_rows(self) -> float:
        """The rows that the densities must remember, to place a cut that few rows pass."""
        total = float(self.counts.sum())
        share = min(self.goal.max_alert_rate or 1, float(self.counts.min()) / total)
        needed = len(self.counts) == 2 or self.goal.max_alert_rate
        return min(TAIL_ROWS / max(share, 1e-9), total / 4) if needed else 0.0

    def _share(self, label: int) -> float:
        return float(np.clip(self.counts[label] / self.counts.sum(), 1e-9, 1 - 1e-9))

    def _cut(self, label: int, objective: str, scale: float) -> float:
        curves = self.curves(label)
        if curves is None:
            return 0.0
        merit = density.f1(self._share(label)) if objective == "f1" else density.balanced
        return density.best_cut(curves[OWN], curves[REST], merit)

    def _ceiling(self, label: int, rate: float) -> float:
        """The lowest cut that at most `rate` of the rows pass. Unsmoothed, to be exact."""
        pair, share = self.histograms[label], self._share(label)
        masses = np.array([share, 1 - share]) / np.maximum(pair.sum(axis=1), 1e-9) @ pair
        passing = np.cumsum(masses[::-1])[::-1]
        return float(GRID[min(int(np.count_nonzero(passing > rate)), BINS - 1)])

    def _equal_priors(self) -> Floats:
        """The logits that would make all classes equally likely beforehand."""
        return np.asarray(np.log(self.counts.max() + 1) - np.log(self.counts + 1))

    def _strength(self, objective: str) -> float:
        hits, calls = self.trials
        rows = self.counts + calls if objective == "f1" else self.counts
        return float(STRENGTHS[(hits / (rows + 1)).sum(axis=1).argmax()])


@kernel
def _add_margins(
    scores: Floats, labels: Ints, shares: Floats, histograms: Floats, support: Floats, tail: float
) -> None:
    n_rows, n_classes = scores.shape
    for label in range(n_classes):
        for side in (OWN, REST):
            rows, mass = 0, 0.0
            for row in range(n_rows):
                if (labels[row] == label) == (side == OWN):
                    rows, mass = rows + 1, mass + shares[row]
            kept = 0.5 ** min(rows / HALF_LIFE, mass / max(tail, 1e-9))
            support[label, side] = support[label, side] * kept + rows
            for position in range(BINS if rows else 0):
                # The floor keeps old bins from decaying into denormal numbers, which are slow.
                mass = histograms[label, side, position]
                histograms[label, side, position] = mass * kept if mass > 1e-12 else 0.0
    for row in range(n_rows):
        best = second = -np.inf
        for score in scores[row]:
            best, second = max(best, score), max(second, min(best, score))
        for label in range(n_classes):
            score = scores[row, label]
            margin = score - (second if score == best else best)
            add_score(histograms[label, OWN if label == labels[row] else REST], margin, shares[row])


@kernel
def _try_strengths(
    scores: Floats, labels: Ints, shift: Floats, shares: Floats, trials: Floats
) -> None:
    for row in range(len(labels)):
        for trial in range(len(STRENGTHS)):
            call, best = 0, -np.inf
            for label in range(len(shift)):
                score = scores[row, label] + STRENGTHS[trial] * shift[label]
                if score > best:
                    call, best = label, score
            trials[CALLS, trial, call] += shares[row]
            trials[HITS, trial, call] += shares[row] * (call == labels[row])
