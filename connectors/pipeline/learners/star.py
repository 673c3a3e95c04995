"""Star-ELM as the coordinator's learner, and how a learner is made or loaded."""

import logging
from collections.abc import Hashable, Sequence
from typing import Any

from connectors.errors import UserError, printable
from connectors.pipeline import packing
from connectors.pipeline.counts import Counts
from connectors.pipeline.history_columns import without_history
from connectors.pipeline.learners.interface import Dumps, Learner, Saved
from connectors.pipeline.learners.river import RiverLearner, is_pickle
from connectors.pipeline.records import Row
from connectors.pipeline.settings import Class, ModelSettings
from stream_elm import serving
from stream_elm.serving import Answers, Batch, Change, Description, Model, OperatingPoint, Scorer

log = logging.getLogger(__name__)


class DamagedModel(UserError):
    """A file, or a kept model, is not a whole model."""


class StarLearner:
    """Star-ELM behind the interface `Learner`, which says what each method does."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self.model = model
        model.set_guard(settings.guard)
        model.logs_actions = False  # the coordinator's caller reports them
        self._last_change = max((change.number for change in model.changes(0)), default=0)
        self._settings = settings

    @property
    def revision(self) -> int:
        return self.model.revision

    @property
    def learned(self) -> int:
        return self.model.learned

    @property
    def mark(self) -> int:
        return self.model.mark

    @property
    def label_delay(self) -> int:
        return self.model.label_delay

    def classes(self) -> list[Hashable]:
        return self.model.classes

    def read(self, rows: Sequence[Row], entities: Sequence[str | None] | None = None) -> Batch:
        batch = self.model.reader.rows(rows)
        return batch if entities is None else batch._replace(entities=entities)

    def columns(self, rows: Batch) -> Batch:
        return rows

    def pack(self, rows: Batch) -> Sequence[packing.PackedRow]:
        return packing.pack(rows)

    def unpack(self, packed: Sequence[packing.PackedRow]) -> Batch:
        rows = packing.unpack(packed, self.model.reader)
        if rows.keyed and not self.model.settings.history:
            # They may have waited since history was on. No answer will have such columns again.
            return without_history(rows)
        return rows

    def keeps_history_of(self, rows: Batch) -> bool:
        return rows.keyed and self.model.settings.history

    def observe(self, rows: Batch, frozen: bool) -> Batch:
        return self.model.observe(rows, frozen)

    def derive(self, rows: Batch) -> Batch:
        return self.model.derive(rows)

    def observe_and_hold(self, rows: Batch) -> None:
        self.model.observe_and_hold(rows)

    def answer(self, rows: Batch) -> Answers:
        return self.model.answer(rows)

    def answer_events(self, rows: Batch) -> Answers:
        return self.model.answer_events(rows) if rows.derived else self.model.answer(rows)

    def count_default(self, rows: Batch, default: Class) -> None:
        self.model.count_default(rows, default)

    def correct(self, rows: Batch, labels: Sequence[Class], default: Class) -> None:
        self.model.correct(rows, labels, default)

    def recount(
        self, rows: Batch, old: Sequence[Class | None], new: Sequence[Class | None]
    ) -> None:
        self.model.recount(rows, old, new)

    def learn(
        self,
        rows: Batch,
        labels: Sequence[Class],
        weights: Sequence[float],
        are_counted: bool,
    ) -> int:
        # The forms for one row learn the same, and are quicker.
        if len(labels) != 1:
            self.model.learn(rows, labels, weights, are_counted)
        elif are_counted:
            self.model.learn(rows, labels, weights[0], are_counted)
        else:
            self.model.learn_row(rows, labels[0], weights[0])
        if doubt := self.model.weight_watch.doubt(self.model.learned):
            log.warning("%s", doubt)
        return len(labels)

    def set_label_delay(self, rows: int) -> None:
        self.model.label_delay = rows

    def set_operating_point(self, positive_class: Class | None) -> None:
        settings = self._settings
        self.model.operating_point = OperatingPoint(
            settings.objective, positive_class, settings.cut, settings.max_alert_rate
        )

    def new_changes(self) -> list[Change]:
        changes = self.model.changes(self._last_change)
        if changes:
            if n_dropped := changes[0].number - self._last_change - 1:
                log.warning(
                    "%d changes came too fast to be listed; the metrics show them", n_dropped
                )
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

    def set_aside(self, since: int) -> Dumps:
        model = self.model.without_history()

        def dumps() -> Saved:
            changes = serving.dump_changes(model, since) if model.mark > since else None
            return Saved(serving.dumps(model, tables=False), changes, model.mark)

        return dumps


def new_learner(settings: ModelSettings, counts: Counts) -> Learner:
    """Load the initial model if there is one, or else make a model that has learned nothing."""
    if path := settings.initial_model:
        return load_learner(path.read_bytes(), str(path), settings, counts)
    if settings.classifier:
        return RiverLearner.build(settings, counts)
    chosen: dict[str, Any] = {"n_hidden": settings.n_hidden} if settings.n_hidden else {}
    nominal = list(settings.nominal_attributes) or None
    times = list(settings.time_attributes) or None
    model = Model.new(
        seed=settings.seed,
        nominal=nominal,
        times=times,
        history=settings.history,
        clock=settings.clock,
        time_format=settings.time_format,
        **chosen,
    )
    return StarLearner(model, settings)


def load_learner(
    data: bytes, origin: str, settings: ModelSettings, counts: Counts, changes: Sequence[bytes] = ()
) -> Learner:
    """Load a model of either kind from a file's bytes, or from a checkpoint's head and `changes`.

    `origin` names the file or the folder, for messages.
    """
    if is_pickle(data):
        return RiverLearner.loads(data, origin, settings, counts)
    model = load_model(data, origin, changes)
    if settings.classifier:
        raise UserError(f"{origin} holds a Star-ELM model, which --classifier cannot continue")
    _warn_of_other_settings(model, origin, settings)
    _set_history(model, origin, settings)
    return StarLearner(model, settings)


def _set_history(model: Model, origin: str, settings: ModelSettings) -> None:
    """Give a loaded model the settings of history. Without --clock, it keeps the clock it has."""
    if model.features.history and not settings.history:
        log.warning("history is off, so what the model in %s remembers of it is dropped", origin)
    model.set_history(settings.history, settings.clock or model.settings.clock)


def _warn_of_other_settings(model: Model, origin: str, settings: ModelSettings) -> None:
    """Say which settings a loaded model cannot take, and which of its own it gives up."""
    made = model.settings
    if settings.n_hidden not in (None, made.n_hidden):
        log.warning("--n-hidden is ignored: the model in %s has %d", origin, made.n_hidden)
    for flag, given, kept in (
        ("--nominal-attributes", settings.nominal_attributes, made.nominal),
        ("--time-attributes", settings.time_attributes, made.times),
    ):
        if set(given) - set(kept or ()):
            log.warning("%s is ignored: the model in %s was made without", flag, origin)
    if settings.time_format not in (None, model.reader.time_format):
        log.warning(
            "the model in %s was made without this --time-format, and keeps its own", origin
        )
    old = model.operating_point
    point = old.objective, old.cut, old.max_alert_rate
    if point != (settings.objective, settings.cut, settings.max_alert_rate):
        log.warning(
            "the settings replace the operating point of the model in %s "
            "(objective %s, cut %s, max alert rate %s)",
            origin,
            *point,
        )


def load_model(data: bytes, origin: str, changes: Sequence[bytes] = ()) -> Model:
    """Load Star-ELM as it was saved. Raises DamagedModel if it is not whole."""
    try:
        return serving.loads(data, *changes)
    except ValueError as error:
        raise DamagedModel(f"cannot load {origin}: {error}") from None
