"""The streaming Star-ELM as a River classifier."""

import secrets
from collections.abc import Callable, Collection, Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from river import base

from stream_elm import importance
from stream_elm.labels import (
    GOAL,
    MAX_CLASSES,
    MAX_WEIGHT,
    MIN_WEIGHT,
    Classes,
    checked_goal,
    checked_weights,
    decide,
)
from stream_elm.learner import Learner
from stream_elm.network.arrays import Floats
from stream_elm.network.blend import soften
from stream_elm.network.decision import Decision, Goal
from stream_elm.schema import frames
from stream_elm.schema.reader import Reader, Row
from stream_elm.schema.vocabulary import Rows

# Made once, since making an array takes a tenth of the time that learning a row does.
UNIT_WEIGHT, ONE_LABEL = np.ones(1), list(np.arange(MAX_CLASSES)[:, None])


class StarELMClassifier(base.MiniBatchClassifier):
    """An incremental Star-ELM that keeps working when attributes vanish, appear or drift.

    It takes raw rows (numbers, booleans, text, missing values), and needs no scaler, encoder or
    list of classes. Predicting changes nothing, and any split of a stream into calls gives the
    same model.

    Parameters
    ----------
    n_hidden
        The number of hidden nodes.
    objective
        What the decision maximises: `"balanced"` accuracy, plain `"accuracy"`, or `"f1"`.
    label_delay
        The number of rows learned between a prediction and its own label. **Set it when labels
        come late**, or the model will trust its latest rows more than they deserve.
    nominal_attributes
        Names of attributes to read as categories even when they look like numbers.
    positive_class
        The class that `"f1"`, `cut` and `max_alert_rate` are about. By default, the rarest.
    cut
        A fixed cut on the positive class's calibrated probability, in place of the objective.
    max_alert_rate
        A ceiling on the share of rows that are given the positive class.
    seed
        Makes the model reproducible.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from stream_elm import StarELMClassifier

    >>> model = StarELMClassifier(seed=1)
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> score.get() > 0.93
    True

    References
    ----------
    [^1]: Wang, Yao, Liu and Tu, 2020. Scalable Real-Time Attributes Responsive Extreme Learning
        Machine. doi:10.2991/ijcis.d.200731.001
    [^2]: Yang, Yu, Yang and Zuo, 2015. Imbalanced Extreme Learning Machine Based on Probability
        Density Estimation. doi:10.1007/978-3-319-26181-2_15

    """

    def __init__(
        self,
        *,
        n_hidden: int = 256,
        objective: str = "balanced",
        label_delay: int = 0,
        nominal_attributes: Collection[Hashable] | None = None,
        positive_class: Hashable | None = None,
        cut: float | None = None,
        max_alert_rate: float | None = None,
        seed: int | None = None,
    ) -> None:
        if isinstance(nominal_attributes, str):
            raise TypeError("nominal_attributes must be a collection of names, not one string")
        self.n_hidden = _whole("n_hidden", n_hidden, least=2)
        self.objective = objective
        self.label_delay = _whole("label_delay", label_delay, least=0)
        self.nominal_attributes = nominal_attributes
        self.positive_class = positive_class
        self.cut = cut
        self.max_alert_rate = max_alert_rate
        self.seed = seed
        self._nominal = frozenset(() if nominal_attributes is None else nominal_attributes)
        self._classes = Classes()
        entropy = secrets.randbits(63) if seed is None else int(seed) % 2**63
        self._learner = Learner(self.n_hidden, entropy, self.label_delay, Decision(self._goal()))

    def __setattr__(self, name: str, value: Any) -> None:
        """The delay and the operating point take effect as soon as they are assigned."""
        if hasattr(self, "_learner"):
            if name == "label_delay":
                self._learner.delay = value = _whole(name, value, least=0)
            elif name in GOAL:
                self._learner.decision.goal = self._goal(**{name: value})
                self._learner.aim()
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"label_delay", *GOAL}

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def thresholds(self) -> dict[Any, float]:
        """By class, summing to 1. The decision is the largest `calibrated / threshold`."""
        return self._classes.thresholds(self._learner.decision.shift)

    @property
    def feature_importances(self) -> dict[Any, float]:
        """By active attribute, most important first, with mean 1."""
        learner = self._learner
        return importance.by_name(learner.predictor, learner.presence, learner.vocabulary)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a row. Weight 2 counts as the row twice, and weight 0 as no row."""
        label = self._classes.index.get(y)
        if label is None or not MIN_WEIGHT <= w <= MAX_WEIGHT:
            self._learn(lambda reader: reader.rows([x]), 1, [y], w)
        else:
            weights = UNIT_WEIGHT if w == 1 else np.array((w,), np.float64)
            self._learner.learn_known(self._row(x, add=True), ONE_LABEL[label], weights)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn a frame's rows, in order. `w` is one weight, or one for each row."""
        self._learn(lambda reader: frames.read(X, reader), len(X), frames.to_list(y), w)

    def observe_one(self, x: Row) -> None:
        """Note which attributes an unlabelled row has, so that a loss is seen before its label."""
        self._learner.observe(self._row(x, add=True))

    def observe_many(self, X: Any) -> None:
        """`observe_one` for each row of a frame."""
        self._learner.observe(frames.read(X, self._reader(add=True)))

    def predict_one(self, x: Row, **kwargs: Any) -> Any:
        """The decision, or None before any learning."""
        learner = self._learner
        shift = learner.decision.shift
        best = learner.predictor.decide(
            self._row(x), learner.blend.weights, shift, np.empty((1, len(shift)))
        )
        return self._classes.labels[best] if best >= 0 else None

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        """Probabilities shifted by the thresholds, so that the largest is the decision."""
        return self._classes.by_label(self._probabilities(self._row(x))[0])

    def calibrated_proba_one(self, x: Row) -> dict[Any, float]:
        """Probabilities before the thresholds' shift."""
        return self._classes.by_label(self._probabilities(self._row(x), False)[0])

    def predict_many(self, X: Any) -> Any:
        """`predict_one` for each row, as a series of the frame's library."""
        logits = self._logits(frames.read(X, self._reader()))
        return frames.label_series(*decide(self._classes.labels, logits), X)

    def predict_proba_many(self, X: Any) -> Any:
        """`predict_proba_one` for each row, as a frame with a column for each class."""
        chances = self._probabilities(frames.read(X, self._reader()))
        return frames.probability_frame(chances, self._classes.labels, X)

    def calibrated_proba_many(self, X: Any) -> Any:
        """`calibrated_proba_one` for each row, as a frame with a column for each class."""
        chances = self._probabilities(frames.read(X, self._reader()), shifted=False)
        return frames.probability_frame(chances, self._classes.labels, X)

    def _goal(self, **changes: Any) -> Goal:
        return checked_goal(vars(self) | changes, self._classes)

    def _reader(self, add: bool = False) -> Reader:
        return Reader(self._learner.vocabulary, self._nominal, add)

    def _row(self, x: Row, add: bool = False) -> Rows:
        known = None if self._nominal else self._learner.vocabulary.usual_row(x)
        return known or self._reader(add).rows([x])

    def _logits(self, rows: Rows, shifted: bool = True) -> Floats:
        learner = self._learner
        shift = learner.decision.shift if shifted else np.zeros(len(learner.class_counts))
        return learner.predictor.logits(rows, learner.blend.weights, shift)

    def _probabilities(self, rows: Rows, shifted: bool = True) -> Floats:
        scores = self._logits(rows, shifted)
        soften(scores)
        return scores

    def _learn(
        self, read: Callable[[Reader], Rows], n_rows: int, labels: Sequence[Any], w: Any
    ) -> None:
        """Check everything first, so that a refused call leaves the model as it was."""
        if len(labels) != n_rows:
            raise ValueError(f"there are {n_rows} rows but {len(labels)} labels")
        weights = checked_weights(w, n_rows)
        kept = np.flatnonzero(weights)
        if not len(kept):
            return
        all_kept = len(kept) == n_rows
        numbers, new = self._classes.number(
            labels if all_kept else [labels[at] for at in kept.tolist()]
        )
        rows = read(self._reader(add=True))
        if not all_kept:
            rows, weights = rows.take(kept), weights[kept]
        if new:
            self._classes.extend(new)
            self._learner.decision.goal = self._goal()
        self._learner.learn(rows, numbers, weights)


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)
