"""What is kept of a file's rows, in bounded memory, to doubt its order and its columns by."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from connectors.evaluation.repeats import RepeatCount
from connectors.files.table import SAMPLE_ROWS
from connectors.pipeline.records import Row

KEPT_ROWS = 2_000  # Shared evenly among the classes, so that a rare one is well seen.
KEPT_VALUES = 500_000  # About 40 MB. Of wide rows, fewer are kept.


class FileSample:
    """Give it the rows in the file's own order."""

    def __init__(self) -> None:
        self.first: list[Row] = []
        self.by_class: dict[Hashable, list[Row]] = {}
        self.counts: Counter[Hashable] = Counter()
        self.equal_rows = RepeatCount()
        self.equal_events = RepeatCount()  # Equal in their ids too.
        self.runs = 0  # Of rows with one label.
        # Each class's sum of row numbers.
        self._places: defaultdict[Hashable, int] = defaultdict(int)
        self._rows = 0
        self._most = KEPT_ROWS  # Of all classes together.
        self._last: Hashable = None
        self._random = random.Random(1)

    def add(self, row: Row, label: Hashable, id: Any = None, time: float | None = None) -> None:
        """Count a row, and keep it with the same chance as every other row of its class.

        `id` and `time` are the event's, where the file gives them apart from its attributes.
        """
        if len(self.first) < SAMPLE_ROWS:
            self.first.append(row)
        if label is None:
            return
        self.equal_rows.add(row, label, time)
        if id not in (None, ""):
            self.equal_events.add(row, label, (id, time))
        seen = self.counts.get(label, 0) + 1
        self.counts[label] = seen
        self._places[label] += self._rows
        self._rows += 1
        self.runs += label != self._last
        self._last = label

        if self._most * len(row) > KEPT_VALUES:
            self._most = KEPT_VALUES // len(row)
        room = self._most // len(self.counts) or 1
        if seen == 1:  # The other classes make room for the new one.
            for each, rows in self.by_class.items():
                self.by_class[each] = self._random.sample(rows, min(room, len(rows)))
            self.by_class[label] = []
        kept = self.by_class[label]
        if len(kept) < room:
            kept.append(row)
        elif (place := int(self._random.random() * seen)) < room:
            kept[place] = row

    def runs_by_chance(self) -> float:
        """About how many runs these labels would have in a random order."""
        return self._rows - sum(n * n for n in self.counts.values()) / max(self._rows, 1)

    def sortedness(self) -> float:
        """How far apart the classes lie: near 0 in a random order, and 1 if sorted by label."""
        middle = (self._rows - 1) / 2
        spread = sum(n * (self._places[c] / n - middle) ** 2 for c, n in self.counts.items())
        return 12 * spread / (self._rows**3 - sum(n**3 for n in self.counts.values()))
