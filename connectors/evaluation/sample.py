"""What is kept of a file's rows, in bounded memory, to doubt its order and its columns by."""

import random
from collections import Counter
from collections.abc import Hashable

from connectors.files.table import SAMPLE_ROWS
from connectors.pipeline.records import Row

KEPT_ROWS = 2_000  # Shared evenly among the classes, so that a rare one is well seen.
KEPT_VALUES = 500_000  # About 40 MB. Of wide rows, fewer are kept.


class Sample:
    """Give it the rows in the file's own order."""

    def __init__(self) -> None:
        self.first: list[Row] = []
        self.by_class: dict[Hashable, list[Row]] = {}
        self.counts: Counter[Hashable] = Counter()
        self.runs = 0  # Of rows with one label.
        self._places: Counter[Hashable] = Counter()  # Each class's sum of row numbers.
        self._rows = 0
        self._most = KEPT_ROWS
        self._last: Hashable = None
        self._random = random.Random(1)

    def add(self, row: Row, label: Hashable) -> None:
        if len(self.first) < SAMPLE_ROWS:
            self.first.append(row)
        if label is None:
            return
        self.counts[label] += 1
        self._places[label] += self._rows
        self._rows += 1
        self.runs += label != self._last
        self._last = label

        self._most = min(self._most, KEPT_VALUES // max(len(row), 1))
        room = max(1, self._most // len(self.counts))
        if label not in self.by_class:
            for each, rows in self.by_class.items():
                self.by_class[each] = self._random.sample(rows, min(room, len(rows)))
        kept = self.by_class.setdefault(label, [])
        if len(kept) < room:
            kept.append(row)
        elif (place := int(self._random.random() * self.counts[label])) < room:
            kept[place] = row

    def runs_by_chance(self) -> float:
        """About how many runs these labels would have in a random order."""
        return self._rows - sum(n * n for n in self.counts.values()) / max(self._rows, 1)

    def sortedness(self) -> float:
        """How far apart the classes lie: near 0 in a random order, and 1 if sorted by label."""
        middle = (self._rows - 1) / 2
        spread = sum(n * (self._places[c] / n - middle) ** 2 for c, n in self.counts.items())
        return 12 * spread / (self._rows**3 - sum(n**3 for n in self.counts.values()))
