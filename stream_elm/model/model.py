"""The learner's one face. It takes batches, and has the River class and the service as users."""

import copy
import secrets
from collections.abc import Collection, Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_elm.model import description
from stream_elm.model.description import Description
from stream_elm.model.experts import predict
from stream_elm.model.journal import Change
from stream_elm.model.labels import (
    MAX_CLASSES,
    MAX_WEIGHT,
    MIN_WEIGHT,
    Classes,
    OperatingPoint,
    checked_weights,
    whole,
)
from stream_elm.model.scorer import Answers, Scorer
from stream_elm.model.trainer import Beside, Trainer
from stream_elm.model.tuning import Tuning
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.decision import Decision
from stream_elm.schema.batch import Batch
from stream_elm.schema.lessons import Lessons
from stream_elm.schema.reader import Reader
from stream_elm.tables import passes
from stream_elm.tables.keeper import CHOICE_GAP, Keeper
from stream_elm.tables.tables import LEARNING

# Made once, since making an array takes a twentieth of the time that learning a row does.
_UNIT_WEIGHT, _ONE_LABEL = np.ones(1), list(np.arange(MAX_CLASSES)[:, None])
_new: Any = tuple.__new__


class Settings(NamedTuple):
    """What a model is made with, and keeps."""

    n_hidden: int
    nominal: Collection[Hashable] | None
    times: Collection[Hashable] | None
    seed: int | None


class Forgotten(NamedTuple):
    rows: int
    keys: int


