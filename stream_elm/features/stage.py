"""What a feature stage is. To add one, subclass `LearningStage` and list it in `chain.STAGES`."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from stream_elm.features.table import Table, TableShape
from stream_elm.fields import Fields
from stream_elm.kernels.arrays import Ints
from stream_elm.rows.batch import Batch, Entries
from stream_elm.rows.labelled import LabelledRows

# What a stage is to do with labelled rows. With a default label, the steps come apart: a row is
# counted under the default as it arrives, its label is replaced if another comes, and it is
# fitted when its wait ends.
COUNT = 1  # count the row and its label
FIT = 2  # train any model of the stage's own
COUNT_AND_FIT = COUNT | FIT
ADD_LABEL = 4  # add this label to a row that has been counted
REMOVE_LABEL = 8  # take this label from a row that has been counted
UNCOUNT = 16  # undo COUNT, for a row that is withdrawn or is to be counted anew

NOTE = -1  # the label of a row that is no example, but a stage's note to itself; see `review`


class DerivedColumn(NamedTuple):
    """What a derived feature means."""

    name: str  # with `{0}`, `{1}` where the names of its sources go
    sources: tuple[int, ...]  # attributes; in reasons, the last one gets the credit

    def named(self, names: Mapping[int, Hashable]) -> str:
        """Return the name, given attributes' names by id."""
        return self.name.format(*(names.get(source, "?") for source in self.sources))


class Interleaved(NamedTuple):
    """The result of `learn_and_derive`."""

    n_learned: int
    derived: Entries


@dataclass
class FeatureStage(ABC):
    """Takes rows, and gives them back with derived entries added.

    Stages are not called for batches of plain numbers, so they must pass over any row that holds
    no token. They must also pass over derived entries, which a labelled row may already have.

    A stage keeps large state in `tables`, which are saved by their changes, and small state in
    the attributes that `FIELDS` lists, which are saved whole.
    """

    NAME: ClassVar[str]  # under which it is stored
    TABLES: ClassVar[Mapping[str, TableShape]] = {}  # no two stages may use one name
    FIELDS: ClassVar[Fields] = {}

    # One number, which all stages share. A stage adds to it whenever its state changes, and stamps
    # the rows of its tables with it. That is how the changes since a moment are found.
    clock: Ints
    tables: dict[str, Table]

    @classmethod
    def new(cls, clock: Ints) -> Self:
        """Make a stage that has seen nothing."""
        return cls(clock, {name: Table(shape) for name, shape in cls.TABLES.items()})

    @abstractmethod
    def derive(self, rows: Entries) -> Entries:
        """Return the rows with the entries that the stage gives them now. Changes nothing."""

    @abstractmethod
    def forget(self, attribute: int, levels: list[float]) -> int:
        """Erase what is known of these levels of an attribute. Return how many were known."""


@dataclass
class LearningStage(FeatureStage):
    """A stage whose state is moved by labelled rows."""

    @classmethod
    @abstractmethod
    def describe(cls, feature: int, attributes: Mapping[int, int]) -> DerivedColumn | None:
        """Say what a derived feature means, or return None if another stage made it.

        `attributes` leads from a `short_id` to its attribute.
        """

    @abstractmethod
    def learn(self, rows: LabelledRows, n_classes: int, update: int) -> None:
        """Take in labelled rows. `update` is one of the constants above."""

    def review(self, telling_numbers: Ints) -> Entries | None:
        """Decide on a change of plan, given the attributes whose numbers now tell the most.

        Change nothing here, but return one row that says what is to change. It comes back to
        `learn` with the label `NOTE`, so that a delayed copy changes at the same point.
        """
        return None

    def learn_and_derive(
        self,
        rows: LabelledRows,
        n_classes: int,
        update: int,
        queries: Entries,
        first_unknown: int,
        finish: bool,
    ) -> Interleaved:
        """Derive entries for the queries, and learn the rows in between.

        Query `q` is derived when just the rows at positions below `first_unknown + q` have been
        learned. With `finish`, the remaining rows are then learned too. This version goes row by
        row; a stage can replace it with a faster one that gives the same.
        """
        n_learned = 0
        derived = []
        for query in range(queries.size):
            due = int(np.searchsorted(rows.positions, first_unknown + query))
            if due > n_learned:
                self.learn(rows.part(n_learned, due), n_classes, update)
                n_learned = due
            derived.append(Batch(self.derive(queries.part(query, query + 1)), {}))
        if finish:
            self.learn(rows.part(n_learned, rows.size), n_classes, update)
            n_learned = rows.size
        return Interleaved(n_learned, Batch.concat(derived).entries)
