"""Checks what comes with a row (its label and weight), and the operating point."""

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.decision import Goal
from stream_elm.schema import frames
from stream_elm.schema.values import is_null

MAX_CLASSES = 256
MIN_WEIGHT, MAX_WEIGHT = 1e-12, 1e12  # what float32 can square and sum
OBJECTIVES = ("balanced", "accuracy", "f1")


class Classes:
    """The labels seen so far, numbered in order of first appearance."""

    def __init__(self, labels: Sequence[Hashable] = ()) -> None:
        self.labels = list(labels)
        self.index = {label: position for position, label in enumerate(labels)}

    def number(self, labels: Sequence[Any]) -> tuple[Ints, list[Hashable]]:
        """Each label's number, and the labels that are new. Changes nothing."""
        distinct, positions = frames.factorise(labels)
        new = [label for label in distinct if label not in self.index]
        if any(is_null(label) or label != label for label in new):
            raise ValueError("a label is missing (None or NaN); leave unlabelled rows out")
        if len(self.labels) + len(new) > MAX_CLASSES:
            raise ValueError(
                f"label {new[MAX_CLASSES - len(self.labels)]!r} would exceed the limit of "
                f"{MAX_CLASSES} classes; are the labels ids or measurements?"
            )
        index = self.index | {label: len(self.labels) + at for at, label in enumerate(new)}
        return np.array([index[label] for label in distinct], np.int64)[positions], new

    def extend(self, new: list[Hashable]) -> None:
        for label in new:
            self.index[label] = len(self.labels)
            self.labels.append(label.item() if isinstance(label, np.generic) else label)

    def by_label(self, values: Floats) -> dict[Any, float]:
        return dict(zip(self.labels, values.tolist(), strict=False))

    def thresholds(self, shift: Floats) -> dict[Any, float]:
        """Dividing probabilities by these is adding `shift` to their logits."""
        odds = np.exp(shift.min(initial=np.inf) - shift)
        return self.by_label(odds / odds.sum())


def decide(labels: list[Hashable], scores: Floats) -> tuple[list[Any], Ints]:
    """The answers, and each row's among them. The only answer is None while there is no class."""
    return (labels, scores.argmax(axis=1)) if labels else ([None], np.zeros(len(scores), np.int64))


def checked_weights(w: Any, n_rows: int) -> Floats:
    if type(w) is float and MIN_WEIGHT <= w <= MAX_WEIGHT:
        return np.full(n_rows, w)
    given = np.array(w if np.isscalar(w) or isinstance(w, np.ndarray) else frames.to_list(w), float)
    if given.ndim and given.shape != (n_rows,):
        raise ValueError(f"there are {n_rows} rows but {len(given)} weights")
    weights = np.full(n_rows, given)
    refused = weights[~((weights >= 0) & (weights <= MAX_WEIGHT))]
    if len(refused):
        raise ValueError(f"a weight must be between 0 and {MAX_WEIGHT:g}, not {refused[0]}")
    return np.where(weights > 0, np.maximum(weights, MIN_WEIGHT), 0.0)


class OperatingPoint(NamedTuple):
    objective: str = "balanced"
    positive_class: Hashable | None = None
    cut: float | None = None
    max_alert_rate: float | None = None

    def goal(self, classes: Classes) -> Goal:
        """Raises ValueError for a setting that is out of range."""
        if self.objective not in OBJECTIVES:
            raise ValueError(f"objective must be one of {OBJECTIVES}, not {self.objective!r}")
        for name, share in (("cut", self.cut), ("max_alert_rate", self.max_alert_rate)):
            if share is not None and not (math.isfinite(share) and 0 < share < 1):
                raise ValueError(f"{name} must lie strictly between 0 and 1, not {share!r}")
        positive = self.positive_class
        index = None if positive is None else classes.index.get(positive, MAX_CLASSES)
        return Goal(self.objective, index, self.cut, self.max_alert_rate)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "OperatingPoint":
        return cls._make(settings[name] for name in cls._fields)


def whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)
