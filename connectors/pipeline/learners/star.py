"""The model as the pipeline sees it, and how one is made or loaded."""

import logging
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from connectors.errors import UserError, printable
from connectors.pipeline.classes import class_key
from connectors.pipeline.counts import Counts
from connectors.pipeline.learners.river import RiverLearner, is_pickle
from connectors.pipeline.records import Row
from connectors.pipeline.settings import Class, ModelSettings
from stream_elm import StarELMClassifier, serving
from stream_elm.serving import Answers, Change, Description

log = logging.getLogger(__name__)

_PATIENCE = 10_000  # rows; a class rarer than this is more likely misspelt


class Learner(Protocol):
    model: Any

    def classes(self) -> list[Hashable]: ...
    def observe(self, rows: Sequence[Row]) -> None: ...
    def answer(self, rows: Sequence[Row]) -> Answers: ...
    def learn(self, rows: Sequence[Row], labels: Sequence[Class], weights: Sequence[float]) -> int:
        """Returns how many of the rows it learned."""

    def set_label_delay(self, rows: int) -> None: ...
    def new_changes(self) -> list[Change]: ...
    def describe(self) -> Description | None: ...
    def dumps(self) -> bytes: ...
    def snapshot(self) -> bytes: ...


class StarLearner:
    """Star-ELM, at the operating point that the settings give."""

    def __init__(self, model: StarELMClassifier, settings: ModelSettings) -> None:
        self.model = model
        self._last_change = max((change.number for change in serving.changes(model)), default=0)
        model.objective = settings.objective
        model.positive_class = settings.positive_class
        model.cut = settings.cut
        model.max_alert_rate = settings.max_alert_rate
        self._unmet = settings.positive_class
        self._rows_unmet = 0
        self._meet_positive_class(self.classes())

    def _meet_positive_class(self, labels: Sequence[Any]) -> None:
        """A setting cannot know its class's JSON type, so take the stream's own spelling."""
        if self._unmet is None:
            return
        wanted = class_key(self._unmet)
        for label in labels:
            if class_key(label) == wanted:
                self.model.positive_class, self._unmet = label, None
                return
        if self._rows_unmet < _PATIENCE <= self._rows_unmet + len(labels):
            log.warning(
                "no label so far is the positive class '%s'; the classes are %s",
                printable(self._unmet),
                printable(self.classes()),
            )
        self._rows_unmet += len(labels)

    def classes(self) -> list[Hashable]:
        return list(serving.describe(self.model).class_counts)

    def observe(self, rows: Sequence[Row]) -> None:
        serving.observe(self.model, rows)

    def answer(self, rows: Sequence[Row]) -> Answers:
        return serving.answer(self.model, rows)

    def learn(self, rows: Sequence[Row], labels: Sequence[Class], weights: Sequence[float]) -> int:
        self._meet_positive_class(labels)
        serving.learn(self.model, rows, labels, weights)
        return len(rows)

    def set_label_delay(self, rows: int) -> None:
        self.model.label_delay = rows

    def new_changes(self) -> list[Change]:
        changes = serving.changes(self.model, self._last_change)
        if changes:
            self._last_change = changes[-1].number
        return changes

    def describe(self) -> Description:
        return serving.describe(self.model)

    def dumps(self) -> bytes:
        return serving.dumps(self.model)

    def snapshot(self) -> bytes:
        return serving.dump_snapshot(self.model)


def new_learner(settings: ModelSettings, counts: Counts) -> Learner:
    """The initial model if there is one, or else a model that has learned nothing."""
    if path := settings.initial_model:
        return load_learner(path.read_bytes(), str(path), settings, counts)
    if settings.classifier:
        return RiverLearner.build(settings, counts)
    chosen: dict[str, Any] = {"n_hidden": settings.n_hidden} if settings.n_hidden else {}
    nominal = list(settings.nominal_attributes) or None
    model = StarELMClassifier(nominal_attributes=nominal, seed=settings.seed, **chosen)
    return StarLearner(model, settings)


def load_learner(data: bytes, origin: str, settings: ModelSettings, counts: Counts) -> Learner:
    if is_pickle(data):
        return RiverLearner.loads(data, origin, settings, counts)
    model = load_model(data, origin)
    if settings.classifier:
        raise UserError(f"{origin} holds a Star-ELM model, which --classifier cannot continue")
    if settings.n_hidden not in (None, model.n_hidden):
        log.warning("--n-hidden is ignored: the model in %s has %d", origin, model.n_hidden)
    if set(settings.nominal_attributes) - set(model.nominal_attributes or ()):
        log.warning("--nominal-attributes is ignored: the model in %s was made without", origin)
    point = (model.objective, model.cut, model.max_alert_rate)
    if point != (settings.objective, settings.cut, settings.max_alert_rate):
        log.warning(
            "the settings replace the operating point of the model in %s "
            "(objective %s, cut %s, max alert rate %s)",
            origin,
            *point,
        )
    return StarLearner(model, settings)


def load_model(data: bytes, origin: str) -> StarELMClassifier:
    try:
        return serving.loads(data)
    except ValueError as error:
        raise UserError(f"cannot load {origin}: {error}") from None
