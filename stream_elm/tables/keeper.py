"""A model's tables, made when a row first needs them, and their echo while labels come late."""

import copy
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_elm.network.arrays import Ints
from stream_elm.schema.batch import Entries, attribute_id, levels
from stream_elm.schema.lessons import Lessons, Log
from stream_elm.tables.echo import Echo
from stream_elm.tables.tables import Tables, choice

CHOICE_GAP = 1024  # rows between the moments at which the habits may change


@dataclass
class Keeper:
    tables: Tables | None = None
    echo: Echo | None = None
    # The row that was last answered, the tables' clock then, and the row with its columns.
    _last: tuple[Entries, int, Entries] | None = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_last": None}

    def derive(self, rows: Entries) -> Entries:
        """With the columns that the tables give them now."""
        if not self.tables:
            return rows
        derived = self.tables.derive(rows)
        self._last = (rows, self.tables.clock, derived) if len(rows.starts) == 2 else None
        return derived

    def teach(self, lessons: Lessons, n_classes: int, mode: int) -> None:
        """Rows that have kept the columns with which they were answered, and so need no echo."""
        self.tables, self.echo = self.tables or Tables(), None
        self.tables.teach(lessons, n_classes, mode)

    def learn(self, lessons: Lessons, n_classes: int, mode: int, delay: int) -> Lessons:
        """Teach plain rows, and return them with the columns that they had `delay` rows ago."""
        tables = self.tables = self.tables or Tables()
        if delay:
            self.echo = self.echo or Echo(copy.deepcopy(tables))
            rows = self.echo.derive(lessons, delay, n_classes)
            tables.teach(lessons, n_classes, mode)
        elif (last := self._last) and last[0] is lessons.entries and last[1] == tables.clock:
            self.echo, rows = None, last[2]
            tables.teach(lessons, n_classes, mode)
        else:
            self.echo, first = None, int(lessons.numbers[0])
            rows = tables.teach(lessons, n_classes, mode, lessons.entries, first, finish=True)[1]
        return tuple.__new__(Lessons, (rows, *lessons[1:]))

    def choose(self, wanted: Ints, learned: int, n_classes: int) -> None:
        """Keep habits of these numbers from now on. Those that stay keep their places."""
        if not (self.tables and self.tables.clock):
            return
        if self.echo:
            self.echo.tidy(n_classes)
        habits = self.tables.habits.copy()
        new = wanted[~np.isin(wanted, habits)]
        if len(new):
            habits[np.flatnonzero(~np.isin(habits, wanted))[: len(new)]] = new
            self._last = None
            self.tables.teach(lesson := choice(habits, learned - 1), n_classes)
            if self.echo:
                self.echo.waiting.append(lesson)

    def forget(self, name: Hashable, values: Collection[Any]) -> int:
        """Return how many of the values had a row."""
        own, hashes = attribute_id(name), levels(name, values)
        if echo := self.echo:
            rest = echo.rest()
            kept = rest.take(np.flatnonzero(~rest.entries.holding(name, values)))
            echo.waiting, echo.taught = Log(kept), 0
            echo.tables.forget(own, hashes)
        return self.tables.forget(own, hashes) if self.tables else 0
