"""The join: each answered event waits for its label, for a bounded time and in bounded number."""

import logging
import zlib
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import msgspec

from connectors.pipeline.classes import class_key
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.join.entries import EARLY, PENDING, SETTLED, Entries, Entry
from connectors.pipeline.records import Event, Id, Joined, Label, Served
from connectors.pipeline.settings import Class, PipelineSettings
from connectors.pipeline.state.store import StateStore

log = logging.getLogger(__name__)

REMEMBERED_IDS = 1_000_000  # about 80 MB of disk; repeated labels follow within far fewer
_LOTS = 2**32
_SAMPLE_STEP = 0.9  # a smaller step reads the table more often, a larger one drops more
_MIN_EXPIRIES = 2048  # in one call: enough to keep up, and few enough to keep answering
_REUSES, _REUSE_SPAN = 50, 500  # redelivery is rarer than 50 reused ids within 500 events

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder().decode


def id_text(value: Id) -> str:
    """Ids are compared as text, so that 7, 7.0 and "7" meet."""
    return str(int(value) if type(value) is float and value.is_integer() else value)


def lot_of(key: str) -> int:
    # The multiplier (2³² over the golden ratio) scatters the CRCs of consecutive ids.
    return zlib.crc32(key.encode()) * 2654435761 % _LOTS


