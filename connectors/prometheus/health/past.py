"""What the checks remember of this run: the last hour's counters, and the streams' paces.

Times are in seconds, on the exporter's clock.
"""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from connectors.pipeline.counts import Counts
from connectors.pipeline.monitors.status import Status
from connectors.prometheus.health.conditions import HOUR
from connectors.prometheus.health.pace import ArrivalPace

STEP_SECONDS = 5
LATELY = 300
QUARTER_HOUR = 900
_FIRST_SNAPSHOT_PATIENCE = 300
_MET_OUTCOMES = ("joined", "duplicate", "conflict", "corrected", "withdrawn")


class Moment(NamedTuple):
    at: float
    counts: Counts
    lag: int
    unreadable: Mapping[str, int]
    early_labels: int = 0
    attribute_drifts: Mapping[str, int] = {}
    prediction_drifts: int = 0

    @classmethod
    def of(cls, status: Status, at: float) -> "Moment":
        moment = cls(at, status.counts, sum(status.lag.values()), status.unreadable)
        if status.learning is None:
            return moment
        report = status.learning.monitors
        drifts = report.attribute_drift
        return moment._replace(
            early_labels=status.learning.early_labels,
            attribute_drifts={name: each.alarms for name, each in drifts.items() if each.alarms},
            prediction_drifts=report.prediction_drift.alarms,
        )


class LastMeeting(NamedTuple):
    """When a label last met its event, or else when the run began, and the counters then."""

    at: float
    n_met: int
    n_labels: int


class Past:
    def __init__(self, status: Status, now: float) -> None:
        self.present = Moment.of(status, now)
        self.started_at = now
        self.unready_at = now
        """When the service was last unable to work, or else when it started."""
        self.outage_at = -math.inf
        """The same, but only once it has been ready."""
        self.has_been_ready = False
        self.events = ArrivalPace(first_patience=60)
        self.labels = ArrivalPace(first_patience=HOUR)
        self.snapshots = ArrivalPace(first_patience=_FIRST_SNAPSHOT_PATIENCE)
        self.last_meeting = LastMeeting(now, _n_met(status.counts), status.counts.labels)
        self._moments = deque([self.present], maxlen=HOUR // STEP_SECONDS)

    @property
    def now(self) -> float:
        return self.present.at

    def note(self, status: Status, now: float) -> None:
        self.present = Moment.of(status, now)
        if now - self._moments[-1].at >= STEP_SECONDS:
            self._moments.append(self.present)

        counts = status.counts
        self.events.note(counts.events, now)
        self.labels.note(n_labels_seen(status), now)
        self.snapshots.note(status.snapshot_at or 0, now)
        if _n_met(counts) != self.last_meeting.n_met:
            self.last_meeting = LastMeeting(now, _n_met(counts), counts.labels)

        if status.problem:
            self.unready_at = now
            if self.has_been_ready:
                self.outage_at = now
            for pace in (self.events, self.labels, self.snapshots):
                pace.excuse(now)
        else:
            self.has_been_ready = True

    def within(self, seconds: float) -> list[Moment]:
        """Return the moments of the last seconds, oldest first, and at least one."""
        moments = [each for each in self._moments if self.now - each.at <= seconds]
        return moments or [self.present]

    def ago(self, seconds: float) -> Moment:
        """Return the service as it was then, or as it started if that is later."""
        return self.within(seconds)[0]


def n_labels_seen(status: Status) -> int:
    """Count the labels read from their topic or, if it has had none, those that were scored."""
    scored = status.learning.monitors.overall.rows if status.learning else 0
    return status.counts.labels or scored


def _n_met(counts: Counts) -> int:
    return counts.held_labels + sum(counts.join[outcome] for outcome in _MET_OUTCOMES)
