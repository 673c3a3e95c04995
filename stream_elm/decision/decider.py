"""Turns the operating point into the shift of each decision: by the threshold, and the ceiling."""

from dataclasses import dataclass, field

import numpy as np

from stream_elm.decision.ceiling import Ceiling
from stream_elm.decision.operating_point import Goal, OperatingPoint
from stream_elm.decision.threshold import Threshold
from stream_elm.kernels.arrays import Floats
from stream_elm.rows.batch import Entries
from stream_elm.rows.labels import Classes


@dataclass
class Decider:
    """A ceiling on alerts is held from the latest events, once there are any.

    Until then, and for a caller that never observes, the threshold holds it from labelled rows.
    """

    point: OperatingPoint = field(default_factory=OperatingPoint)
    ceiling: Ceiling | None = None
    # The values of the frame that was last observed, and its rows' cuts. It is often answered next.
    _last_frame: tuple[Floats, Floats] | None = field(default=None, repr=False, compare=False)

    def goal(self, classes: Classes) -> Goal:
        """Return what the threshold is to aim at."""
        goal = self.point.goal(classes)
        return goal._replace(max_alert_rate=None) if self.ceiling else goal

    def set_point(self, point: OperatingPoint) -> None:
        if point.max_alert_rate != self.point.max_alert_rate:
            self.ceiling = None
        self.point = point

    def started_ceiling(self, threshold: Threshold) -> Ceiling | None:
        """Return the ceiling, if one is wanted and its class has been seen."""
        rate = self.point.max_alert_rate
        if rate is None or len(threshold.shift) <= max(1, threshold.goal.positive or 0):
            return None
        positive = threshold.positive_class()
        self.ceiling = self.ceiling or Ceiling.new(float(rate), positive)
        self.ceiling.positive = positive
        return self.ceiling

    def note_cuts(self, rows: Entries, cuts: Floats) -> None:
        self._last_frame = (rows.trimmed().values, cuts) if len(cuts) > 1 else None

    def shift(self, threshold: Threshold, rows: Entries | None = None) -> Floats:
        """Return the shift of the latest event. Rows that were just observed each get their own."""
        if not self.ceiling:
            return threshold.shift
        if rows and self._last_frame and rows.size == len(self._last_frame[1]):
            values, cuts = self._last_frame
            if np.array_equal(values, rows.trimmed().values, equal_nan=True):
                return self.ceiling.lowered(threshold.shift, cuts)
        return self.ceiling.lowered(threshold.shift, self.ceiling.last_cut)
