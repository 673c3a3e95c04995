"""The model's way into the state store and out of it."""

import logging
from collections.abc import Callable

from connectors.errors import UserError
from connectors.pipeline.learners.interface import Learner
from connectors.pipeline.learners.river import is_pickle
from connectors.pipeline.learners.star import (
    DamagedModel,
    StarLearner,
    load_learner,
    load_model,
    new_learner,
)
from connectors.pipeline.settings import ModelSettings
from connectors.pipeline.state.history import StoredHistory
from connectors.pipeline.state.models import KeptModel
from connectors.pipeline.state.store import Damaged, StateStore
from stream_elm.serving import Model

log = logging.getLogger(__name__)


def kept_model(store: StateStore, kept: KeptModel | None = None) -> Model:
    """A kept Star-ELM model as it was saved, by default the current one. It has no history."""
    if not (parts := store.model(kept)):
        raise UserError(f"{store.folder} holds no checkpoint yet")
    if is_pickle(parts[0]):
        raise UserError(f"{store.folder} holds a River classifier, and this needs Star-ELM")
    return load_model(parts[0], str(store.folder), parts[1:])


def current_model(store: StateStore) -> Model:
    """The current Star-ELM model, with its history."""
    model = kept_model(store)
    StoredHistory(store).give_to(model, store.kept_models()[-1])
    return model


class SavedLearner:
    """The store's current model, or else a new one. Saving it costs what has changed."""

    def __init__(self, store: StateStore, settings: ModelSettings) -> None:
        self._store = store
        self._history = StoredHistory(store)
        counts = store.progress.counts
        warm_start = settings.initial_model and not counts.learned
        self._kept = None if warm_start else next(reversed(store.kept_models()), None)
        self.learner: Learner
        if self._kept is None:
            self.learner = new_learner(settings, counts)
            self._mark = 0
        else:
            self.learner = self._load(self._kept, settings)
            self._mark = self.learner.mark
            if settings.initial_model:
                log.info("continuing from %s, so --initial-model is not used", store.folder)
        self._is_new = self._kept is None

        self._history_mark = 0  # up to which the store has history's rows
        self._history_events: int | None = None  # that the stored history has counted
        self.has_stored_history = False
        """Whether the model goes on with the history that the store had."""
        if isinstance(self.learner, StarLearner):
            self._restore_history(self.learner.model, settings)

    def prepare(self, learned: int, changed: bool) -> Callable[[], None]:
        """Set the model aside, and return the function that serialises and stores it.

        That keeps no new model if the store has this one, and it has not `changed` since. History
        is stored whenever it has moved, so under --freeze no good model is pushed out for it.
        """
        dumps = self.learner.set_aside(self._mark) if changed or self._is_new else None
        self._is_new = False
        history = self._moved_history()

        def write() -> None:
            if dumps:
                head, changes, self._mark = dumps()
                self._kept = self._store.keep_model(head, learned, changes, self._kept)
            if history:
                self._history.write(history, self._history_mark)
                self._history_mark = history.mark
            if self._kept and self._history_mark:
                self._history.belongs_to(self._kept)

        return write

    def _load(self, kept: KeptModel, settings: ModelSettings) -> Learner:
        store = self._store
        head, *changes = store.model(kept)
        try:
            return load_learner(head, str(store.folder), settings, store.progress.counts, changes)
        except DamagedModel as error:
            raise UserError(
                f"{error}. Put back the newest whole model with `stream-elm rollback --to 1s`, or "
                "restore a backup"
            ) from None

    def _restore_history(self, model: Model, settings: ModelSettings) -> None:
        """Give the model the stored history, which has counted the events up to the offsets.

        So it also takes the place of an initial model's, at every start but the first.
        """
        store = self._store
        if not settings.history:
            if self._history.exists():
                log.warning("history is off, so that in %s is erased", store.folder)
            self._history.clear()
            return
        try:
            self.has_stored_history = self._history.give_to(model, self._kept)
        except Damaged:
            store.progress.counts.skipped["damaged"] += 1
            log.warning("the history in %s is damaged, and starts afresh", store.folder)
        if self.has_stored_history:
            model.set_history(True, settings.clock or model.settings.clock)
            self._history_mark = model.mark
        else:
            self._history.clear()

    def _moved_history(self) -> Model | None:
        """Return a copy of the history, unless it is as it was at the last call."""
        if not isinstance(self.learner, StarLearner):
            return None
        model = self.learner.model
        history = model.features.history
        if not (history and history.n_events) or history.n_events == self._history_events:
            return None
        self._history_events = history.n_events
        return model.only_history()
