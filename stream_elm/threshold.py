"""The density threshold around any River classifier."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from river import base

from stream_elm.decision.operating_point import OperatingPoint
from stream_elm.decision.wrapped import WrappedThreshold
from stream_elm.experts.blend import softmax
from stream_elm.formats import pickles
from stream_elm.rows.reader import Row


class KDEThreshold(base.Wrapper[base.Classifier], base.Classifier):
    """Moves a classifier's decision to where the densities of its classes' scores cross.

    Each row is scored before it is learned, and the scores' kernel densities are kept by class.
    The wrapped classifier learns as it would alone: nothing is resampled or reweighted.

    Parameters
    ----------
    classifier
        Any River classifier that gives probabilities.
    objective
        What the decision maximises: `"balanced"` accuracy, plain `"accuracy"`, or `"f1"`.
    positive_class
        The class that `"f1"`, `cut` and `max_alert_rate` are about. By default, the rarest.
    cut
        A fixed cut on the positive class's probability, in place of the objective.
    max_alert_rate
        A ceiling on the share of rows that are given the positive class.

    Examples
    --------
    >>> from river import datasets, evaluate, linear_model, metrics, preprocessing
    >>> from stream_elm import KDEThreshold

    >>> rows = [(x, y == "cement") for x, y in datasets.ImageSegments()]
    >>> plain = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    >>> scores = [
    ...     evaluate.progressive_val_score(rows, model, metrics.BalancedAccuracy()).get()
    ...     for model in (plain.clone(), KDEThreshold(plain))
    ... ]
    >>> scores[1] > scores[0] + 0.1
    True

    References
    ----------
    [^1]: Yang, Yu, Yang and Zuo, 2015. Imbalanced Extreme Learning Machine Based on Probability
        Density Estimation. doi:10.1007/978-3-319-26181-2_15

    """

    def __init__(
        self,
        classifier: base.Classifier,
        *,
        objective: str = "balanced",
        positive_class: Hashable | None = None,
        cut: float | None = None,
        max_alert_rate: float | None = None,
    ) -> None:
        self.classifier = classifier
        self.objective = objective
        self.positive_class = positive_class
        self.cut = cut
        self.max_alert_rate = max_alert_rate
        self._threshold = WrappedThreshold()
        self._threshold.move_to(OperatingPoint.of(vars(self)))

    def __setattr__(self, name: str, value: Any) -> None:
        """Set an attribute. The operating point takes effect as soon as it is assigned."""
        if name in OperatingPoint._fields and hasattr(self, "_threshold"):
            self._threshold.move_to(OperatingPoint.of(vars(self) | {name: value}))
        super().__setattr__(name, value)

    def __setstate__(self, state: Any) -> None:
        pickles.restore(self, state, pickles.upgrade_threshold)

    @property
    def _wrapped_model(self) -> base.Classifier:
        return self.classifier

    @property
    def _multiclass(self) -> bool:
        return self.classifier._multiclass  # River's wrapper misses that of a pipeline

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"classifier", *OperatingPoint._fields}

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model

        yield {"classifier": linear_model.LogisticRegression()}

    @property
    def thresholds(self) -> dict[Any, float]:
        """By class, summing to 1. The decision is the largest `calibrated / threshold`."""
        return self._threshold.classes.by_label(self._threshold.threshold.as_probabilities())

    def learn_one(self, x: Row, y: Any, **kwargs: Any) -> None:
        """Note the row's score, then pass it on, with any other arguments, to the classifier."""
        self._threshold.classes.number([y])  # refuses a bad label before anything changes
        given = self.calibrated_proba_one(x)
        self.classifier.learn_one(dict(x), y, **kwargs)
        self._threshold.learn(given, y)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        """Probabilities shifted by the thresholds, so that the largest is the decision."""
        given = self.calibrated_proba_one(x, **kwargs)
        probabilities = self._threshold.in_order(given)
        if len(probabilities) < 2 or not probabilities.any():
            return given
        with np.errstate(divide="ignore"):
            logits = np.log(probabilities)[None] + self._threshold.threshold.shift
        softmax(logits)
        return self._threshold.classes.by_label(logits[0])

    def calibrated_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        """The classifier's own probabilities, before the thresholds' shift."""
        return self.classifier.predict_proba_one(dict(x), **kwargs)
