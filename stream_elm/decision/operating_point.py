"""The operating point: what the user wants of the decisions."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from stream_elm.rows.labels import MAX_CLASSES, Classes

OBJECTIVES = ("balanced", "accuracy", "f1")


class Goal(NamedTuple):
    """An operating point that has been checked, with its class as a number."""

    objective: str = "balanced"
    positive: int | None = None  # None for the rarest class; `MAX_CLASSES` if it is yet to be seen
    cut: float | None = None
    max_alert_rate: float | None = None


class OperatingPoint(NamedTuple):
    """The four settings of that name, as `StarELMClassifier` describes them."""

    objective: str = "balanced"
    positive_class: Hashable | None = None
    cut: float | None = None
    max_alert_rate: float | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "OperatingPoint":
        """Pick the operating point out of a dict that has more."""
        return cls._make(settings[name] for name in cls._fields)

    def goal(self, classes: Classes) -> Goal:
        """Check the settings, and number the positive class. Raises ValueError."""
        if self.objective not in OBJECTIVES:
            raise ValueError(f"objective must be one of {OBJECTIVES}, not {self.objective!r}")
        for name, share in (("cut", self.cut), ("max_alert_rate", self.max_alert_rate)):
            if share is not None and not (math.isfinite(share) and 0 < share < 1):
                raise ValueError(f"{name} must lie strictly between 0 and 1, not {share!r}")
        positive = None
        if self.positive_class is not None:
            positive = classes.numbers.get(self.positive_class, MAX_CLASSES)
        return Goal(self.objective, positive, self.cut, self.max_alert_rate)
