"""What is fitted to scores taken before their rows were learned: the blend and the threshold."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from stream_elm.model.experts import LONG, N_EXPERTS, ODDS, ODDS_SCALE, SHARE, SHORT, Experts
from stream_elm.network import sampling
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.blend import Blend
from stream_elm.network.decision import Decision
from stream_elm.network.drift import ErrorWatch
from stream_elm.schema.lessons import Lessons

LONG_DELAY = 128  # rows; from here on, frozen experts of that age do the scoring
WEIGHT_ROWS = 8192  # over which the usual weight is taken
# The blend, once they have the tables or a rare class to go by, and its curvature: a few rare rows
# would otherwise throw the weights about. It is free to move towards the classes' shares.
LOGIT_START, LOGIT_FAITH = np.array([0, 0, 4.4, 3.6, 0, 0, 0]), 100.0
HALF_FAITH = 3.0  # the curvature when they only join the other experts
_SHRINKING = np.eye(N_EXPERTS)[SHARE] - LOGIT_START / ODDS_SCALE
RESTART_ROWS = 2048  # from which the densities start again
FEW_ROWS = 32  # of a class: until it has these, each of them moves the threshold


@dataclass
class Tuning:
    decision: Decision
    blend: Blend = field(default_factory=Blend)
    watch: ErrorWatch = field(default_factory=ErrorWatch)
    class_counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    past: list[Experts] = field(default_factory=list)
    next_freeze: int = 0
    usual_weight: float = 1.0  # of a row; only weights relative to it matter here

    def __deepcopy__(self, _: object) -> "Tuning":
        decision, blend, watch = deepcopy((self.decision, self.blend, self.watch))
        counts = self.class_counts.copy()
        return replace(self, decision=decision, blend=blend, watch=watch, class_counts=counts)

    def add_class(self, rows: int) -> None:
        self.class_counts = np.append(self.class_counts, rows)
        self.decision.add_class()
        if len(self.class_counts) == 3 and self.blend.weights[ODDS : SHARE + 1].any():
            self.blend = Blend()  # the experts that it leaned on know only two
        self.aim()

    def aim(self) -> None:
        self.decision.aim(self.blend.scale())

    def is_unsteady(self) -> bool:
        return len(self.class_counts) == 2 and int(self.class_counts.min()) < FEW_ROWS

    def score(self, experts: Experts, block: Lessons, lag: int) -> int:
        """Take the latest rows, which only the memory has seen, as if their labels came `lag` late.

        Return the number of rows since the error rose, or 0 if it has not.
        """
        n_classes, learned = len(self.class_counts), int(block.numbers[-1]) + 1
        codes, labels, weights = experts.memory.latest(block.size)
        self.class_counts += np.bincount(labels, None, n_classes)
        rate = block.size / min(learned, WEIGHT_ROWS)
        self.usual_weight = (1 - rate) * self.usual_weight + rate * float(
            weights.sum()
        ) / block.size
        if n_classes < 2:
            return 0
        heads = experts.scores(codes, n_classes)
        errors = np.count_nonzero((heads[:, LONG] + heads[:, SHORT]).argmax(axis=1) != labels)
        shares = sampling.shares(labels, self.class_counts, learned)
        pace = sampling.usual_share(learned)
        if experts.odds.is_logistic() and sampling.has_tail(self.class_counts):
            logits = (heads[:, ODDS, 1] - heads[:, ODDS, 0]) * ODDS_SCALE
            chances, pace = sampling.surprises(logits, labels), 1
            chances[labels == self.class_counts.argmin()] = 1
            shares = (sampling.lots(block.numbers) < chances) / chances
        steady = experts.odds.is_logistic()
        if len(chosen := shares.nonzero()[0]):
            if self.past:
                codes = self.past[0].encoder.encode(block.entries.take(chosen))
                scores = self.past[0].scores(codes, n_classes, np.zeros(len(chosen), np.int64))
                # These age slowly, and old ones would be judged on profiles that have moved on.
                scores[:, ODDS : SHARE + 1] = heads[chosen, ODDS : SHARE + 1]
            else:
                unseen = block.size + min(lag, LONG_DELAY) - chosen
                scores = experts.scores(codes[chosen], n_classes, unseen)
            self.fit(
                scores,
                labels[chosen],
                weights[chosen] / self.usual_weight * shares[chosen],
                pace,
                steady,
            )
        return self.watch.update(block.size, int(errors))

    def fit(self, scores: Floats, labels: Ints, shares: Floats, pace: float, steady: bool) -> None:
        """Each row stands for its share of usual rows, and `pace` of those for one to the blend."""
        scale = self.blend.scale()
        self.decision.update((self.blend.weights / scale) @ scores, scale, labels, shares)
        self.blend.step(scores, labels, shares / pace, steady)
        self.decision.rescale(self.blend.scale())

    def remember(self, experts: Experts, learned: int, lag: int) -> None:
        """Keep experts that are about `lag` rows old."""
        if lag < LONG_DELAY:
            self.past = []
        elif learned >= self.next_freeze:
            self.past = [*self.past[-1:], experts.frozen()]
            self.next_freeze = learned + lag * 2 // 3

    def note_logits(self) -> None:
        free = np.outer(_SHRINKING, _SHRINKING) / (_SHRINKING @ _SHRINKING)
        self.blend = Blend(LOGIT_START.copy(), LOGIT_FAITH * (np.eye(N_EXPERTS) - free))

    def admit_logits(self) -> None:
        """Give them half of the say. The old curvature knows nothing of them, and would mislead."""
        self.blend = Blend((self.blend.weights + LOGIT_START) / 2, HALF_FAITH * np.eye(N_EXPERTS))

    def restart_densities(self, experts: Experts, sample: Lessons) -> None:
        """Logits shrink when an attribute goes, and the old cut may then lie beyond them all."""
        sample = sample.take(np.arange(0, sample.size, 1 + sample.size // RESTART_ROWS))
        scores = experts.scores(experts.encoder.encode(sample.entries), 2)
        margins = (self.blend.weights / self.blend.scale()) @ scores
        self.decision.restart(margins, sample.labels, sample.weights / self.usual_weight)

    def restart_watch(self) -> None:
        self.watch = ErrorWatch()

    def note_merge(self) -> None:
        self.past, self.next_freeze = [], 0
        self.restart_watch()
