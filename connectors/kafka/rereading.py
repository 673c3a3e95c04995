"""Messages of a recreated topic that were read before anyone knew that it was a new one.

A consumer goes on from its old offset in a new topic of the same name, until the watcher sees the
new id. The topic is then read from its start, and what was read of it must not count twice.
"""

import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from connectors.kafka.clients.interface import Partition
from connectors.pipeline.records import Message

# One broker may hear of a new topic this much later than another.
_HEARSAY_SECONDS = 2.0
# Bounds memory while the watcher cannot see. The loop makes far fewer polls between two looks.
_MOST_RUNS = 10_000


class _Run(NamedTuple):
    """A partition's messages from one poll. The first tells which topic they came from."""

    polled_at: float
    partition: Partition
    first: int
    end: int
    fingerprint: int


class Rereading:
    def __init__(self) -> None:
        self._recent: deque[_Run] = deque(maxlen=_MOST_RUNS)
        self._suspects: dict[Partition, dict[int, _Run]] = {}
        self._repeated: dict[Partition, range] = {}

    def confirm(self, seen_at: float, processed: Mapping[Partition, int]) -> None:
        """At this time the topics were still those that are being read."""
        while self._recent and self._recent[0].polled_at < seen_at - _HEARSAY_SECONDS:
            self._recent.popleft()
        for partition, runs in list(self._suspects.items()):
            if all(run.end <= processed.get(partition, 0) for run in runs.values()):
                del self._suspects[partition]

    def restart(self, processed: Mapping[Partition, int]) -> None:
        """These partitions, which had been processed so far, are now read from their start."""
        for partition in processed:
            self._suspects[partition] = {}
            self._repeated[partition] = range(0)
        for run in self._recent:
            if run.first < (offset := processed.get(run.partition, 0)):
                self._suspects[run.partition][run.first] = run._replace(end=min(run.end, offset))

    def unread(self, partition: Partition, polled: list[Message]) -> list[Message]:
        """A poll's messages, without those that were processed before a `restart`."""
        first = polled[0]
        end = polled[-1].offset + 1
        run = _Run(time.monotonic(), partition, first.offset, end, _fingerprint(first))
        self._recent.append(run)
        if not (suspects := self._suspects.get(partition)):
            return polled
        unread = []
        for message in polled:
            suspect = suspects.get(message.offset)
            if suspect and suspect.fingerprint == _fingerprint(message):
                self._repeated[partition] = range(suspect.first, suspect.end)
            if message.offset not in self._repeated[partition]:
                unread.append(message)
        return unread


def _fingerprint(message: Message) -> int:
    return hash((message.timestamp, message.key, message.value))