class Join:
    def __init__(self, settings: PipelineSettings, store: StateStore) -> None:
        self._settings = settings
        self._holds = settings.default_label is not None
        self._progress = store.progress
        self._count = store.progress.counts.join
        self.entries = Entries(store.db, store.progress.entries)
        self._time = 0  # of the latest arrival
        self._events = self._events_at_expiry = 0
        self._reuse_mark: tuple[int, int] | None = (0, self._count["reused_id"])

    def add(self, events: Sequence[tuple[Event, Served]], labels: Sequence[Label]) -> list[Joined]:
        """Take answered events and labels, and return the pairs that are ready to be learned."""
        joined: list[Joined] = []
        arrivals: list[tuple[int, str, Any, Served | None]] = []
        for event, served in events:
            if event.id is not None:
                arrivals.append((event.timestamp, id_text(event.id), event, served))
            elif event.label is not None:
                joined.append(Joined(None, served, event.label, 1.0, event.source))
            else:
                self._count["no_id"] += 1
        arrivals += [(label.timestamp, id_text(label.id), label, None) for label in labels]
        if arrivals:
            # In order of time, so that a reused id's label meets the event that it followed.
            arrivals.sort(key=itemgetter(0))
            known = self.entries.find(map(itemgetter(1), arrivals))
            now = wall_time()
            for timestamp, key, record, kept in arrivals:
                self._time = timestamp if 0 <= timestamp < now else now
                old = known.get(key)
                if kept is None:
                    new = self._label(key, record, old, joined)
                else:
                    new = self._event(key, record, kept, old, joined)
                if new is not None:
                    known[key] = new
                    self.entries.put(new, old)
            self._keep_within_size()
        self._count["joined"] += len(joined)
        return joined

    def _event(
        self, key: str, event: Event, served: Served, old: Entry | None, joined: list[Joined]
    ) -> Entry:
        self._events += 1
        label = None if event.label is None else _pack((event.label, 1.0))
        if old is not None:
            if old.state != EARLY:
                self._reused(old)
            elif event.label is None:
                label = old.label
            else:
                self._repeated(old, event.label)
        if label is not None and not self._holds:
            value, weight = _unpack(label)
            source = None if event.label is None else event.source
            joined.append(Joined(key, served, value, weight, source))
            return Entry(key, SETTLED, self._time, 0, label)
        lot = lot_of(key)
        full = self.entries.sizes[PENDING] >= self._settings.max_pending
        if full and lot >= self._progress.sample * _LOTS:
            self._count["overflow"] += 1
            return Entry(key, SETTLED, self._time)
        return Entry(key, PENDING, self._time, lot, label, _pack_served(served))

    def _label(
        self, key: str, label: Label, old: Entry | None, joined: list[Joined]
    ) -> Entry | None:
        packed = _pack((label.label, label.weight))
        if old is None:
            self._count["early"] += 1
            return Entry(key, EARLY, self._time, 0, packed)
        if old.label is not None:
            self._repeated(old, label.label)
            return None
        if old.served is None:
            self._count["late"] += 1
            return None
        if self._holds:
            return msgspec.structs.replace(old, label=packed)
        served = Served(*_unpack(old.served))
        joined.append(Joined(key, served, label.label, label.weight, label.source))
        return Entry(key, SETTLED, self._time, 0, packed)

    def _repeated(self, old: Entry, label: Class) -> None:
        same = class_key(_unpack(old.label or b"")[0]) == class_key(label)
        self._count["duplicate" if same else "conflict"] += 1

    def _reused(self, old: Entry) -> None:
        """The id now belongs to a newer event."""
        self._count["reused_id"] += 1
        reuses = self._count["reused_id"]
        if old.state == PENDING and (self._holds or old.label is not None):
            # Its outcome is settled now, and dropping it would bias the classes.
            self.entries.put(msgspec.structs.replace(old, id=reuses), None)
        if self._reuse_mark is not None and reuses - self._reuse_mark[1] >= _REUSES:
            often = self._events - self._reuse_mark[0] <= _REUSE_SPAN
            self._reuse_mark = None if often else (self._events, reuses)
            if often:
                log.warning(
                    "event ids repeat often, so they may be device or customer ids. A label joins "
                    "only its id's newest event: set --events-id-field to a field that is unique"
                )

    def _keep_within_size(self) -> None:
        entries, progress, limit = self.entries, self._progress, self._settings.max_pending
        if entries.sizes[PENDING] < limit // 2:
            progress.sample = 1.0
        while (excess := entries.sizes[PENDING] - limit) > 0:
            outside = entries.sweep(int(progress.sample * _LOTS), excess)
            entries.settle(outside, self._time)
            self._count["overflow"] += len(outside)
            if len(outside) < excess:
                progress.sample *= _SAMPLE_STEP
        if (excess := entries.sizes[EARLY] - limit) > 0:
            self._orphan(entries.oldest(EARLY, excess))
        if (excess := entries.sizes[SETTLED] - REMEMBERED_IDS) > 0:
            entries.forget(entries.oldest(SETTLED, excess))

    def _orphan(self, labels: list[Entry]) -> None:
        self.entries.forget(labels)
        self._count["orphaned"] += len(labels)

    def expire(self, clock: int) -> list[Joined]:
        """End the waits that are over by `clock`. Returns those with a label, in event order."""
        before = clock - round(self._settings.label_wait * 1000)
        limit = max(_MIN_EXPIRIES, 2 * (self._events - self._events_at_expiry))
        self._events_at_expiry = self._events
        self._orphan(self.entries.oldest(EARLY, limit, before))
        over = self.entries.oldest(PENDING, limit, before)
        self.entries.settle(over, clock)
        joined = []
        for entry in over:
            if entry.label is not None:
                self._count["joined"] += 1
                label, weight = _unpack(entry.label)
            elif self._settings.default_label is not None:
                self._count["defaulted"] += 1
                label, weight = self._settings.default_label, 1.0
            else:
                self._count["expired"] += 1
                continue
            key = entry.id if isinstance(entry.id, str) else None
            joined.append(Joined(key, Served(*_unpack(entry.served or b"")), label, weight))
        return joined


def _pack_served(served: Served) -> bytes:
    try:
        return _pack(served)
    except OverflowError:  # MessagePack stops at 64 bits; the learner reads digits in text alike
        row = {
            name: str(value) if type(value) is int and value.bit_length() > 63 else value
            for name, value in served.attributes.items()
        }
        return _pack(msgspec.structs.replace(served, attributes=row))
