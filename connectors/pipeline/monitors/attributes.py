"""Keep drift and stuck-sensor detectors for a bounded number of attributes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from connectors.pipeline.monitors.distance import Sample, sample_of
from connectors.pipeline.monitors.drift import DriftDetector
from connectors.pipeline.monitors.stuck import StuckDetector
from stream_elm.serving import Column

log = logging.getLogger(__name__)

# Each attribute holds 24 KB at most, so all of them hold 12 MB.
MAX_ATTRIBUTES = 512
# Rows of absence after which an attribute is no longer reported, and may lose its place.
GONE_AFTER = 5000
# With more attributes, judging every window of each would take a tenth of the service's time.
WIDE = 16
WIDE_PACE = 4


def tell(summary: str) -> None:
    """Log a finding, in the form that the status page shows."""
    log.info("%s", summary, extra={"summary": summary})


@dataclass
class Watch:
    """The detectors of one attribute."""

    drift: DriftDetector = field(default_factory=DriftDetector)
    stuck: StuckDetector = field(default_factory=StuckDetector)
    last_row: int = 0

    def update(self, name: str, values: Sample, pace: int) -> None:
        alarms = self.drift.alarms
        was_stuck = self.stuck.stuck
        self.drift.update(values, pace)
        self.stuck.update(values)
        if self.drift.alarms > alarms:
            tell(f"attribute {name!r} is drifting (score {self.drift.score:.2f})")
        if self.stuck.stuck and not was_stuck:
            tell(f"attribute {name!r} has been stuck at one value for {self.stuck.run} rows")

    def restart(self) -> None:
        """Drop all values. The count of alarms stays, since it is exported as a counter."""
        self.drift = DriftDetector(alarms=self.drift.alarms)
        self.stuck = StuckDetector()


@dataclass
class AttributeWatches:
    watches: dict[str, Watch] = field(default_factory=dict)
    rows: int = 0

    def current(self) -> dict[str, Watch]:
        """The watches of the attributes that are still arriving."""
        oldest = self.rows - GONE_AFTER
        return {name: watch for name, watch in self.watches.items() if watch.last_row > oldest}

    def update(self, columns: Mapping[str, Column], rows: int) -> None:
        start = self.rows
        self.rows = self.rows + rows
        self._admit(columns)
        pace = WIDE_PACE if len(self.watches) > WIDE else 1
        for name, watch in self.watches.items():
            if name in columns:
                watch.update(name, sample_of(columns[name]), pace)
                watch.last_row = start + int(columns[name].rows[-1]) + 1

    def _admit(self, columns: Mapping[str, Column]) -> None:
        """Give the free places to the most frequent of the new names."""
        new = [name for name in columns if name not in self.watches]
        if len(self.watches) + len(new) > MAX_ATTRIBUTES:
            self.watches = self.current()
            new.sort(key=lambda name: len(columns[name].rows), reverse=True)
        for name in new[: MAX_ATTRIBUTES - len(self.watches)]:
            self.watches[name] = Watch()
