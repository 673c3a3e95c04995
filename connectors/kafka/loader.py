"""From the model topic's messages to a `Scorer`, at the cost of what has changed."""

import logging
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from connectors.errors import printable
from connectors.kafka.clients.interface import Partition
from connectors.kafka.snapshots import Assembler, Head, NewerFormat
from connectors.notices import Notices
from connectors.pipeline.records import Message
from connectors.pipeline.repeats import Columns, load_columns
from stream_elm import serving

log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    scorer: serving.Scorer
    head: Head  # without the model's bytes
    latest_events: Mapping[int, Columns]  # that its history has counted


class Loader:
    def __init__(self, partition: Partition) -> None:
        self.loaded: Loaded | None = None
        self.stuck = False
        """Whether the topic has a newer snapshot that cannot be used."""
        self._partition = partition
        self._assembler = Assembler()
        self._earlier_runs: deque[str] = deque(maxlen=8)
        self._notices = Notices(log)

    def clear(self) -> None:
        """Forget the messages, before they are read again. The loaded snapshot stays."""
        self._assembler = Assembler()

    def add(self, message: Message) -> None:
        try:
            if message.fault:
                raise ValueError(message.fault)
            self._assembler.add(message.offset, message.key, message.value)
        except ValueError as error:
            self.stuck |= isinstance(error, NewerFormat)
            self._ignore(message.offset, error)

    def load_newest(self) -> bool:
        """Change to the newest snapshot that is whole, and say whether there was one."""
        for offset, digest in self._assembler.heads():
            try:
                if self._load(self._assembler.head(digest)):
                    self._assembler.discard_through(offset)
                    self.stuck = False
                    return True
            except (ValueError, msgspec.DecodeError) as error:
                self.stuck = True
                self._assembler.discard(digest)
                self._ignore(offset, error)
        return False

    def report_unusable(self) -> None:
        """Call when the topic is quiet, so that nothing can still be on its way."""
        if self._assembler.heads():
            self.stuck = True
            self._notices.warn(
                "tables",
                f"{self._partition.topic} has lost the tables of its newest snapshot: set "
                "cleanup.policy=compact on it, and restart the learner to send them again",
            )

    def _load(self, head: Head) -> bool:
        onto = None
        layers = head.layers
        if (last := self.loaded) and head.run and head.run == last.head.run:
            if head.made_at <= last.head.made_at and head.version <= last.head.version:
                return True  # read again, after a new connection
            # Past the layers that both share, the new ones cover all that the old ones did.
            layers = tuple(layer for layer in layers if layer not in last.head.layers)
            onto = last.scorer if len(layers) < len(head.layers) else None
        if not all(map(self._assembler.has, layers)):
            return False
        for layer in layers:
            self._assembler.check(layer)
        scorer = onto
        for layer in dict.fromkeys(
            layers
        ):  # one at a time, since they can be as large as the tables
            scorer = serving.load_snapshot(head.model, self._assembler.body(layer), onto=scorer)
            self._assembler.discard(layer)
        if not (scorer and layers):
            scorer = serving.load_snapshot(head.model, onto=onto)
        latest_events = load_columns(head.counted.latest) if head.counted else {}
        self._note_run(head)
        self.loaded = Loaded(scorer, msgspec.structs.replace(head, model=b""), latest_events)
        return True

    def _note_run(self, head: Head) -> None:
        if self.loaded is None:
            log.info("answering with the snapshot of version %d", head.version)
        elif head.run != self.loaded.head.run:
            if head.run and head.run in self._earlier_runs:
                self._notices.warn(
                    "rivals",
                    f"two learners take turns on {self._partition.topic}: stop one, "
                    "or give each its own --model-topic",
                )
            self._earlier_runs.append(self.loaded.head.run)

    def _ignore(self, offset: int, error: Exception) -> None:
        reason = printable(error)
        summary = f"ignoring {self._partition} offset {offset}"
        self._notices.warn(reason, summary, reason)
