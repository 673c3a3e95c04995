"""What the monitors say at one moment. Immutable, so that another thread may read it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from connectors.pipeline.monitors.quality import Quality
from connectors.pipeline.monitors.ranking import Ranking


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
