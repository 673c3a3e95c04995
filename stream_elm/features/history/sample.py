"""The latest events, from which the next plan is made."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from stream_elm.kernels.compiler import direct, kernel
from stream_elm.rows.batch import Batch, Entries, has_token
from stream_elm.rows.encoder import LARGEST_VALUE
from stream_elm.rows.forms import ATTRIBUTE, FORM, LEVEL, MOMENT, NUMBER
from stream_elm.rows.labelled import LabelledRows, RowLog, has_room
from stream_elm.rows.names import Names

MOST_NUMBERS = 256  # that are kept of one event
MOST_OTHERS = 64  # levels and times


@dataclass
class EventSample:
    """Events with only their numbers, levels and times. The log's labels mean nothing."""

    log: RowLog = field(default_factory=RowLog)
    names: Names = field(default_factory=Names)

    def __deepcopy__(self, _: object) -> "EventSample":
        return EventSample(copy.deepcopy(self.log), copy.deepcopy(self.names))

    @classmethod
    def of(cls, events: Entries, names: dict[int, Hashable]) -> "EventSample":
        zeros = np.zeros(events.size, np.int64)
        return cls(RowLog(LabelledRows(events, zeros, zeros.astype(float), zeros)), Names(names))

    @property
    def events(self) -> Entries:
        return self.log.all().entries.trimmed()

    @property
    def own_names(self) -> dict[int, Hashable]:
        """The names of just the attributes that the events have."""
        attributes = np.unique(self.events.features & ATTRIBUTE).tolist()
        return {each: self.names.known[each] for each in attributes if each in self.names.known}

    def add(self, batch: Batch) -> None:
        """Add the rows that hold a token."""
        self.names.note(batch.names, in_use=self.log.buffer.labels[:0])
        while (size := _append(self.log.buffer, self.log.size, batch.entries)) < 0:
            self.log.make_room(batch.entries)
        self.log.size = size

    def without(self, attribute: int, levels: list[float]) -> "EventSample":
        """Return the sample of the events that hold none of these levels of an attribute."""
        events = self.events
        is_theirs = (events.features == attribute | LEVEL) & np.isin(events.values, levels)
        holds = np.bincount(events.row_of_each()[is_theirs], minlength=events.size) > 0
        return EventSample.of(events.take(np.flatnonzero(~holds)), self.names.known)


@direct
@kernel
def _append(buffer: LabelledRows, size: int, rows: Entries) -> int:
    """Append the events after the first `size`. Return the new size, or -1 if there is no room."""
    if not has_room(buffer, size, rows.starts):
        return -1
    end = buffer.entries.starts[size]
    for row in range(len(rows.starts) - 1):
        if not has_token(rows, row):
            continue
        n_numbers = 0
        n_others = 0
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            form = rows.features[entry] & FORM
            if not np.isfinite(rows.values[entry]):
                continue
            if form == NUMBER and n_numbers < MOST_NUMBERS:
                n_numbers += 1
            elif form in (LEVEL, MOMENT) and n_others < MOST_OTHERS:
                n_others += 1
            else:
                continue
            buffer.entries.features[end] = rows.features[entry]
            buffer.entries.values[end] = min(max(rows.values[entry], -LARGEST_VALUE), LARGEST_VALUE)
            end += 1
        size += 1
        buffer.entries.starts[size] = end
    return size
