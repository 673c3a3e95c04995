"""An attribute's importance: what the model loses when its values are shuffled.

A head is fitted afresh to most of the window, on the model's own basis, and tried on the rest.
Tried on rows that it had learned, it would seem to need any column of noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_elm.experts import newton, sampling
from stream_elm.experts.ensemble import Ensemble
from stream_elm.experts.expert import LOGIT_REACH
from stream_elm.experts.memory import EncodedRows
from stream_elm.experts.ridge import GREATEST_SCORE, LEAST_SCORE, PENALTY
from stream_elm.experts.sums import Sums, one_hot
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.kernels.blas import one_blas_thread
from stream_elm.rows.forms import WHOLE_STREAM
from stream_elm.rows.kinds import kinds_by_id
from stream_elm.training.window import Window

MOST_ROWS = 4096  # of the window that are used
FEWEST_ROWS = 8  # with fewer, nothing is measured
HELD_OUT_SHARE = 0.25
# The rows tried, summed over all attributes. With very many attributes each is tried on fewer
# rows, down to `FEWEST_TRIED`.
ALL_TRIED = 65_536
FEWEST_TRIED = 64
CAUTION = 1.0  # standard errors that are taken off each rise of the loss, so that noise gets none

Loss = Callable[[Floats, Floats, Ints], Floats]  # of each row, from codes, hidden outputs, labels


class Audit(NamedTuple):
    """What the window shows of each attribute, by id."""

    importances: dict[int, float]  # of those that have columns, with mean 1
    kinds: dict[int, str]


def audit(ensemble: Ensemble, window: Window) -> Audit:
    with one_blas_thread:
        rises = ShuffleTest(ensemble, window).rise_by_attribute()
    kinds = kinds_by_id(window.log.latest(window.affordable(MOST_ROWS)).entries)
    return Audit(_with_mean_one(rises), kinds)


def importance_of_lost(ensemble: Ensemble, window: Window, lost: Ints) -> dict[int, float]:
    """Return the importances of attributes that are going together.

    Two twins each seem to matter little, so if the group matters more than its members do, they
    share its loss.
    """
    if not len(lost):
        return {}
    test = ShuffleTest(ensemble, window)
    rises = test.rise_by_attribute()
    alone = np.array([rises[attribute] for attribute in lost.tolist()])
    together = test.rise(lost)
    if together > alone.sum():
        # A loss is about the square of an attribute's part in the answer.
        parts = np.sqrt(alone) if alone.any() else np.ones(len(alone))
        shared = together * parts / parts.sum()
        rises |= dict(zip(lost.tolist(), shared.tolist(), strict=True))
    importances = _with_mean_one(rises)
    return {attribute: importances[attribute] for attribute in lost.tolist()}


def _with_mean_one(rises: dict[int, float]) -> dict[int, float]:
    total = sum(rises.values())
    if not total:
        return dict.fromkeys(rises, 1.0)
    scale = len(rises) / total
    return {attribute: rise * scale for attribute, rise in rises.items()}


class ShuffleTest:
    """A head that is fitted to some of the window, and the other rows on which it is tried."""

    def __init__(self, ensemble: Ensemble, window: Window) -> None:
        self._encoder = ensemble.encoder
        self._layer = ensemble.layer
        self._owners = ensemble.encoder.attributes()
        self._credited = ensemble.encoder.credited
        self._attributes = np.setdiff1d(self._owners, [WHOLE_STREAM]).tolist()
        self._can_measure = window.log.size >= FEWEST_ROWS and bool(self._attributes)
        if self._can_measure:
            self._fit(ensemble, window)

    def rise_by_attribute(self) -> dict[int, float]:
        return {attribute: self.rise(np.array([attribute])) for attribute in self._attributes}

    def rise(self, attributes: Ints) -> float:
        """Return how much the mean loss rises when these attributes take other rows' values."""
        if not self._can_measure:
            return 0.0
        codes, labels, weights = self._tried
        is_theirs = np.isin(self._owners, attributes) | np.isin(self._credited, attributes)
        columns = np.flatnonzero(is_theirs)
        change = self._other_codes[:, columns] - codes[:, columns]
        columns, change = self._encoder.with_wide_totals(columns, change)

        if self._reads_codes:
            codes = codes.copy()
            codes[:, columns] += change
        hidden = np.maximum(self._node_inputs + change @ self._layer.weights[columns], 0)
        rises = self._loss(codes, hidden, labels) - self._loss_before

        mean = float(weights @ rises)
        standard_error = float(np.linalg.norm(weights * (rises - mean)))
        return max(0.0, mean - CAUTION * standard_error)

    def _fit(self, ensemble: Ensemble, window: Window) -> None:
        self._reads_codes = ensemble.logistic.is_regression()
        if self._reads_codes:
            rows = window.sample(ensemble.surprise)
        else:
            rows = window.log.latest(window.affordable(MOST_ROWS))
        codes = self._encoder.encode(rows.entries)

        is_held_out = sampling.draws(np.arange(rows.size)) < HELD_OUT_SHARE
        is_fitted = ~is_held_out
        fitted = EncodedRows(codes[is_fitted], rows.labels[is_fitted], rows.weights[is_fitted])
        self._loss = (_log_loss if self._reads_codes else _squared_loss)(ensemble, fitted)

        rng = np.random.default_rng(0)
        n_tried = max(FEWEST_TRIED, ALL_TRIED // len(self._attributes))
        tried = rng.permutation(np.flatnonzero(is_held_out))[:n_tried]
        codes = codes[tried]
        weights = rows.weights[tried] / rows.weights[tried].sum()
        self._tried = EncodedRows(codes, rows.labels[tried], weights)
        self._other_codes = codes[rng.choice(len(codes), len(codes), p=weights)]
        self._node_inputs = codes @ self._layer.weights + self._layer.bias
        self._loss_before = self._loss(codes, np.maximum(self._node_inputs, 0), self._tried.labels)


def _squared_loss(ensemble: Ensemble, rows: EncodedRows) -> Loss:
    """Fit a ridge head to the rows, and return its loss."""
    n_classes = max(ensemble.ridge.betas.shape[1], int(rows.labels.max()) + 1)
    targets = one_hot(rows.labels, n_classes)
    weights = rows.weights / rows.weights.mean()
    beta = Sums.of(ensemble.layer.outputs(rows.codes), targets, weights).solve(PENALTY)

    def loss(codes: Floats, hidden: Floats, labels: Ints) -> Floats:
        errors = (hidden @ beta).clip(LEAST_SCORE, GREATEST_SCORE) - one_hot(labels, n_classes)
        return np.asarray(np.square(errors).sum(axis=1))

    return loss


def _log_loss(ensemble: Ensemble, rows: EncodedRows) -> Loss:
    """Fit a logistic regression to the rows, and return its loss."""
    columns = ensemble.logistic.columns
    hidden = ensemble.layer.outputs(rows.codes)
    inputs = newton.inputs_of(rows.codes[:, columns], hidden)
    start = ensemble.logistic.logits(rows.codes, hidden)
    regression = newton.LogisticRegression.untrained(np.zeros(len(columns)), hidden.shape[1])
    regression.fit(len(columns), inputs, rows.labels, rows.weights, start, n_steps=2)
    column_weights, node_weights = np.split(regression.beta.astype(np.float32), [len(columns)])

    def loss(codes: Floats, hidden: Floats, labels: Ints) -> Floats:
        logits = codes[:, columns] @ column_weights + hidden[:, : len(node_weights)] @ node_weights
        signs = 1 - 2 * labels
        return np.asarray(np.logaddexp(0, signs * logits.clip(-LOGIT_REACH, LOGIT_REACH)))

    return loss
