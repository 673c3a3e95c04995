"""Partitions that hold unread messages, and yet deliver none."""

import logging
from collections.abc import Mapping

from connectors.kafka.clients.interface import Partition
from connectors.kafka.watcher import LOOK_SECONDS, View
from connectors.notices import Notices

log = logging.getLogger(__name__)

# Longer than a change of leader or a rebalance takes.
STALL_SECONDS = 30.0


class Stalls:
    def __init__(self) -> None:
        self.problem: str | None = None
        self._waited: dict[tuple[Partition, int], float] = {}
        self._seen_at = 0.0
        self._notices = Notices(log)

    def note(self, awaited: Mapping[Partition, int], view: View) -> bool:
        """Take the next offset that each partition owes. True when one is first found stuck."""
        # The time for which nobody was reading does not count.
        passed = min(view.seen_at - self._seen_at, 2 * LOOK_SECONDS)
        self._seen_at = view.seen_at
        before = self._waited
        self._waited = {}
        self.problem = None
        is_new = False
        for partition, offset in awaited.items():
            if offset >= view.written.get(partition, 0):
                continue
            place = partition, offset
            self._waited[place] = before.get(place, -passed) + passed
            if self._waited[place] < STALL_SECONDS:
                continue
            if offset < view.ends[partition]:
                self.problem = f"{partition} has a backlog, but delivers nothing at offset {offset}"
                is_new |= before[place] < STALL_SECONDS
            else:
                self._notices.warn(
                    partition.topic,
                    f"a transaction is still open on {partition} at offset {offset}: what follows "
                    "it is not read, and no label wait ends, until its producer commits or aborts "
                    "it, or its transaction.timeout.ms passes",
                )
        return is_new
