"""The stages as they were `label_delay` rows ago, when the row now being learned was answered.

Columns derived at learning time would already hold the labels that came since, and a model trained
on them would trust the profiles far too much.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_elm.features.chain import StageChain
from stream_elm.features.stage import COUNT_AND_FIT
from stream_elm.rows.batch import Entries
from stream_elm.rows.labelled import LabelledRows, RowLog

# Past either of these limits, the oldest rows that wait are learned early.
MOST_WAITING_ROWS = 2**20
MOST_WAITING_ENTRIES = 2**23


@dataclass
class DelayedChain:
    """A copy of the stages that learns each row late."""

    chain: StageChain
    log: RowLog = field(default_factory=RowLog)  # rows on their way to the copy
    n_learned: int = 0  # of the rows in `log`

    def waiting(self) -> LabelledRows:
        """Return the rows that the copy has yet to learn."""
        return self.log.buffer.part(self.n_learned, self.log.size)

    def derive(self, rows: LabelledRows, delay: int, n_classes: int) -> Entries:
        """Return the stream's next labelled rows with the entries that they had when answered."""
        self.log.append(rows)
        first_unknown = int(rows.positions[0]) - min(delay, MOST_WAITING_ROWS)

        # The copy needs the rows that were known when the last of these was answered.
        positions = self.log.buffer.positions[self.n_learned : self.log.size]
        n_due = int(positions.searchsorted(first_unknown + len(rows.labels) - 1))
        due = self.log.buffer.part(self.n_learned, self.n_learned + n_due)

        n_learned, derived = self.chain.learn_and_derive(
            due, n_classes, COUNT_AND_FIT, rows.entries, first_unknown, False
        )
        self.n_learned += n_learned
        return derived

    def tidy(self, n_classes: int) -> None:
        """Bound the log: learn the rows that are past the limit, and drop those learned."""
        waiting = self.waiting()
        starts = waiting.entries.starts
        excess = int(starts.searchsorted(starts[-1] - MOST_WAITING_ENTRIES))
        if excess:
            self.chain.learn(waiting.part(0, excess), n_classes, COUNT_AND_FIT)
            self.n_learned += excess
        if 2 * self.n_learned > self.log.size:
            self._restart_log(self.waiting())

    def drop_rows(self, name: Hashable, values: Collection[Any]) -> None:
        """Drop the waiting rows that have one of these values for an attribute."""
        waiting = self.waiting()
        kept = np.flatnonzero(~waiting.entries.holding(name, values))
        self._restart_log(waiting.take(kept))

    def _restart_log(self, waiting: LabelledRows) -> None:
        self.log = RowLog(waiting)
        self.n_learned = 0
