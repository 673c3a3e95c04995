"""Everything that a running service says about itself, as one immutable value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from connectors.pipeline.counts import Counts
from connectors.pipeline.monitors.report import Report

if TYPE_CHECKING:
    from stream_elm.serving import Change, Description

# From a fast batch to an hour of backlog, in seconds.
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600)
# How the problems begin that every start has for a moment.
USUAL_WAITS = ("connecting to Kafka", "looking for")


@dataclass(frozen=True)
class Durations:
    """A histogram over `BOUNDS`, with a last count for what exceeds them."""

    counts: tuple[int, ...] = (0,) * (len(BOUNDS) + 1)
    total: float = 0.0

    def plus(self, seconds: ArrayLike) -> Durations:
        """This histogram with one or many more durations. Clock skew never makes one negative."""
        added = np.maximum(np.ravel(seconds), 0)
        counts = np.bincount(np.searchsorted(BOUNDS, added), minlength=len(self.counts))
        return Durations(tuple((counts + self.counts).tolist()), self.total + float(added.sum()))


@dataclass(frozen=True)
class Learning:
    """The part of a status that scorers lack."""

    monitors: Report
    model: Description | None = None
    """None for a classifier other than Star-ELM."""
    frozen: bool = False
    pending: int = 0
    early_labels: int = 0
    checkpoints: Durations = Durations()
    checkpointed_at: float | None = None
    changes: tuple[tuple[float, Change], ...] = ()
    """The model's latest changes in this run, oldest first, each with its time."""
    keeps_history: bool = True


@dataclass(frozen=True)
class Status:
    """Other threads read this, so give it copies of what the loop changes.

    Times are epoch seconds.
    """

    role: str
    problem: str | None = None
    """Why the service is not ready, in a few words; None when it is."""
    counts: Counts = field(default_factory=Counts)
    model_version: int = 0
    lag: Mapping[str, int] = field(default_factory=dict)
    """Messages not yet processed, by topic."""
    latency: Durations = Durations()
    """From an event's timestamp to its answer."""
    batches: Durations = Durations()
    snapshot_at: float | None = None
    """When the latest snapshot, published or in use, was made."""
    following: bool | None = None
    """On a scorer, whether new snapshots reach it."""
    unreadable: Mapping[str, int] = field(default_factory=dict)
    """Values that the decoder could not read, by attribute."""
    http_requests: Mapping[str, int] = field(default_factory=dict)
    """Requests to /predict, by status code."""
    http_latency: Durations = Durations()
    learning: Learning | None = None
