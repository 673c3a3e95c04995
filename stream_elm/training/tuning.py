"""Tunes the blend and the threshold, and watches for a drift.

All three need honest scores: those that a row got, or would have got, before its label was known.
So each block of rows is scored before the experts learn it. When labels come late, it is scored as
it was answered: by experts that lack the latest rows.
"""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from stream_elm.decision.shares import RecentShares
from stream_elm.decision.threshold import Threshold
from stream_elm.experts import sampling
from stream_elm.experts.blend import Blend
from stream_elm.experts.ensemble import EXPERTS, Ensemble, all_outputs
from stream_elm.experts.expert import LOGITS_PER_SCORE, RowsToScore
from stream_elm.experts.logistic import LogisticHead
from stream_elm.experts.ridge import LONG, SHORT, RidgeHeads
from stream_elm.kernels.arrays import Floats, Ints, Mask, no_ints
from stream_elm.rows.batch import Entries
from stream_elm.rows.labelled import LabelledRows
from stream_elm.training import observing
from stream_elm.training.drift import ErrorRiseDetector
from stream_elm.training.fit import Fit
from stream_elm.training.schedule import Schedule
from stream_elm.training.standby import Standby

# Under this label delay, it is enough to hide the latest rows from the neighbours' vote. From it
# on, rows are scored by a frozen ensemble of about that age.
LONG_DELAY = 128
USUAL_WEIGHT_ROWS = 8192  # over which the rows' mean weight is taken
RESTART_ROWS = 2048  # at most, from which the densities start again
FEW_ROWS = 32  # of a class: until it has this many, the threshold is aimed at every block
# A rare class's density reaches much further back than the rest's. In a model of this many rows,
# the two are taken to be of different times.
DENSITY_ROWS = 3072
RARE_SHARE = 0.1

_NO_SHIFT = np.zeros(2)


class BlockSample(NamedTuple):
    """The rows of a block that are used for tuning."""

    stands_for: Floats  # for each row of the block, how many rows; 0 if it is not sampled
    unit: float  # what a typical sampled row stands for. To the blend, that is one row.


