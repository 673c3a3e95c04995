"""The labelled rows that a rebuild learns from: the latest, and older ones that they lack."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints, Mask
from stream_elm.network.compiler import direct, inner, kernel
from stream_elm.network.sampling import lots
from stream_elm.schema.batch import ATTRIBUTE, FORM, WORD, Entries
from stream_elm.schema.index import index_of, position_of
from stream_elm.schema.lessons import Lessons, Log
from stream_elm.schema.survey import MOST_COLUMNS

CLASS_RESERVE, ALL_CLASS_RESERVES = 64, 1024  # rows, so that no class is missing
KIND_RESERVE, ALL_KIND_RESERVES = 512, 2048  # rows, so that no kind of row is missing
SAMPLE_ROWS, SAMPLE_SPAN = 4096, 131_072  # of each class, out of this many latest rows
MOST_ENTRIES = 4 * 2**20  # 64 MB; of very long rows, fewer are kept
FEWEST_ROWS = 512  # a mini-batch
LONG_ROW = 2 * MOST_COLUMNS  # entries; a longer row keeps only a sample of its new attributes


Surprise = Callable[[Lessons], Floats]  # how much each row has to teach, from 0 to 1


class Replay(NamedTuple):
    """Oldest first. The first `reserved` rows are from before the latest."""

    lessons: Lessons
    reserved: int


@dataclass
class Window:
    """`chances` and `surprises` cover the first rows. Those after them are all in the sample."""

    log: Log = field(default_factory=Log)
    chances: Floats = field(default_factory=lambda: np.zeros(0))
    surprises: Floats = field(default_factory=lambda: np.zeros(0))

    def affordable(self, count: int) -> int:
        """So many of the latest rows, or as many as `MOST_ENTRIES` allows."""
        starts = self.log.all().entries.starts
        fitting = self.log.size - int(starts.searchsorted(starts[-1] - MOST_ENTRIES))
        return min(count, self.log.size, max(fitting, FEWEST_ROWS))

    def overfull(self, count: int) -> bool:
        older = max(0, len(self.chances) - count)
        return self.log.size - older > 2 * count or self.log.n_entries() > 2 * MOST_ENTRIES

    def replay(self, count: int, expected: Ints) -> Replay:
        """The latest `count` rows and the reserves, weighted so as not to bias a fit."""
        every, count = self.log.all(), self.affordable(count)
        of_class, of_kind = self._reserves(count, expected)
        older = np.flatnonzero(of_class | of_kind)
        lessons = every.take(np.concatenate([older, np.arange(every.size - count, every.size)]))
        # A class's rows, spread over a longer span than the latest, share the latest rows' weight.
        spread = np.flatnonzero(of_class[older])
        labels, newest = lessons.labels[spread], lessons.numbers[-1]
        oldest = np.full(labels.max(initial=0) + 1, newest - count + 1)
        np.minimum.at(oldest, labels, lessons.numbers[spread])
        lessons.weights[spread] *= count / (newest + 1 - oldest[labels])
        return Replay(lessons, len(older))

    def sample(self, surprise: Surprise | None) -> Lessons:
        """Rows of each class over a long span, the surprising more often, weighted back."""
        chances = self._thinned(self._surprises(surprise))
        kept = np.flatnonzero(chances)
        lessons = self.log.all().take(kept)
        return lessons._replace(weights=lessons.weights / chances[kept])

    def rows(self, numbers: Ints) -> Entries:
        every = self.log.all()
        return every.entries.take(every.numbers.searchsorted(numbers))

    def trim(self, count: int, expected: Ints, surprise: Surprise | None) -> None:
        """Forget all but what `replay` gives, and given `surprise` what `sample` gives."""
        count = self.affordable(count)
        surprises = self._surprises(surprise)
        chances = self._thinned(surprises) if surprise else np.zeros(self.log.size)
        kept = chances > 0
        kept[:-count] |= np.logical_or(*self._reserves(count, expected))
        kept[-count:] = True
        if not surprise:
            chances[-count:] = 1
        self.log = Log(self.log.all().take(np.flatnonzero(kept)))
        self.chances, self.surprises = chances[kept], surprises[kept]

    def drop(self, rows: Mask) -> None:
        self.log = Log(self.log.all().take(np.flatnonzero(~rows)))
        kept = ~rows[: len(self.chances)]
        self.chances, self.surprises = self.chances[kept], self.surprises[kept]

    def _surprises(self, surprise: Surprise | None) -> Floats:
        new = self.log.latest(self.log.size - len(self.surprises))
        return np.concatenate([self.surprises, surprise(new) if surprise else np.ones(new.size)])

    def _thinned(self, surprises: Floats) -> Floats:
        """Each row's chance now, or 0 if it is out. A row keeps its lot, so chances only fall."""
        entries, labels, _, numbers = self.log.all()
        chances = np.concatenate([self.chances, np.ones(len(labels) - len(self.chances))])
        chances[numbers <= numbers[-1] - SAMPLE_SPAN] = 0
        totals = np.bincount(
            labels[chances > 0],
            (surprises / np.maximum(chances, 1e-300))[chances > 0],
            labels.max() + 1,
        )
        most = min(SAMPLE_ROWS, MOST_ENTRIES / 4 * len(labels) / max(1, entries.starts[-1]))
        chances = np.minimum(chances, surprises * most / np.maximum(totals, 1e-9)[labels])
        return np.where(lots(numbers) < chances, chances, 0)

    def _reserves(self, count: int, expected: Ints) -> tuple[Mask, Mask]:
        """Of the rows before the latest: the last of each class, and of each attribute."""
        entries, labels, _, _ = self.log.all()
        totals, older = np.bincount(labels), len(labels) - count
        later = np.empty(len(labels), np.int64)  # how many rows of its class came after each row
        later[np.argsort(labels.astype(np.int16), kind="stable")] = (
            np.repeat(np.cumsum(totals), totals) - 1 - np.arange(len(labels))
        )
        of_kind = np.zeros(older, bool)
        _reserve_kinds(entries, index_of(expected), np.zeros((len(expected), 2), np.int64), of_kind)
        return later[:older] < min(CLASS_RESERVE, ALL_CLASS_RESERVES // len(totals)), of_kind


@direct
@kernel
def _reserve_kinds(entries: Entries, lookup: Ints, found: Ints, kept: Mask) -> None:
    """`found` holds each attribute's rows so far, and the last of them."""
    starts, slots, _ = entries
    wanting, room = len(found), ALL_KIND_RESERVES
    for row in range(len(starts) - 2, -1, -1):
        if not (wanting and room):
            break
        for entry in range(starts[row], starts[row + 1]):
            line = position_of(lookup, slots[entry] & ATTRIBUTE)
            if line >= 0 and found[line, 0] < KIND_RESERVE and found[line, 1] != row + 1:
                found[line, 0], found[line, 1] = found[line, 0] + 1, row + 1
                wanting -= found[line, 0] == KIND_RESERVE
                if row < len(kept) and not kept[row]:
                    kept[row], room = True, room - 1


@inner
def keep(store: Lessons, size: int, new: Lessons, followed: Ints) -> None:
    """Append rows, for which there must be room, without what no column is made from."""
    (starts, slots, values), labels, weights, numbers = store
    end = starts[size]
    for row in range(len(new.labels)):
        first, last = new.entries.starts[row], new.entries.starts[row + 1]
        sampled = int(2.0**63 * MOST_COLUMNS / (last - first)) if last - first > LONG_ROW else -1
        for entry in range(first, last):
            slot = new.entries.slots[entry]
            if slot & FORM == WORD and entry > first and slot == new.entries.slots[entry - 1]:
                continue  # one word is kept, to show that it is text
            if 0 <= sampled < slot and not slot & FORM and position_of(followed, slot) < 0:
                continue
            if np.isfinite(new.entries.values[entry]):
                slots[end], values[end] = slot, new.entries.values[entry]
                end += 1
        starts[size + row + 1], labels[size + row] = end, new.labels[row]
        weights[size + row], numbers[size + row] = new.weights[row], new.numbers[row]