@dataclass
class Model:
    """Predicting changes nothing, and any split of a stream into calls gives the same model."""

    settings: Settings
    reader: Reader
    trainer: Trainer
    labels: Classes = field(default_factory=Classes)
    point: OperatingPoint = field(default_factory=OperatingPoint)
    keeper: Keeper = field(default_factory=Keeper)
    edits: int = 0  # changes to the answers, other than learned rows and rebuilds
    noticed: frozenset[int] | None = None  # from release 1.0: the attributes that need no notice

    @classmethod
    def new(
        cls,
        n_hidden: int = 256,
        seed: int | None = None,
        nominal: Collection[Hashable] | None = (),
        times: Collection[Hashable] | None = (),
        label_delay: int = 0,
    ) -> "Model":
        settings = Settings(whole("n_hidden", n_hidden, 2), _kept(nominal), _kept(times), seed)
        entropy = secrets.randbits(63) if seed is None else int(seed) % 2**63
        tuning = Tuning(Decision(OperatingPoint().goal(Classes())))
        trainer = Trainer(settings.n_hidden, entropy, whole("label_delay", label_delay, 0), tuning)
        return cls(
            settings,
            Reader(frozenset(settings.nominal or ()), frozenset(settings.times or ())),
            trainer,
        )

    @property
    def learned(self) -> int:
        return self.trainer.schedule.learned

    @property
    def classes(self) -> list[Hashable]:
        return list(self.labels.labels)

    @property
    def mark(self) -> int:
        return self.keeper.tables.clock if self.keeper.tables else 0

    @property
    def revision(self) -> int:
        """Rises with whatever can change an answer."""
        trainer = self.trainer
        rebuilds = 2 * trainer.schedule.rebuilds - bool(trainer.pending)
        return self.learned + trainer.schedule.scored + rebuilds + self.mark + self.edits

    @property
    def label_delay(self) -> int:
        return self.trainer.delay

    @label_delay.setter
    def label_delay(self, rows: int) -> None:
        self.trainer.delay = whole("label_delay", rows, 0)

    @property
    def operating_point(self) -> OperatingPoint:
        return self.point

    @operating_point.setter
    def operating_point(self, point: OperatingPoint) -> None:
        decision, goal = self.trainer.tuning.decision, point.goal(self.labels)
        self.point = point
        if goal != decision.goal:
            decision.goal, self.edits = goal, self.edits + 1
            self.trainer.tuning.aim()

    def rebuild_beside(self, executor: Executor, lag: int = 2048) -> None:
        """Rebuilds now run there, and are installed up to `lag` observed or learned rows later."""
        self.trainer.beside = Beside(executor, whole("lag", lag, 1))

    def copy(self) -> "Model":
        """It shares the window and the tables, so it costs a few megabytes whatever their size."""
        return copy.deepcopy(self)

    def scorer(self) -> Scorer:
        return self._scorer(frozen=True)

    def answer(self, batch: Batch) -> Answers:
        return self._scorer(frozen=False).answer(batch)

    def explain(self, batch: Batch) -> list[dict[Any, float]]:
        return self._scorer(frozen=False).explain(batch)

    def predict(self, batch: Batch, shifted: bool = True) -> tuple[int, Floats]:
        """The last row's decision as a place in `classes`, or -1; and every row's logits."""
        trainer = self.trainer
        shift = trainer.tuning.decision.shift if trainer.schedule.learned else np.zeros(0)
        plain = batch.keyed and not batch.derived
        rows = self.keeper.derive(batch.entries) if plain else batch.entries
        logits = np.empty((len(rows.starts) - 1, len(shift)))
        blend = trainer.tuning.blend.weights
        return predict(
            trainer.fit.experts, rows, blend, shift if shifted else 0 * shift, logits
        ), logits

    def observe(self, batch: Batch) -> None:
        self.trainer.observe(batch.entries)

    def learn(
        self, batch: Batch, labels: Sequence[Any], weights: Any = None, presumed: bool = False
    ) -> None:
        """Everything is checked first, so that a refused call leaves the model as it was.

        Rows that have been answered are learned with the columns that they had then.
        """
        batch, numbers, weights, new = self._checked(batch, labels, weights)
        mode, start = passes.WEIGHING if presumed else LEARNING, 0
        for label in new:
            first = int((numbers == len(self.labels.labels)).argmax())
            self._learn(batch.part(start, first), numbers[start:first], weights[start:first], mode)
            self.add_class(label, comes_next=True)
            start = first
        self._learn(batch.part(start, batch.size), numbers[start:], weights[start:], mode)

    def learn_row(self, batch: Batch, label: Any, weight: float) -> None:
        """`learn` for one row, with less ado."""
        number = self.labels.index.get(label)
        if number is None or not MIN_WEIGHT <= weight <= MAX_WEIGHT:
            self.learn(batch, [label], weight)
        else:
            weights = _UNIT_WEIGHT if weight == 1 else np.array((weight,), np.float64)
            self._learn(batch, _ONE_LABEL[number], weights, LEARNING)

    def presume(self, batch: Batch, default_label: Any) -> None:
        """Count rows in their keys' profiles now, as the class that most of them will have."""
        if batch.keyed:
            self.count(batch, [default_label] * batch.size, mode=passes.COUNTING)

    def correct(self, batch: Batch, labels: Sequence[Any], default_label: Any) -> None:
        """Put these labels in place of the one that their rows were presumed to have."""
        for row in range(batch.size if batch.keyed else 0):
            if labels[row] != default_label:
                one = batch.part(row, row + 1)
                self.count(one, [default_label], mode=passes.UNDOING)
                self.count(one, [labels[row]], mode=passes.CORRECTING)

    def count(
        self, batch: Batch, labels: Sequence[Any], weights: Any = None, mode: int = LEARNING
    ) -> None:
        """Teach the tables alone."""
        batch, numbers, weights, new = self._checked(batch, labels, weights)
        for label in new:
            self.add_class(label, comes_next=False)
        if batch.keyed:
            lessons = Lessons(batch.entries, numbers, weights, np.zeros(batch.size, np.int64))
            self.keeper.teach(lessons, len(self.labels.labels), mode)

    def add_class(self, label: Hashable, comes_next: bool) -> None:
        self.labels.extend([label])
        self.trainer.tuning.decision.goal = self.point.goal(self.labels)
        self.trainer.add_class(comes_next)
        self.edits += 1

    def forget(self, name: Hashable, values: Collection[Any]) -> Forgotten:
        """Drop the rows that hold these values, and the values from the tables and the columns."""
        window = self.trainer.window
        rows = window.log.all().entries.holding(name, values)
        keys = self.keeper.forget(name, values)
        self.trainer.forget(rows)
        self.edits += 1
        return Forgotten(int(rows.sum()), keys)

    def changes(self, after: int = 0) -> list[Change]:
        """The latest merges, growths and drifts whose number is above `after`."""
        return self.trainer.journal.after(after)

    def describe(self) -> Description:
        return description.describe(self.trainer, self.labels, self.trainer.latest_audit())

    def thresholds(self) -> dict[Any, float]:
        return self.labels.thresholds(self.trainer.tuning.decision.shift)

    def importances(self) -> dict[Hashable, float]:
        return description.importances(self.trainer, self.trainer.latest_audit())

    def kinds(self) -> dict[Hashable, str]:
        return description.kinds(self.trainer, self.trainer.latest_audit())

    def newly_read(self) -> list[Hashable]:
        """The attributes that release 1.0 dropped from this model and that are now used, once."""
        if self.noticed is None:
            return []
        new = set(self.trainer.fit.basis.encoder.beyond_numbers().tolist()) - self.noticed
        self.noticed |= new
        return self.trainer.names.of(new)

    def _scorer(self, frozen: bool) -> Scorer:
        tuning, experts, tables = self.trainer.tuning, self.trainer.fit.experts, self.keeper.tables
        if frozen:
            experts, tables = experts.frozen(), copy.deepcopy(tables)
        known = len(self.labels.labels) if self.learned else 0
        classes, shift = self.labels.labels[:known], tuning.decision.shift[:known]
        return Scorer(
            self.revision, self.reader, classes, experts, tuning.blend.weights, shift, tables
        )

    def _checked(
        self, batch: Batch, labels: Sequence[Any], weights: Any
    ) -> tuple[Batch, Ints, Floats, list[Hashable]]:
        """The rows that have weight, their classes' numbers, their weights, and the new classes."""
        if len(labels) != batch.size:
            raise ValueError(f"there are {batch.size} rows but {len(labels)} labels")
        weights = checked_weights(1.0 if weights is None else weights, batch.size)
        if len(kept := np.flatnonzero(weights)) < batch.size:
            batch, weights = batch.take(kept), weights[kept]
            labels = [labels[at] for at in kept.tolist()]
        numbers, new = self.labels.number(labels)
        return batch, numbers, weights, new

    def _learn(self, batch: Batch, labels: Ints, weights: Floats, mode: int) -> None:
        trainer, keeper, size = self.trainer, self.keeper, len(labels)
        if not size:
            return
        trainer.names.note(batch.names, trainer.presence.attributes)
        first = trainer.schedule.learned
        lessons = _new(Lessons, (batch.entries, labels, weights, np.arange(first, first + size)))
        if not (batch.keyed or keeper.tables):
            trainer.learn(lessons)
            return
        start, n_classes = 0, len(self.labels.labels)
        while start < size:
            stop = min(size, start + CHOICE_GAP - (first + start) % CHOICE_GAP)
            part = lessons if stop - start == size else lessons.part(start, stop)
            if batch.derived and batch.keyed:
                keeper.teach(part, n_classes, mode)
            elif batch.keyed:
                part = keeper.learn(part, n_classes, mode, trainer.delay)
            trainer.learn(part)
            if (first + stop) % CHOICE_GAP == 0:
                keeper.choose(trainer.fit.habits, first + stop, n_classes)
            start = stop


def _kept(names: Any) -> Collection[Hashable] | None:
    """As they were given, in a form that a file can hold."""
    if names is None or isinstance(names, list | tuple | set | frozenset):
        return copy.copy(names)
    return list(names)
