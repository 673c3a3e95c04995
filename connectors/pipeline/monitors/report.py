"""What the monitors say at one moment. Immutable, so that another thread may read it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from connectors.pipeline.monitors.early_recall import EarlyRecall
from connectors.pipeline.monitors.quality import Quality
from connectors.pipeline.monitors.ranking import Ranking

FIRST_WAIT_ADVICE = (
    "Until then they are null, since an event is learned only when its --label-wait ends. "
    "To have answers at once, build a new state folder from a file of past events with "
    "`stream-elm backfill`."
)
_END_OF_9999 = 253_402_300_799  # a `datetime` holds nothing later


@dataclass(frozen=True)
class Drift:
    score: float | None
    """From 0 (as before) to 1; None until there are two windows to compare."""
    drifting: bool
    alarms: int


class Fault(NamedTuple):
    entity: str
    attribute: str
    kind: str


class Fleet(NamedTuple):
    entities: int
    totals: Mapping[str, int]
    """All current faults, by kind."""
    faults: tuple[Fault, ...]
    """The first of them."""


class FirstWait(NamedTuple):
    """The wait that must end before a new model has anything to learn."""

    ends_at: float | None  # in seconds, on the events' own timestamps; None until an event waits

    def beginning(self) -> str:
        """Say when answers will begin."""
        if self.ends_at is None:
            return "answers will begin one --label-wait after the first event"
        moment = datetime.fromtimestamp(min(self.ends_at, _END_OF_9999), UTC)
        return f"answers will begin with the events of {moment:%Y-%m-%d %H:%M:%S} UTC"

    def explained(self) -> str:
        return f"{self.beginning()}. {FIRST_WAIT_ADVICE}"


@dataclass(frozen=True)
class Report:
    recent: Quality
    """Over the latest scored labels."""
    baseline_accuracy: float | None
    """Of repeating the last label known when each of the same events was answered."""
    overall: Quality
    """Over every scored label."""
    predictions: Mapping[Hashable, int]
    """Every answer so far by class, whether or not its label came."""
    prediction_drift: Drift
    attribute_drift: Mapping[str, Drift]
    stuck: frozenset[str]
    positive_class: Hashable = None
    """The one named, or else the rarer of two."""
    ranking: Ranking | None = None
    alert_rate: float | None = None
    """The positive class's share of the recent answers."""
    fleet: Fleet | None = None
    early_recall: EarlyRecall | None = None
    first_wait: FirstWait | None = None
    """None unless answers are waiting for its end."""
