"""Keep drift and stuck-sensor detectors for a bounded number of attributes."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from connectors.pipeline.monitors.distance import Sample, encode
from connectors.pipeline.monitors.drift import DriftDetector
from connectors.pipeline.monitors.stuck import StuckDetector

log = logging.getLogger(__name__)

# Each attribute holds 12 KB at most, so all of them hold 6 MB.
MAX_ATTRIBUTES = 512
# Rows of absence after which an attribute is no longer reported, and may lose its place.
GONE_AFTER = 5000


@dataclass
class Watch:
    """The detectors of one attribute."""

    drift: DriftDetector = field(default_factory=DriftDetector)
    stuck: StuckDetector = field(default_factory=StuckDetector)
    last_row: int = 0

    def update(self, name: str, values: Sample) -> None:
        alarms, was_stuck = self.drift.alarms, self.stuck.stuck
        self.drift.update(values)
        self.stuck.update(values)
        if self.drift.alarms > alarms:
            log.info("attribute %r is drifting (score %.2f)", name, self.drift.score)
        if self.stuck.stuck and not was_stuck:
            log.info("attribute %r has been stuck at one value for %d rows", name, self.stuck.run)


@dataclass
class AttributeWatches:
    watches: dict[str, Watch] = field(default_factory=dict)
    rows: int = 0

    def current(self) -> dict[str, Watch]:
        """The watches of the attributes that are still arriving."""
        oldest = self.rows - GONE_AFTER
        return {name: watch for name, watch in self.watches.items() if watch.last_row > oldest}

    def update(self, rows: Sequence[Mapping[str, object]]) -> None:
        columns = _columns(rows)
        self.rows += len(rows)
        self._admit(columns)

        for name, watch in self.watches.items():
            if name in columns and len(values := encode(columns[name])):
                watch.update(name, values)
                watch.last_row = self.rows

    def _admit(self, columns: Mapping[str, Sequence[object]]) -> None:
        """Give the free places to the most frequent of the new names."""
        new = [name for name in columns if name not in self.watches]
        if len(self.watches) + len(new) > MAX_ATTRIBUTES:
            self.watches = self.current()
            new.sort(key=lambda name: len(columns[name]), reverse=True)
        for name in new[: MAX_ATTRIBUTES - len(self.watches)]:
            self.watches[name] = Watch()


def _columns(rows: Sequence[Mapping[str, object]]) -> Mapping[str, Sequence[object]]:
    names = list(rows[0]) if rows else []
    if all(list(row) == names for row in rows):  # the usual case, and three times as quick
        return dict(zip(names, zip(*[row.values() for row in rows], strict=True), strict=True))
    columns: defaultdict[str, list[object]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            columns[name].append(value)
    return columns