@dataclass
class Tuning:
    threshold: Threshold = field(default_factory=Threshold)
    blend: Blend = field(default_factory=lambda: Blend.new(all_outputs()))
    detector: ErrorRiseDetector = field(default_factory=ErrorRiseDetector)
    class_counts: Ints = field(default_factory=no_ints)  # of the rows that have been scored
    past: list[Ensemble] = field(default_factory=list)  # up to two frozen ones, the older first
    next_freeze: int = 0  # the count of learned rows at which another is frozen
    usual_weight: float = 1.0  # of a row; only weights relative to it matter here
    shares: RecentShares = field(default_factory=RecentShares)  # only while there are two classes
    trusts_shares: bool = False  # whether they place a balanced cut better than the densities do

    def __deepcopy__(self, _: object) -> "Tuning":
        return replace(  # `past` is shared, since nothing changes it in place
            self,
            threshold=deepcopy(self.threshold),
            blend=deepcopy(self.blend),
            detector=deepcopy(self.detector),
            class_counts=self.class_counts.copy(),
            shares=deepcopy(self.shares),
        )

    def add_class(self, ensemble: Ensemble, n_rows: int) -> None:
        """Add a class, with this many rows that will not be scored."""
        self.class_counts = np.append(self.class_counts, n_rows)
        self.threshold.add_class()
        leans_on_logits = self.blend.weights[ensemble.logit_outputs].any()
        if len(self.class_counts) == 3 and leans_on_logits:
            self.blend = Blend.new(all_outputs())  # those experts knew only two classes
        self.trusts_shares = False
        self.aim()

    def aim(self) -> None:
        """Move the threshold to where the evidence now puts it."""
        log_odds = self.shares.log_odds(self.threshold.class_shares) if self.trusts_shares else None
        self.threshold.aim(self.blend.scale(), log_odds)

    def cuts_at_shares(self) -> bool:
        """Return whether the threshold follows the classes' recent shares."""
        goal = self.threshold.goal
        return self.trusts_shares and goal.objective == "balanced" and goal.cut is None

    def is_unsteady(self) -> bool:
        """Return whether each block moves the threshold.

        It does if it follows the recent shares, or if one of two classes has few rows.
        """
        if self.cuts_at_shares():
            return True
        return len(self.class_counts) == 2 and min(self.class_counts.tolist()) < FEW_ROWS

    def score_observed(self, ensemble: Ensemble, rows: Entries, stands_for: int) -> None:
        """Count rows that have no labels yet in the recent shares, each as `stands_for` rows."""
        _, logits = ensemble.predict(rows, self.blend.weights, _NO_SHIFT)
        for first, second in logits.tolist():
            self.shares.add_observed(second - first, stands_for)

    def score_block(
        self, ensemble: Ensemble, block: LabelledRows, label_delay: int, is_gap: Mask | None
    ) -> int:
        """Tune on the latest rows, which are in the ensemble's memory but not yet in its sums.

        The rows of a gap are passed over. Return the number of rows since the error rose, or 0 if
        it has not.
        """
        n_classes = len(self.class_counts)
        codes, labels, weights = ensemble.memory.latest(block.size)
        self._count(labels, weights, learned=int(block.positions[-1]) + 1)
        if n_classes < 2:
            return 0
        self.trusts_shares = self._should_trust_shares(ensemble, label_delay)

        # The ridge and logistic heads are cheap, so they score every row. The first show the
        # error, and the second which rows are worth sampling.
        rows = ensemble.prepare(codes)
        head_scores = ensemble.scores(rows, n_classes, only=(RidgeHeads, LogisticHead))
        by_ridge = head_scores[:, LONG] + head_scores[:, SHORT]  # the ridge heads come first
        is_wrong = by_ridge.argmax(axis=1) != labels

        stands_for, unit = self._sample(ensemble, head_scores, block)
        if is_gap is not None:
            is_wrong = is_wrong[~is_gap]
            stands_for[is_gap] = 0
        chosen = stands_for.nonzero()[0]
        if len(chosen):
            scores = self._scores_as_answered(ensemble, rows, block, chosen, label_delay)
            row_weights = weights[chosen] / self.usual_weight * stands_for[chosen]
            self.fit(ensemble, scores, labels[chosen], row_weights, unit)
        if not len(is_wrong):
            return 0
        return self.detector.update(len(is_wrong), int(np.count_nonzero(is_wrong)))

    def fit(
        self, ensemble: Ensemble, scores: Floats, labels: Ints, weights: Floats, unit: float
    ) -> None:
        """Tune on the ensemble's scores (rows × outputs × classes) for a sample of rows.

        A row's weight is how many usual rows it stands for; `unit` is as in `BlockSample`.
        """
        scale = self.blend.scale()
        blended = self._blended(scores, scale)
        self.threshold.update(blended, scale, labels, weights)
        if len(self.class_counts) == 2:
            self.shares.add_labelled(scale * (blended[:, 1] - blended[:, 0]), labels, weights)
        self.blend.step(scores, labels, weights / unit, ensemble.logistic.is_regression())
        self.threshold.rescale(self.blend.scale())

    def freeze_if_due(self, ensemble: Ensemble, learned: int, label_delay: int) -> None:
        """Keep frozen ensembles, so that the older one is on average `label_delay` rows old."""
        if label_delay < LONG_DELAY:
            self.past = []
        elif learned >= self.next_freeze:
            self.past = [*self.past[-1:], ensemble.frozen()]
            # The older one is from one to two gaps old, so the gap is the delay over 1.5.
            self.next_freeze = learned + label_delay * 2 // 3

    def reweigh_experts(self, old: Fit, new: Fit) -> bool:
        """Move the blend towards the logistic head and the trees, if a new fit calls for that.

        They take over if they have just come and one class is very rare, or if the keys' profiles
        have just come, which shows as many more logits among the columns. Otherwise, when they
        first come, they get half of the say. Left to itself, the blend would need thousands of
        rows of the rare class to get there. Return whether the blend was moved.
        """
        counts = self.class_counts
        if len(counts) != 2:
            return False
        self.trusts_shares |= new.has_regression()
        is_first_regression = new.has_regression() and not old.has_regression()
        has_very_rare_class = counts.min() < sampling.TAIL_SHARE * counts.sum()
        has_new_profiles = new.n_logit_columns() > 2 * old.n_logit_columns()
        if (is_first_regression and has_very_rare_class) or has_new_profiles:
            self.blend = Blend.of_logits(all_outputs())
        elif is_first_regression:
            self.blend = self.blend.joined_by_logits(all_outputs())
        return is_first_regression or has_new_profiles

    def restart_densities(self, ensemble: Ensemble, sample: LabelledRows) -> None:
        """Start the threshold's histograms of scores again, from these rows of two classes.

        Scores jump when an attribute goes or the blend is moved, and a cut that was read from the
        old ones may then lie beyond them all.
        """
        sample = sample.take(np.arange(0, sample.size, 1 + sample.size // RESTART_ROWS))
        rows = ensemble.prepare(ensemble.encoder.encode(sample.entries))
        # These rows may be in the memory, and would vote for their own labels.
        fair = [kind for kind in EXPERTS if not kind.USES_MEMORY]
        scores = self._blended(ensemble.scores(rows, 2, only=fair), self.blend.scale())
        self.threshold.restart(scores, sample.labels, sample.weights / self.usual_weight)

    def standby_of(self, fit: Fit, schedule: Schedule) -> Standby:
        """Return a fit that is being replaced, with copies of what was tuned for it."""
        blend = deepcopy(self.blend)
        return Standby(fit, blend, deepcopy(self.threshold), schedule.learned, schedule.rebuilds)

    def return_to(self, standby: Standby) -> None:
        """Take up again the blend and the densities of a standby."""
        self.blend = deepcopy(standby.blend)
        self.threshold.take_densities(standby.threshold)
        self.note_changed_columns()

    def restart_detector(self) -> None:
        self.detector = ErrorRiseDetector()

    def note_changed_columns(self) -> None:
        """Drop what was measured with the old columns: the frozen ensembles, and the past error."""
        self.past = []
        self.next_freeze = 0
        self.restart_detector()

    def _should_trust_shares(self, ensemble: Ensemble, label_delay: int) -> bool:
        """Return whether the recent shares place a balanced cut better than the densities do.

        They do once there are experts with logits, which are calibrated far into the tail. They
        also do when the densities hold old scores: if labels are late, or one class is rare.
        """
        if len(self.class_counts) != 2:
            return False
        if ensemble.logistic.is_regression():
            return True
        n_rarer, n_commoner = sorted(self.class_counts.tolist())
        n_rows = n_rarer + n_commoner
        is_late = label_delay >= observing.LEAST_DELAY
        is_rare = n_rows >= DENSITY_ROWS and n_rarer < RARE_SHARE * n_rows
        return bool(n_rarer >= FEW_ROWS and (is_late or is_rare))

    def _count(self, labels: Ints, weights: Floats, learned: int) -> None:
        self.class_counts += np.bincount(labels, minlength=len(self.class_counts))
        rate = len(labels) / min(learned, USUAL_WEIGHT_ROWS)
        total = float(weights.sum())
        self.usual_weight = (1 - rate) * self.usual_weight + rate * total / len(labels)

    def _sample(self, ensemble: Ensemble, head_scores: Floats, block: LabelledRows) -> BlockSample:
        """Choose the rows to tune on: evenly, or with a very rare class, by how wrong they were."""
        if not (ensemble.logistic.is_regression() and sampling.has_tail(self.class_counts)):
            learned = int(block.positions[-1]) + 1
            stands_for = sampling.even_sample(block.labels, self.class_counts, learned)
            return BlockSample(stands_for, sampling.usual_gap(learned))

        by_class = head_scores[:, ensemble.outputs_of(ensemble.logistic).start]
        logits = (by_class[:, 1] - by_class[:, 0]) * LOGITS_PER_SCORE
        chances = sampling.surprise(logits, block.labels)
        chances[block.labels == self.class_counts.argmin()] = 1
        is_sampled = sampling.draws(block.positions) < chances
        return BlockSample(is_sampled / chances, 1)

    def _scores_as_answered(
        self,
        ensemble: Ensemble,
        rows: RowsToScore,
        block: LabelledRows,
        chosen: Ints,
        label_delay: int,
    ) -> Floats:
        """Return every expert's scores for the chosen rows of a block, as of `label_delay` ago."""
        n_classes = len(self.class_counts)
        codes = rows.codes.take(chosen, axis=0)
        hidden = rows.hidden.take(chosen, axis=0)
        if not self.past:
            # A row must not see itself, the rest of its block, or the rows that were still late.
            n_from_row_on = block.size - chosen
            n_unseen = n_from_row_on + min(label_delay, LONG_DELAY)
            return ensemble.scores(
                RowsToScore(codes, hidden, rows.memory, n_unseen, rows.wanted), n_classes
            )

        # The experts with logits age slowly, and old ones would be judged on profiles that have
        # moved on. So theirs are today's scores.
        past = self.past[0]
        past_rows = past.prepare(past.encoder.encode(block.entries.take(chosen)))
        aging = [kind for kind in EXPERTS if not kind.GIVES_LOGITS]
        ageless = [kind for kind in EXPERTS if kind.GIVES_LOGITS]
        scores = past.scores(past_rows, n_classes, only=aging)
        scores += ensemble.scores(
            rows._replace(codes=codes, hidden=hidden), n_classes, only=ageless
        )
        return scores

    def _blended(self, scores: Floats, scale: float) -> Floats:
        """Return the blend of the experts' scores, as one score: rows × classes."""
        return np.asarray((self.blend.weights / scale) @ scores)
