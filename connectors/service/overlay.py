"""A scorer's history: its snapshot's, with the events that it has read since laid over that.

The learner counts every event, but a scorer hears of that only with the next snapshot, and a burst
on one card can be over by then. So a scorer also counts the events of its own partitions. It keeps
them until a snapshot's offsets have passed them, and lays the rest over each new snapshot again.
"""

import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from connectors.kafka.loader import Loaded
from connectors.kafka.positions import Offsets
from connectors.pipeline.records import Event
from connectors.pipeline.repeats import RecentEvents
from stream_elm.serving import Batch, Scorer

# The events that are kept for the next snapshot may have this many entries: 32 MiB of them, or
# 150,000 usual events. Past that, as while the learner is down, the oldest are left to it.
MOST_ENTRIES = 2**21
# What Python spends on one poll's events besides their entries, in entries.
_ENTRIES_A_POLL = 100
# A scorer that is behind the learner puts off a new snapshot for this long, to catch up with it.
PUT_OFF_SECONDS = 30.0


class _LaidEvents(NamedTuple):
    """Events as they were read, each with its place on the topic."""

    rows: Batch
    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]

    @property
    def cost(self) -> int:
        return self.rows.entries.n_entries + _ENTRIES_A_POLL

    def take(self, places: NDArray[np.int64]) -> "_LaidEvents":
        return _LaidEvents(self.rows.take(places), self.partitions[places], self.offsets[places])


class Overlay:
    """Holds the snapshot that a scorer answers with. For one thread, which reads `topic`."""

    def __init__(self, topic: str, recent: RecentEvents) -> None:
        self.snapshot: Loaded | None = None
        self.scorer = Scorer.blank()
        """The snapshot's, with the overlay. Give other threads a `frozen` copy."""
        self.recent = recent
        self._topic = topic
        self._laid: deque[_LaidEvents] = deque()
        self._cost = 0
        self._next_offsets: dict[int, int] = {}  # by partition: the first that is not yet counted
        self._put_off_since: float | None = None

    def follow(self, newest: Loaded | None, reached: Offsets) -> None:
        """Change to the newest snapshot, unless it is worth waiting.

        `reached` has the next offset to answer, in each of this scorer's partitions.
        """
        if newest is None or newest is self.snapshot or self._puts_off(newest, reached):
            return
        self.snapshot = newest
        self.scorer = newest.scorer.with_overlay().with_own_ceiling(self.scorer)
        self.recent.from_learner = newest.latest_events
        self._put_off_since = None
        self._lay_again(self._offsets_of(newest))

    def start_over(self) -> None:
        """Drop the events and the offsets, which are those of a topic that is no more."""
        self._laid.clear()
        self._cost = 0
        self._next_offsets = {}

    def observe(
        self, events: Sequence[Event], entities: Sequence[str | None] | None = None
    ) -> Batch:
        """Read events, and count those that history has not. Return the rows to answer."""
        scorer = self.scorer
        rows = scorer.reader.rows([event.attributes for event in events])
        rows = rows._replace(entities=entities)
        # Before the first snapshot, there is no telling how the model reads its attributes.
        if not (rows.keyed and scorer.history):
            return rows

        partitions = []
        offsets = []
        is_counted = []
        for event in events:
            assert event.source is not None
            partition = event.source.partition
            offset = event.source.offset
            next_offset = self._next_offsets.get(partition, 0)
            partitions.append(partition)
            offsets.append(offset)
            is_counted.append(offset < next_offset)
            self._next_offsets[partition] = max(next_offset, offset + 1)

        ids = [event.id for event in events]
        derived, new = self.recent.observe(rows, ids, scorer.observe, scorer.derive, is_counted)
        read = _LaidEvents(rows, np.array(partitions), np.array(offsets))
        self._keep(read.take(np.array(new, np.int64)))
        return derived

    def _puts_off(self, newest: Loaded, reached: Offsets) -> bool:
        """Whether to stay with the older snapshot, since the newest has counted what comes next.

        An event that history has counted cannot be given the past before it. An older snapshot
        with the overlay still can, but a model must not be long out of date for that.
        """
        counted = self._offsets_of(newest)
        is_behind = any(offset < counted.get(number, 0) for (_, number), offset in reached.items())
        if not (is_behind and self.scorer.history):
            return False
        if self._put_off_since is None:
            self._put_off_since = time.monotonic()
        return time.monotonic() - self._put_off_since < PUT_OFF_SECONDS

    def _offsets_of(self, snapshot: Loaded) -> dict[int, int]:
        """By partition, the first offset that a snapshot's history has not counted."""
        counted = snapshot.head.counted
        return counted.offsets if counted and counted.topic == self._topic else {}

    def _lay_again(self, counted: dict[int, int]) -> None:
        """Lay the kept events that a new snapshot has not counted over it, and drop the others."""
        earlier = list(self._laid) if self.scorer.history else []
        self.start_over()
        self._next_offsets = dict(counted)
        for laid in earlier:
            firsts = [counted.get(partition, 0) for partition in laid.partitions.tolist()]
            uncounted = np.flatnonzero(laid.offsets >= firsts)
            if len(uncounted):
                self._keep(laid.take(uncounted))
        for laid in self._laid:
            self.scorer.observe(laid.rows)
            next_offsets = (laid.offsets + 1).tolist()
            self._next_offsets.update(zip(laid.partitions.tolist(), next_offsets, strict=True))

    def _keep(self, laid: _LaidEvents) -> None:
        if not laid.rows.size:
            return
        self._laid.append(laid)
        self._cost += laid.cost
        while self._cost > MOST_ENTRIES:
            self._cost -= self._laid.popleft().cost
