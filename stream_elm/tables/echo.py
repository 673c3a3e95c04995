"""The tables as they were `label_delay` rows ago, when the row now being learned was answered.

Columns read at learning time would already hold the labels that came since, and a head trained on
them would trust the profiles far too much.
"""

from dataclasses import dataclass, field

from stream_elm.schema.batch import Entries
from stream_elm.schema.lessons import Lessons, Log
from stream_elm.tables.tables import LEARNING, Tables

MOST_ROWS, MOST_ENTRIES = 2**20, 2**23  # that wait; past either, the oldest are taught early


@dataclass
class Echo:
    tables: Tables
    waiting: Log = field(default_factory=Log)
    taught: int = 0  # of the rows in `waiting`

    def derive(self, lessons: Lessons, delay: int, n_classes: int) -> Entries:
        """The lessons' rows, which must follow on from earlier ones, as they were answered."""
        self.waiting.append(lessons)
        known = int(lessons.numbers[0]) - min(delay, MOST_ROWS)
        numbers = self.waiting.store.numbers[self.taught : self.waiting.size]
        due = int(numbers.searchsorted(known + len(lessons.labels) - 1))
        late = self.waiting.store.part(self.taught, self.taught + due)
        taught, derived = self.tables.teach(late, n_classes, LEARNING, lessons.entries, known)
        self.taught += taught
        return derived

    def rest(self) -> Lessons:
        return self.waiting.store.part(self.taught, self.waiting.size)

    def tidy(self, n_classes: int) -> None:
        rest = self.rest()
        starts = rest.entries.starts
        if excess := int(starts.searchsorted(starts[-1] - MOST_ENTRIES)):
            self.taught += self.tables.teach(rest.part(0, excess), n_classes)[0]
        if 2 * self.taught > self.waiting.size:
            self.waiting, self.taught = Log(self.rest()), 0
