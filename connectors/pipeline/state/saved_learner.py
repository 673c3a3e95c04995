"""The model's way into the state store and out of it."""

import logging
from collections.abc import Callable

from connectors.errors import UserError
from connectors.pipeline.learners.interface import Learner
from connectors.pipeline.learners.river import is_pickle
from connectors.pipeline.learners.star import DamagedModel, load_learner, load_model, new_learner
from connectors.pipeline.settings import ModelSettings
from connectors.pipeline.state.models import KeptModel
from connectors.pipeline.state.store import StateStore
from stream_elm.serving import Model

log = logging.getLogger(__name__)


def kept_model(store: StateStore, kept: KeptModel | None = None) -> Model:
    """A kept Star-ELM model as it was saved, by default the current one."""
    if not (parts := store.model(kept)):
        raise UserError(f"{store.folder} holds no checkpoint yet")
    if is_pickle(parts[0]):
        raise UserError(f"{store.folder} holds a River classifier, and this needs Star-ELM")
    return load_model(parts[0], str(store.folder), parts[1:])


class SavedLearner:
    """The store's current model, or else a new one. Saving it costs what has changed."""

    def __init__(self, store: StateStore, settings: ModelSettings) -> None:
        self._store = store
        counts = store.progress.counts
        warm_start = settings.initial_model and not counts.learned
        self._kept = None if warm_start else next(reversed(store.kept_models()), None)
        self.learner: Learner
        if self._kept is None:
            self.learner = new_learner(settings, counts)
            self._mark = 0
        else:
            head, *changes = store.model(self._kept)
            try:
                self.learner = load_learner(head, str(store.folder), settings, counts, changes)
            except DamagedModel as error:
                raise UserError(
                    f"{error}. Put back an earlier model with `stream-elm rollback`, or restore "
                    "a backup"
                ) from None
            self._mark = self.learner.mark
            if settings.initial_model:
                log.info("continuing from %s, so --initial-model is not used", store.folder)
        self._is_new = self._kept is None

    def prepare(self, learned: int, changed: bool) -> Callable[[], None]:
        """Set the model aside, and return the function that serialises and stores it.

        That does nothing if the store has the model, and it has not `changed` since.
        """
        dumps = self.learner.set_aside(self._mark) if changed or self._is_new else None
        self._is_new = False

        def write() -> None:
            if dumps:
                head, changes, self._mark = dumps()
                self._kept = self._store.keep_model(head, learned, changes, self._kept)

        return write
