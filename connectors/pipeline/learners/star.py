"""Star-ELM as the pipeline's learner, and how a learner is made or loaded."""

import logging
from collections.abc import Hashable, Sequence
from typing import Any

from connectors.errors import UserError, printable
from connectors.pipeline import packing
from connectors.pipeline.classes import class_key
from connectors.pipeline.counts import Counts
from connectors.pipeline.learners.interface import Dumps, Learner, Saved
from connectors.pipeline.learners.river import RiverLearner, is_pickle
from connectors.pipeline.records import Row
from connectors.pipeline.settings import Class, ModelSettings
from stream_elm import serving
from stream_elm.serving import Answers, Batch, Change, Description, Model, OperatingPoint, Scorer

log = logging.getLogger(__name__)

_PATIENCE = 10_000  # rows; a class rarer than this is more likely misspelt


class DamagedModel(UserError):
    """A file, or a kept model, is not a whole model."""


class StarLearner:
    """Star-ELM, at the operating point that the settings give."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self.model = model
        self._last_change = max((change.number for change in model.changes(0)), default=0)
        self._settings = settings
        self._unmet = settings.positive_class
        self._rows_unmet = 0
        spelt = (label for label in model.classes if self._is_unmet(label))
        self._aim(next(spelt, settings.positive_class))
        self.meet_positive_class(model.classes)

    @property
    def revision(self) -> int:
        return self.model.revision

    @property
    def mark(self) -> int:
        return self.model.mark

    @property
    def label_delay(self) -> int:
        return self.model.label_delay

    def _aim(self, positive: Hashable) -> None:
        settings = self._settings
        self.model.operating_point = OperatingPoint(
            settings.objective, positive, settings.cut, settings.max_alert_rate
        )

    def _is_unmet(self, label: Any) -> bool:
        return self._unmet is not None and class_key(label) == class_key(self._unmet)

    def meet_positive_class(self, labels: Sequence[Any]) -> None:
        """A setting cannot know its class's JSON type, so take the stream's own spelling."""
        if self._unmet is None:
            return
        for label in filter(self._is_unmet, dict.fromkeys(labels)):
            self._aim(label)
            self._unmet = None
            return
        if self._rows_unmet < _PATIENCE <= self._rows_unmet + len(labels):
            log.warning(
                "no label so far is the positive class '%s'; the classes are %s",
                printable(self._unmet),
                printable(self.classes()),
            )
        self._rows_unmet += len(labels)

    def classes(self) -> list[Hashable]:
        return self.model.classes

    def read(self, rows: Sequence[Row]) -> Batch:
        return self.model.reader.rows(rows)

    def columns(self, rows: Batch) -> Batch:
        return rows

    def keep(self, rows: Batch, answers: Answers) -> Sequence[packing.KeptRow]:
        assert answers.batch is not None
        return packing.cut(answers.batch)

    def gather(self, kept: Sequence[packing.KeptRow]) -> Batch:
        return packing.gather(kept, self.model.reader)

    def observe(self, rows: Batch) -> None:
        self.model.observe(rows)

    def answer(self, rows: Batch) -> Answers:
        return self.model.answer(rows)

    def presume(self, rows: Batch, default: Class) -> None:
        self.model.presume(rows, default)

    def correct(self, rows: Batch, labels: Sequence[Class], default: Class) -> None:
        self.model.correct(rows, labels, default)

    def learn(
        self, rows: Batch, labels: Sequence[Class], weights: Sequence[float], presumed: bool = False
    ) -> int:
        self.meet_positive_class(labels)
        if rows.size == 1 and not presumed:
            self.model.learn_row(rows, labels[0], weights[0])
        else:
            self.model.learn(rows, labels, weights, presumed)
        return rows.size

    def set_label_delay(self, rows: int) -> None:
        self.model.label_delay = rows

    def new_changes(self) -> list[Change]:
        changes = self.model.changes(self._last_change)
        if changes:
            self._last_change = changes[-1].number
        if names := self.model.newly_read():
            log.warning(
                "the model now reads %s, which release 1.0 dropped. Name in --ignore any that it "
                "should not learn from",
                printable(", ".join(map(str, names)), 500),
            )
        return changes

    def describe(self) -> Description:
        return self.model.describe()

    def scorer(self) -> Scorer:
        return self.model.scorer()

    def dumps(self) -> bytes:
        return serving.dumps(self.model)

    def freeze(self, since: int) -> Dumps:
        model = self.model.copy()

        def dumps() -> Saved:
            changes = serving.dump_changes(model, since) if model.mark > since else None
            return Saved(serving.dumps(model, tables=False), changes, model.mark)

        return dumps


def new_learner(settings: ModelSettings, counts: Counts) -> Learner:
    """The initial model if there is one, or else a model that has learned nothing."""
    if path := settings.initial_model:
        return load_learner(path.read_bytes(), str(path), settings, counts)
    if settings.classifier:
        return RiverLearner.build(settings, counts)
    chosen: dict[str, Any] = {"n_hidden": settings.n_hidden} if settings.n_hidden else {}
    nominal, times = list(settings.nominal_attributes), list(settings.time_attributes)
    model = Model.new(seed=settings.seed, nominal=nominal or None, times=times or None, **chosen)
    return StarLearner(model, settings)


def load_learner(
    data: bytes, origin: str, settings: ModelSettings, counts: Counts, changes: Sequence[bytes] = ()
) -> Learner:
    if is_pickle(data):
        return RiverLearner.loads(data, origin, settings, counts)
    model = load_model(data, origin, changes)
    if settings.classifier:
        raise UserError(f"{origin} holds a Star-ELM model, which --classifier cannot continue")
    made = model.settings
    if settings.n_hidden not in (None, made.n_hidden):
        log.warning("--n-hidden is ignored: the model in %s has %d", origin, made.n_hidden)
    for flag, given, kept in (
        ("--nominal-attributes", settings.nominal_attributes, made.nominal),
        ("--time-attributes", settings.time_attributes, made.times),
    ):
        if set(given) - set(kept or ()):
            log.warning("%s is ignored: the model in %s was made without", flag, origin)
    old = model.operating_point
    point = old.objective, old.cut, old.max_alert_rate
    if point != (settings.objective, settings.cut, settings.max_alert_rate):
        log.warning(
            "the settings replace the operating point of the model in %s "
            "(objective %s, cut %s, max alert rate %s)",
            origin,
            *point,
        )
    return StarLearner(model, settings)


def load_model(data: bytes, origin: str, changes: Sequence[bytes] = ()) -> Model:
    try:
        return serving.loads(data, *changes)
    except ValueError as error:
        raise DamagedModel(f"cannot load {origin}: {error}") from None
