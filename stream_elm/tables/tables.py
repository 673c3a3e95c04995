"""The profiles and the wide model behind one face."""

import functools
from dataclasses import dataclass, field

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.schema.batch import LEVEL, MEMBER, NO_ENTRIES, Entries
from stream_elm.schema.index import keys_of
from stream_elm.schema.lessons import Lessons
from stream_elm.tables import passes, state
from stream_elm.tables.state import CLOCK, MOST_CHANNELS, N_CLASSES, N_HABITS, State
from stream_elm.tables.table import Arrays, Rows, Table
from stream_elm.tables.wide import MOST_PAIRS

LEARNING = passes.COUNTING | passes.WEIGHING
_NO_LESSONS = Lessons.none()


@functools.cache
def _channels(n_classes: int) -> int:
    return min(max(n_classes - 1, 1), MOST_CHANNELS)


@dataclass
class Tables:
    """`copy.deepcopy` gives a copy that later lessons leave alone, and copies no table."""

    keys: Table = field(default_factory=lambda: Table(state.KEY_SLOTS, state.KEY_WIDTH))
    tokens: Table = field(default_factory=lambda: Table(state.TOKEN_SLOTS, state.TOKEN_WIDTH))
    stream: Floats = field(default_factory=lambda: np.zeros((MOST_CHANNELS, state.STREAM_WIDTH)))
    habits: Ints = field(default_factory=lambda: np.zeros(N_HABITS, np.int64))
    counters: Ints = field(default_factory=lambda: np.zeros(2, np.int64))

    @property
    def clock(self) -> int:
        return int(self.counters.item(CLOCK))

    def derive(self, rows: Entries) -> Entries:
        """The rows, with the columns that the tables give them now."""
        view = self._view(self.keys.arrays, self.tokens.arrays)
        return _run(view, _NO_LESSONS, 0, rows, 0, False, self.counters.item(N_CLASSES))[1]

    def teach(
        self,
        lessons: Lessons,
        n_classes: int,
        mode: int = LEARNING,
        queries: Entries = NO_ENTRIES,
        known: int = 0,
        finish: bool = False,
    ) -> tuple[int, Entries]:
        """Query `q` gets its columns when the lessons numbered under `known + q` are taught.

        With `finish`, the rest follow. Return how many were taught, and the answered queries.
        """
        n_classes = max(n_classes, self.counters.item(N_CLASSES))
        entries, pairs = _length(lessons.entries), len(lessons.labels) * MOST_PAIRS
        room = entries * _channels(n_classes)
        keys = self.keys.writable(room)
        tokens = self.tokens.writable(room + min(pairs, 5 * entries))
        found = _run(self._view(keys, tokens), lessons, mode, queries, known, finish, n_classes)
        self.keys.written()
        self.tokens.written()
        return found

    def forget(self, attribute: int, levels: list[float]) -> int:
        """Blank the rows of these levels, keys and all. Return how many levels had one."""
        self.counters[CLOCK] += 1
        found = 0
        for table, form in ((self.keys, LEVEL), (self.tokens, MEMBER)):
            keys = keys_of(np.full(len(levels), attribute | form), np.array(levels))
            rows = table.changes()
            found += int(np.isin(keys, rows.keys).sum())
            gone = np.isin(rows.keys, keys[:, None] + np.arange(MOST_CHANNELS))
            blank = np.zeros(gone.sum(), np.int64)
            table.put(Rows(rows.slots[gone], blank, blank + self.clock, 0 * rows.data[gone]))
        return found

    def _view(self, keys: Arrays, tokens: Arrays) -> State:
        return tuple.__new__(State, (keys, tokens, self.stream, self.habits, self.counters))


def _length(rows: Entries) -> int:
    return int(rows.starts.item(-1) - rows.starts.item(0))


def _run(
    view: State,
    lessons: Lessons,
    mode: int,
    queries: Entries,
    known: int,
    finish: bool,
    n_classes: int,
) -> tuple[int, Entries]:
    if queries is NO_ENTRIES:
        return passes.run(view, lessons, mode, queries, known, finish, queries), queries
    # The most that an entry can bring: itself, a profile, habits, and parts of logits.
    room = _length(queries) * (1 + N_HABITS + 6 * _channels(n_classes))
    starts, slots, values = np.empty_like(queries.starts), np.empty(room, np.int64), np.empty(room)
    out = tuple.__new__(Entries, (starts, slots, values))
    taught = passes.run(view, lessons, mode, queries, known, finish, out)
    if len(starts) > 2:
        out = Entries(starts, slots[: starts[-1]].copy(), values[: starts[-1]].copy())
    return taught, out


def choice(habits: Ints, number: int) -> Lessons:
    """A lesson that changes the habits, so that it keeps its place among lessons taught late."""
    entries = Entries(np.array([0, N_HABITS]), habits, np.zeros(N_HABITS))
    return Lessons(entries, np.array([passes.CHOICE]), np.zeros(1), np.array([number]))
