"""The density threshold around any River classifier."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from river import base

from stream_elm.model.labels import Classes, OperatingPoint
from stream_elm.network.arrays import Floats
from stream_elm.network.blend import softmax
from stream_elm.network.decision import Decision, Goal
from stream_elm.schema.reader import Row

LEAST = 1e-4  # smaller probabilities count as this, or a forest's zeros would be infinitely far
SCALE = 6.5  # of logits to scores, which puts the odds of LEAST just inside the densities' grid
AIM_GAP = 32  # rows between moves of the threshold, once each class has this many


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
        self._classes = Classes()
        self._learned = 0
        self._decision = Decision(self._goal())

    def __setattr__(self, name: str, value: Any) -> None:
        """The operating point takes effect as soon as it is assigned."""
        if name in OperatingPoint._fields and hasattr(self, "_decision"):
            self._decision.goal = self._goal(**{name: value})
            self._decision.aim(SCALE)
        super().__setattr__(name, value)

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
        return self._classes.thresholds(self._decision.shift)

    def learn_one(self, x: Row, y: Any, **kwargs: Any) -> None:
        """Note the row's score, then pass it on, with any other arguments, to the classifier."""
        labels, new = self._classes.number([y])
        chances = self._by_class(self.calibrated_proba_one(x))
        self.classifier.learn_one(dict(x), y, **kwargs)
        self._learned += 1
        if new:
            self._classes.extend(new)
            self._decision.add_class()
            self._decision.goal = self._goal()
        elif len(chances) > 1:
            scores = np.log(np.maximum(chances, LEAST))[None] / SCALE
            self._decision.update(scores, SCALE, labels, np.ones(1))
        if new or self._learned % AIM_GAP == 0 or self._decision.counts[labels[0]] < AIM_GAP:
            self._decision.aim(SCALE)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        """Probabilities shifted by the thresholds, so that the largest is the decision."""
        given = self.calibrated_proba_one(x, **kwargs)
        chances = self._by_class(given)
        if len(chances) < 2 or not chances.any():
            return given
        with np.errstate(divide="ignore"):
            logits = np.log(chances)[None] + self._decision.shift
        softmax(logits)
        return self._classes.by_label(logits[0])

    def calibrated_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        """The classifier's own probabilities, before the thresholds' shift."""
        return self.classifier.predict_proba_one(dict(x), **kwargs)

    def _by_class(self, given: dict[Any, float]) -> Floats:
        chances = np.array([given.get(label, 0.0) for label in self._classes.labels], np.float64)
        return np.nan_to_num(chances)

    def _goal(self, **changes: Any) -> Goal:
        return OperatingPoint.of(vars(self) | changes).goal(self._classes)
