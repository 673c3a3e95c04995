"""Any River classifier in Star-ELM's place, one row at a time."""

import inspect
import logging
import math
import pickle
import pkgutil
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from connectors.config import typed
from connectors.errors import UserError, printable
from connectors.pipeline.classes import class_key
from connectors.pipeline.counts import Counts
from connectors.pipeline.learners.interface import Dumps, Saved
from connectors.pipeline.packing import PackedRow
from connectors.pipeline.records import Row
from connectors.pipeline.settings import Class, ModelSettings
from stream_elm import KDEThreshold
from stream_elm.serving import Answers, Batch, Change, Reader

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of the pickle
NEEDS_OPT_IN = "a River classifier is stored as a pickle, and loading a pickle can run any code"


def is_pickle(data: bytes) -> bool:
    return data[:1] == pickle.PROTO and data[-1:] == pickle.STOP


class RiverLearner:
    """A River classifier behind the interface `Learner`, which says what each method does.

    A *target* is what the classifier is told in place of a label: the label itself, or True or
    False if it takes only two classes. `classes` gives each target's label. A row on which the
    classifier raises is counted in `counts`, and costs only itself.
    """

    def __init__(
        self, model: Any, settings: ModelSettings, counts: Counts, classes: dict[Any, Class]
    ) -> None:
        if not (hasattr(model, "learn_one") and hasattr(model, "predict_proba_one")):
            raise UserError(f"{type(model).__name__} is not a River classifier")
        self.model = model
        self._settings = settings
        self._counts = counts
        self._classes = classes
        self._binary = not getattr(model, "_multiclass", True)
        inner = model.classifier if isinstance(model, KDEThreshold) else model
        self._weighted = "w" in inspect.signature(inner.learn_one).parameters
        self._warned: set[type] = set()
        self._reader = Reader(frozenset(settings.nominal_attributes))
        self._positive_class: Class | None = None
        self.revision = 0
        self.mark = 0
        self.label_delay = 0

    @property
    def learned(self) -> int:
        return self._counts.learned

    def set_operating_point(self, positive_class: Class | None) -> None:
        """Unless the settings are the defaults, wrap the classifier in `KDEThreshold` to decide."""
        self._positive_class = positive_class
        settings = self._settings
        has_limit = settings.cut is not None or settings.max_alert_rate is not None
        is_default = settings.objective == "balanced" and not has_limit
        if not isinstance(self.model, KDEThreshold):
            if is_default:
                return
            self.model = KDEThreshold(self.model)
        elif is_default and "KDEThreshold" in str(settings.classifier):
            return  # the user's own wrapper, with its own arguments
        # The old limits go first, so that no assignment meets a setting that it conflicts with.
        self.model.cut = None
        self.model.max_alert_rate = None
        self.model.positive_class = self._positive_target()
        self.model.objective = settings.objective
        self.model.cut = settings.cut
        self.model.max_alert_rate = settings.max_alert_rate

    def _positive_target(self) -> Any:
        """The positive class's target. Until that class is learned, a name that no target has."""
        if self._positive_class is None:
            return None
        for target, label in self._classes.items():
            if label == self._positive_class:
                return target
        return f"{self._positive_class} (not yet seen)"

    @classmethod
    def build(cls, settings: ModelSettings, counts: Counts) -> Self:
        """Call the class or function at the import path, with the seed if it takes one."""
        arguments = {name: typed(text) for name, text in settings.classifier_args.items()}
        try:
            make = pkgutil.resolve_name(settings.classifier or "")
            if settings.seed is not None and "seed" in inspect.signature(make).parameters:
                arguments.setdefault("seed", settings.seed)
            model = make(**arguments)
        except Exception as error:  # the user's own code may raise anything
            raise UserError(f"cannot make the classifier {settings.classifier}: {error}") from None
        return cls(model, settings, counts, {})

    @classmethod
    def loads(cls, data: bytes, origin: str, settings: ModelSettings, counts: Counts) -> Self:
        """Read what `dumps` wrote, if the settings allow a pickle and name the same classifier."""
        if not (settings.allow_pickle and settings.classifier):
            raise UserError(
                f"{origin} is not a Star-ELM model: {NEEDS_OPT_IN}. "
                "If you trust it, give --classifier and --allow-pickle"
            )
        try:
            version, path, classes, model = pickle.loads(data)
        except Exception as error:
            raise UserError(f"{origin} is not a model that stream-elm saved: {error}") from None
        if version != FORMAT_VERSION:
            raise UserError(f"{origin} has format {printable(version)}, from a newer stream-elm")
        if path != settings.classifier:
            raise UserError(f"{origin} holds a {printable(path)}, not a {settings.classifier}")
        return cls(model, settings, counts, classes)

    def dumps(self) -> bytes:
        if not self._settings.allow_pickle:
            raise UserError(f"{NEEDS_OPT_IN}: give --allow-pickle to accept that")
        try:
            saved = (FORMAT_VERSION, self._settings.classifier, self._classes, self.model)
            return pickle.dumps(saved, protocol=5)
        except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
            raise UserError(f"cannot pickle {self._settings.classifier}: {error}") from None

    def set_aside(self, since: int) -> Dumps:
        saved = Saved(self.dumps(), None, 0)
        return lambda: saved

    def scorer(self) -> None:
        """A pickle never goes on a topic."""

    def classes(self) -> list[Hashable]:
        return list(self._classes.values())

    def read(
        self, rows: Sequence[Row], entities: Sequence[str | None] | None = None
    ) -> Sequence[Row]:
        return rows

    def columns(self, rows: Sequence[Row]) -> Batch:
        return self._reader.rows(rows)

    def pack(self, rows: Sequence[Row]) -> Sequence[PackedRow]:
        return rows

    def unpack(self, packed: Sequence[PackedRow]) -> Sequence[PackedRow]:
        return packed

    def answer_events(self, rows: Sequence[Row]) -> Answers:
        return self.answer(rows)

    def answer(self, rows: Sequence[Row]) -> Answers:
        """A row on which the classifier fails gets no decision, and probabilities of 0."""
        shares = np.zeros((len(rows), len(self._classes)))
        for index, row in enumerate(rows if self._classes else ()):
            try:
                found = self._probabilities(_present(row))
                shares[index] = [found.get(target, 0.0) for target in self._classes]
            except Exception as error:
                self._failed(error)
        shares[~np.isfinite(shares)] = 0.0
        classes = self.classes()
        scores = shares
        if isinstance(self.model, KDEThreshold):
            thresholds = self.model.thresholds
            with np.errstate(divide="ignore", invalid="ignore"):
                scores = np.nan_to_num(shares / [thresholds.get(t, 1.0) for t in self._classes])
        decisions = [classes[row.argmax()] if row.any() else None for row in scores]
        return Answers(classes, decisions, shares)

    def _probabilities(self, row: Row) -> Any:
        """By target. A classifier that gives none is taken to be sure of its answer."""
        try:
            if isinstance(self.model, KDEThreshold):
                return self.model.calibrated_proba_one(row)
            return self.model.predict_proba_one(row)
        except NotImplementedError:
            return {self.model.predict_one(row): 1.0}

    def learn(
        self,
        rows: Sequence[Row],
        labels: Sequence[Class],
        weights: Sequence[float],
        are_counted: bool,
    ) -> int:
        learned = 0
        known = len(self._classes)
        for row, label, weight in zip(rows, labels, weights, strict=True):
            try:
                extra = {"w": weight} if self._weighted else {}
                self.model.learn_one(_present(row), self._target(label), **extra)
                learned += 1
            except Exception as error:
                self._failed(error)
        if len(self._classes) > known:
            self.set_operating_point(self._positive_class)
        self.revision += 1
        return learned

    def _target(self, label: Class) -> Any:
        """Return the label's target, which is chosen now if the class is new.

        River's two-class learners know only True and False. A label that spells 1 or true gets
        True, and any other False, unless the other class has taken that target.
        """
        if not self._binary:
            return self._classes.setdefault(label, label)
        natural = class_key(label) == 1
        for target in (natural, not natural):
            if self._classes.setdefault(target, label) == label:
                return target
        raise ValueError(f"it takes two classes, and '{label}' is a third")

    def _failed(self, error: Exception) -> None:
        self._counts.skipped["classifier_error"] += 1
        if type(error) not in self._warned:
            self._warned.add(type(error))
            log.warning("%s failed on a row: %s", self._settings.classifier, printable(repr(error)))

    def keeps_history_of(self, rows: Sequence[Row]) -> bool:
        return False

    def observe(self, rows: Sequence[Row], frozen: bool) -> Sequence[Row]:
        return rows

    def derive(self, rows: Sequence[Row]) -> Sequence[Row]:
        return rows

    def observe_and_hold(self, rows: Sequence[Row]) -> None:
        """River's classifiers take nothing from unlabelled rows."""

    def count_default(self, rows: Sequence[Row], default: Class) -> None:
        """They keep no profiles."""

    def correct(self, rows: Sequence[Row], labels: Sequence[Class], default: Class) -> None:
        """So there are none to correct."""

    def recount(
        self, rows: Sequence[Row], old: Sequence[Class | None], new: Sequence[Class | None]
    ) -> None:
        """Nor any to count a row in anew."""

    def set_label_delay(self, rows: int) -> None:
        """They make no allowance for late labels."""

    def new_changes(self) -> list[Change]:
        return []

    def describe(self) -> None:
        return None


def _present(row: Row) -> Row:
    """The row without its missing values, whose keys River expects to be absent."""
    return {
        name: value
        for name, value in row.items()
        if value is not None and (type(value) is not float or math.isfinite(value))
    }
