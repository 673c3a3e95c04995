"""The threshold for another classifier's probabilities, one row at a time."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_elm.decision.operating_point import OperatingPoint
from stream_elm.decision.threshold import Threshold
from stream_elm.kernels.arrays import Floats
from stream_elm.rows.labels import Classes

# A smaller probability counts as this, or a forest's zeros would be infinitely far away.
LEAST_PROBABILITY = 1e-4
SCALE = 6.5  # of logits to scores, which puts the least probability just inside the densities' grid
AIM_GAP = 32  # rows between moves of the threshold, once the row's class has this many


@dataclass
class WrappedThreshold:
    """All that a `KDEThreshold` learns."""

    point: OperatingPoint = field(default_factory=OperatingPoint)
    classes: Classes = field(default_factory=Classes)
    threshold: Threshold = field(default_factory=Threshold)
    learned: int = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> "WrappedThreshold":
        return WrappedThreshold(**copy.deepcopy(vars(self), memo))

    def move_to(self, point: OperatingPoint) -> None:
        """Take a new operating point. Raises ValueError, and changes nothing, for a wrong one."""
        self.threshold.goal = point.goal(self.classes)
        self.point = point
        self.threshold.aim(SCALE)

    def learn(self, given: Mapping[Any, float], label: Hashable) -> None:
        """Take in the probabilities that a row was given before its label was known."""
        numbers, new_classes = self.classes.number([label])
        self.learned += 1
        if new_classes:
            self.classes.extend(new_classes)
            self.threshold.add_class()
            self.move_to(self.point)
            return
        if len(self.classes.labels) > 1:
            scores = np.log(np.maximum(self.in_order(given), LEAST_PROBABILITY)) / SCALE
            self.threshold.update(scores[None], SCALE, numbers, np.ones(1))
        if self.learned % AIM_GAP == 0 or self.threshold.class_shares[numbers[0]] < AIM_GAP:
            self.threshold.aim(SCALE)

    def in_order(self, given: Mapping[Any, float]) -> Floats:
        """Return probabilities by label as an array, in the order of the classes."""
        probabilities = [given.get(label, 0.0) for label in self.classes.labels]
        return np.nan_to_num(np.array(probabilities, np.float64))
