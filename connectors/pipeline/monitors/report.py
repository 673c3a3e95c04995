"""What the monitors say at one moment. Immutable, so that another thread may read it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from connectors.pipeline.monitors.quality import Quality


@dataclass(frozen=True)
class Drift:
    score: float | None
    """From 0 (as before) to 1; None until there are two windows to compare."""
    drifting: bool
    alarms: int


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
