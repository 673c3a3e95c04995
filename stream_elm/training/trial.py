"""Measures what some extra columns would gain, on held-out rows.

A logistic regression on the base columns gives every row a logit. The extra columns gain if adding
them to that logit lowers the loss. Both are fitted to one half of the rows, and tried on the other.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stream_elm.experts.sums import solve
from stream_elm.kernels.arrays import Floats, Mask
from stream_elm.rows.labelled import LabelledRows

# For anything to be measured, this many rows must have the columns, with this many of each class.
FEWEST_ROWS = 300
FEWEST_CLASS_ROWS = 10
# A trial is fair once those rows span this many of the stream, with this many of each class.
FAIR_SPAN = 4000
FAIR_CLASS_ROWS = 32

MOST_BASE_COLUMNS = 64  # that the first regression uses
MOST_CLASSES = 3  # the commonest, each of which is told from the rest
N_BLOCKS = 16  # runs of rows, which take turns between the halves, since neighbours are alike
PENALTY = 3.0
CONSTANT_PENALTY = 0.1
NEWTON_STEPS = 4
SETTLED = 0.5  # a step that lowers the summed loss by less is the last


class Gain(NamedTuple):
    sigmas: float  # the fall of the held-out loss, in standard errors
    share: float  # the same, as a share of the loss
    was_fair: bool

    def reaches(self, sigmas: float, share: float) -> bool:
        return self.sigmas >= sigmas and self.share >= share


class _Task(NamedTuple):
    """Telling one class from the rest, when one half of the rows is fitted and the other tried."""

    targets: Floats
    is_fitted: Mask
    logits: Floats  # of every row, from the base columns of the fitted rows


class Trial:
    """Rows with logits from the base columns, against which more can be tried."""

    def __init__(self, base_codes: Floats, rows: LabelledRows) -> None:
        self._positions = rows.positions
        counts = np.bincount(rows.labels)
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        # Of two classes, either says all. The rarer is taken, so that its rows can be counted.
        classes = commonest[1:] if len(commonest) <= 2 else commonest[:MOST_CLASSES]
        self._tasks: list[_Task] = []
        if rows.size < FEWEST_ROWS or not len(classes):
            return

        # Weights are scaled so that a row of the rarest of those classes counts as about one.
        self._weights = rows.weights / rows.weights[rows.labels == classes[-1]].mean()
        is_first_half = np.arange(rows.size) * N_BLOCKS // rows.size % 2 == 0
        for label in classes:
            targets = (rows.labels == label).astype(float)
            inputs = _with_constant(_most_telling(_with_sizes(base_codes), targets))
            for half in (is_first_half, ~is_first_half):
                beta = _regression(inputs[half], targets[half], self._weights[half], None)
                self._tasks.append(_Task(targets, half, inputs @ beta))

    def gain(self, codes: Floats, has_them: Mask) -> Gain:
        """Try some columns' codes, on the rows that have them."""
        n_rare = min((task.targets[has_them].sum() for task in self._tasks), default=0)
        if has_them.sum() < FEWEST_ROWS or n_rare < FEWEST_CLASS_ROWS:
            return Gain(0.0, 0.0, was_fair=False)
        inputs = _with_constant(_with_sizes(codes))
        before = np.zeros(len(codes))
        after = np.zeros(len(codes))
        for targets, is_fitted, logits in self._tasks:
            fitted = is_fitted & has_them
            tried = ~is_fitted & has_them
            fitting = targets[fitted], self._weights[fitted], logits[fitted]
            level = _regression(inputs[fitted, :1], *fitting)
            beta = _regression(inputs[fitted], *fitting)
            before[tried] += _losses(logits[tried] + level, targets[tried])
            after[tried] += _losses(logits[tried] + inputs[tried] @ beta, targets[tried])
        falls = (self._weights * (before - after))[has_them]
        standard_error = np.linalg.norm(falls - falls.mean())

        positions = self._positions[has_them]
        was_fair = positions[-1] - positions[0] >= FAIR_SPAN and n_rare >= FAIR_CLASS_ROWS
        sigmas = falls.sum() / max(standard_error, 1e-9)
        return Gain(sigmas, falls.sum() / max(self._weights @ before, 1e-9), was_fair)


def _with_sizes(codes: Floats) -> Floats:
    """Add each column's absolute value, since either of its ends may tell."""
    return np.hstack([codes, np.abs(codes)])


def _with_constant(codes: Floats) -> Floats:
    return np.column_stack([np.ones(len(codes)), codes])


def _most_telling(codes: Floats, targets: Floats) -> Floats:
    """Return the columns that go most with the targets, as many as the regression is to use."""
    if codes.shape[1] <= MOST_BASE_COLUMNS:
        return codes
    covariances = np.abs((targets - targets.mean()).astype(np.float32) @ codes)
    correlations = covariances / np.maximum(codes.std(axis=0), 1e-6)
    return codes[:, np.sort(np.argsort(-correlations, kind="stable")[:MOST_BASE_COLUMNS])]


def _losses(logits: Floats, targets: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, (1 - 2 * targets) * logits))


def _regression(inputs: Floats, targets: Floats, weights: Floats, logits: Floats | None) -> Floats:
    """Return the weights of a penalised logistic regression, which adds to any `logits` given.

    The first input is the constant.
    """
    penalties = np.full(inputs.shape[1], PENALTY)
    penalties[0] = CONSTANT_PENALTY
    beta = np.zeros(inputs.shape[1])
    offsets = np.zeros(len(inputs)) if logits is None else logits
    if logits is None:
        beta[0] = np.log((weights @ targets + 0.5) / (weights @ (1 - targets) + 0.5))

    def loss_of(beta: Floats) -> float:
        return float(weights @ _losses(offsets + inputs @ beta, targets) + penalties @ beta**2 / 2)

    loss = loss_of(beta)
    for _ in range(NEWTON_STEPS):
        probabilities = expit(offsets + inputs @ beta)
        scaled = inputs * np.sqrt(weights * probabilities * (1 - probabilities))[:, None]
        gradient = (weights * (targets - probabilities)) @ inputs - penalties * beta
        step = solve(scaled.T @ scaled, gradient[:, None], penalties)[:, 0]
        while (new_loss := loss_of(beta + step)) > loss and np.abs(step).max() > 1e-3:
            step /= 2
        beta = beta + step
        has_settled = loss - new_loss < SETTLED
        loss = new_loss
        if has_settled:
            break
    return beta
