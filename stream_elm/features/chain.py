"""The feature stages in their order, and the chain that runs rows through them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stream_elm.features.history.stage import History
from stream_elm.features.profiles.stage import ProfileStage
from stream_elm.features.stage import DerivedColumn, FeatureStage, Interleaved, LearningStage
from stream_elm.features.table import Table
from stream_elm.kernels.arrays import Ints
from stream_elm.rows.batch import Entries
from stream_elm.rows.forms import ATTRIBUTE, FIRST_DERIVED, FORM, short_id
from stream_elm.rows.labelled import LabelledRows

STAGES: list[type[LearningStage]] = [ProfileStage]


@dataclass
class StageChain:
    """One of each stage. `copy.deepcopy` gives a copy that stays as it is, and copies no table."""

    clock: Ints  # the one that the stages share
    stages: list[LearningStage]
    history: History | None = None  # made when a row is first observed

    @classmethod
    def new(cls) -> "StageChain":
        clock = np.zeros(1, np.int64)
        return cls(clock, [kind.new(clock) for kind in STAGES])

    @property
    def mark(self) -> int:
        """The clock's reading. The changes to the tables since any reading can be asked for."""
        return int(self.clock.item(0))

    @property
    def learned_mark(self) -> int:
        """The clock's reading, without the ticks that are history's."""
        return self.mark - (self.history.n_ticks if self.history else 0)

    def all_stages(self) -> list[FeatureStage]:
        return [*self.stages, self.history] if self.history else [*self.stages]

    def tables(self) -> dict[str, Table]:
        """Return every stage's tables, by name."""
        return {name: table for stage in self.all_stages() for name, table in stage.tables.items()}

    def derive(self, rows: Entries) -> Entries:
        """Return the rows with the entries that the learning stages give them now."""
        for stage in self.stages:
            rows = stage.derive(rows)
        return rows

    def learn(self, rows: LabelledRows, n_classes: int, update: int) -> None:
        for stage in self.stages:
            stage.learn(rows, n_classes, update)

    def learn_and_derive(
        self,
        rows: LabelledRows,
        n_classes: int,
        update: int,
        queries: Entries,
        first_unknown: int,
        finish: bool,
    ) -> Interleaved:
        """Do as `LearningStage.learn_and_derive` does, with each stage in turn."""
        for stage in self.stages:
            result = stage.learn_and_derive(rows, n_classes, update, queries, first_unknown, finish)
            queries = result.derived
        return result

    def forget(self, attribute: int, levels: list[float]) -> int:
        """Erase these levels from every stage. Return the most that any one stage knew."""
        self.clock += 1
        return max(stage.forget(attribute, levels) for stage in self.all_stages())


def describe_columns(features: Iterable[int]) -> dict[int, DerivedColumn]:
    """Return what each derived feature among these means. The others name its sources."""
    features = list(features)
    attributes = {short_id(feature): feature & ATTRIBUTE for feature in features}
    described = {}
    for feature in features:
        if feature & FORM >= FIRST_DERIVED:
            for kind in STAGES:
                if column := kind.describe(feature, attributes):
                    described[feature] = column
    return described


def credited_attributes(features: Ints) -> Ints:
    """Return the attribute that gets the credit for each column.

    That is usually its own. But an amount that is unusual for its card is the amount's doing.
    """
    described = describe_columns(features.tolist())
    credited = features & ATTRIBUTE
    for column, feature in enumerate(features.tolist()):
        if feature in described and described[feature].sources:
            credited[column] = described[feature].sources[-1]
    return credited
