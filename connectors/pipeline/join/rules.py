"""What an event, a label or the end of a wait does to an id's entry. It knows no store."""

import zlib
from dataclasses import dataclass, field
from typing import Any, Final

import msgspec

from connectors.pipeline.classes import class_hash
from connectors.pipeline.records import Id, Joined, Message
from connectors.pipeline.settings import Class, PipelineSettings

# An entry's states. The numbers are stored.
PENDING: Final = 0  # an event waits for its label
EARLY: Final = 1  # a label waits for its event
SETTLED: Final = 2  # only remembered, to tell a repeated or late label from an early one

SAMPLE_RANKS = 2**32  # `sample_rank` is below this
REMEMBERED_IDS = 1_000_000  # 28 MB of memory; repeated labels follow within far fewer


def id_text(value: Id) -> str:
    """Ids are compared as text, so that 7, 7.0 and "7" meet."""
    return str(int(value) if type(value) is float and value.is_integer() else value)


def sample_rank(key: str) -> int:
    """Return a number for an id that looks random. A full join keeps the ids with the lowest.

    It is stored, in a column named `lot`.
    """
    # The multiplier (2³² over the golden ratio) scatters the CRCs of consecutive ids.
    return zlib.crc32(key.encode()) * 2654435761 % SAMPLE_RANKS


class Entry(msgspec.Struct, gc=False):
    id: str | None  # None once a newer event has taken the id
    state: int
    time: int
    label: Class | None = None  # of a settled id, only the label's `class_hash`
    weight: float = 1.0
    served: Any = None
    serial: int = 0  # the order of arrival, which the entry's store gives it


@dataclass
class Outcome:
    joined: list[Joined] = field(default_factory=list)
    """Ready to be scored and learned."""
    corrections: list[Joined] = field(default_factory=list)
    """Labels that are now known, and are held until their events' waits end."""
    displaced: list[Entry] = field(default_factory=list)
    """Events that have lost their ids, and go on waiting."""


class Rules:
    def __init__(self, settings: PipelineSettings, counts: dict[str, int]) -> None:
        self.outcome = Outcome()
        self._default = settings.default_label
        self._counts = counts

    def take_outcome(self) -> Outcome:
        outcome = self.outcome
        self.outcome = Outcome()
        return outcome

    def event(
        self,
        key: str,
        time: int,
        label: Class | None,
        served: Any,
        old: Entry | None,
        source: Message | None = None,
    ) -> Entry:
        """`label` is the one inside the event, if any."""
        weight = 1.0
        if old is not None:
            if old.state != EARLY:
                self._reuse(old)
            elif label is None:
                label = old.label
                weight = old.weight
                source = None
            else:
                self._repeat(old, label)
        if label is None:
            return Entry(key, PENDING, time, None, weight, served)
        pair = Joined(key, served, label, weight, source)
        if self._default is None:
            return self._settle(key, time, pair)
        self.outcome.corrections.append(pair)
        return Entry(key, PENDING, time, label, weight, served)

    def label(
        self,
        key: str,
        time: int,
        label: Class,
        weight: float,
        old: Entry | None,
        source: Message | None = None,
    ) -> Entry | None:
        """None if the entry stays as it is."""
        if old is None:
            self._counts["early"] += 1
            return Entry(key, EARLY, time, label, weight)
        if old.label is not None:
            self._repeat(old, label)
            return None
        if old.state == SETTLED:
            self._counts["late"] += 1
            return None
        pair = Joined(key, old.served, label, weight, source)
        if self._default is None:
            return self._settle(key, time, pair)
        self.outcome.corrections.append(pair)
        return msgspec.structs.replace(old, label=label, weight=weight)

    def end_wait(self, entry: Entry) -> Entry | None:
        """What is remembered of the id afterwards, if anything."""
        if entry.state == EARLY:
            self._counts["orphaned"] += 1
            return None
        label = self._default if entry.label is None else entry.label
        if label is None:
            self._counts["expired"] += 1
        else:
            self._counts["defaulted" if entry.label is None else "joined"] += 1
            self.outcome.joined.append(Joined(entry.id, entry.served, label, entry.weight))
        remembered = None if entry.label is None else class_hash(entry.label)
        return Entry(entry.id, SETTLED, entry.time, remembered)

    def _settle(self, key: str, time: int, pair: Joined) -> Entry:
        self._counts["joined"] += 1
        self.outcome.joined.append(pair)
        return Entry(key, SETTLED, time, class_hash(pair.label))

    def _repeat(self, old: Entry, label: Class) -> None:
        first = old.label if old.state == SETTLED else class_hash(old.label)
        self._counts["duplicate" if first == class_hash(label) else "conflict"] += 1

    def _reuse(self, old: Entry) -> None:
        self._counts["reused_id"] += 1
        if old.state == PENDING and (self._default is not None or old.label is not None):
            # Its outcome is settled now, and dropping it would bias the classes.
            self.outcome.displaced.append(msgspec.structs.replace(old, id=None))
