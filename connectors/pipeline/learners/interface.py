"""What the coordinator asks of Star-ELM, or of a River classifier in its place."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from connectors.pipeline.packing import PackedRow
from connectors.pipeline.records import Row
from connectors.pipeline.settings import Class
from stream_elm.serving import Answers, Batch, Change, Description, Scorer

# Rows in the form that a learner works on: a `Batch` for Star-ELM, and a list of dicts for River.
LearnerRows = Any


class Saved(NamedTuple):
    """What a model has learned, as a checkpoint stores it. History is stored apart."""

    head: bytes  # all but the large tables of keys
    changes: bytes | None  # the rows of those tables that have changed since the last checkpoint
    mark: int  # `Learner.mark` at that moment


Dumps = Callable[[], Saved]


class Learner(Protocol):
    """One face for both kinds of model. Labels reach it spelt as their classes are."""

    model: Any

    @property
    def revision(self) -> int:
        """Rises with whatever can change an answer."""

    @property
    def learned(self) -> int:
        """The number of rows that the model has learned."""

    @property
    def mark(self) -> int:
        """Rises with each change to the tables of keys, so that only later ones need be saved."""

    @property
    def label_delay(self) -> int:
        """The rows that the model takes to be learned between an answer and its label."""

    def classes(self) -> list[Hashable]:
        """The model's classes, in the order in which it met them."""

    # Rows

    def read(
        self, rows: Sequence[Row], entities: Sequence[str | None] | None = None
    ) -> LearnerRows:
        """Turn events' attributes into the form that the other methods take.

        `entities` names each event's entity, such as its machine.
        """

    def columns(self, rows: LearnerRows) -> Batch:
        """The rows as arrays, for the monitors."""

    def pack(self, rows: LearnerRows) -> Sequence[PackedRow]:
        """Cut rows apart, into a form in which each can wait for its label."""

    def unpack(self, packed: Sequence[PackedRow]) -> LearnerRows:
        """Undo `pack`, for rows of any batches."""

    # The steps

    def keeps_history_of(self, rows: LearnerRows) -> bool:
        """Whether these rows have keys, and the model remembers what keys have been doing."""

    def observe(self, rows: LearnerRows, frozen: bool) -> LearnerRows:
        """Note which attributes unlabelled rows have, and add the rows to their keys' history.

        Return the rows to answer, hold and learn. If `frozen`, only history and the guard move.
        """

    def derive(self, rows: LearnerRows) -> LearnerRows:
        """Return the rows with the columns that they would have if each came next."""

    def observe_and_hold(self, rows: LearnerRows) -> None:
        """Observe rows that will be answered and learned as they were read."""

    def answer(self, rows: LearnerRows) -> Answers:
        """Predict each row's class. It changes nothing."""

    def answer_events(self, rows: LearnerRows) -> Answers:
        """Do the same for rows that `observe` returned, and hold the ceiling on alerts by them."""

    def count_default(self, rows: LearnerRows, default: Class) -> None:
        """Count unlabelled rows in their keys' profiles, as the default class."""

    def correct(self, rows: LearnerRows, labels: Sequence[Class], default: Class) -> None:
        """In the keys' profiles, put each row's label in place of the default, if they differ."""

    def recount(
        self, rows: LearnerRows, old: Sequence[Class | None], new: Sequence[Class | None]
    ) -> None:
        """In the keys' profiles, count each row as its new class and not its old. None is neither.

        So None as the old class adds a row to the profiles, and as the new one takes it out.
        """

    def learn(
        self,
        rows: LearnerRows,
        labels: Sequence[Class],
        weights: Sequence[float],
        are_counted: bool,
    ) -> int:
        """Learn rows, and return how many were learned.

        `are_counted` says that they went through `count_default` or `recount`, so that their keys'
        profiles must not count them again.
        """

    def set_label_delay(self, rows: int) -> None:
        """Say how many rows are learned between an answer and its label."""

    def set_operating_point(self, positive_class: Class | None) -> None:
        """Decide by the settings' objective, cut or alert rate, with this as the positive class.

        Call it before the first answer, and again if the class turns out to be spelt otherwise.
        """

    def new_changes(self) -> list[Change]:
        """The model's and the guard's changes since the last call."""

    # For others to see and to store

    def describe(self) -> Description | None:
        """What Star-ELM has learned, for reports. None for a River classifier."""

    def scorer(self) -> Scorer | None:
        """The model as it is now, for another thread to answer with. None for a River model."""

    def dumps(self) -> bytes:
        """A whole model file."""

    def set_aside(self, since: int) -> Dumps:
        """Copy what is learned, and return a function that serialises the copy on any thread.

        Of the tables of keys, it gives what has changed after the `mark` `since`.
        """


def learned_classes(learner: Learner) -> list[Hashable]:
    """Return the classes of which a row has been learned.

    Star-ELM has a class sooner than that, as soon as its profiles count a held row as it.
    """
    description = learner.describe()
    if description is None:
        return learner.classes()
    return [label for label, count in description.class_counts.items() if count]
