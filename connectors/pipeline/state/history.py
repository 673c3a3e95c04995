"""History in the state store. There is one, whichever of the kept models is current.

It is stored as a model that has learned nothing. Its head is a part, and its table is a few layers
of changes, of which each holds the rows that were written after some mark. A checkpoint adds a
layer, and takes in the smaller ones before it.
"""

from connectors.pipeline.state import database
from connectors.pipeline.state.models import KeptModel
from connectors.pipeline.state.store import Damaged, StateStore
from stream_elm import serving
from stream_elm.serving import Model

_HEAD = "history/head"
_MODEL = "history/model"  # the number of the kept model that was current when it was saved
# A new layer takes in each one under this many times its size. So all the layers are at most a
# third larger than the table, and the times that a row is written again grow with a logarithm.
_LAYER_RATIO = 4


class StoredHistory:
    """Reads and writes a store's history. Nothing here commits."""

    def __init__(self, store: StateStore) -> None:
        self._store = store

    def exists(self) -> bool:
        with self._store.explained():
            return bool(self._layer_sizes())

    def give_to(self, model: Model, kept: KeptModel | None) -> bool:
        """Put the stored history into a model, and say whether there was one.

        `kept` is where the model was loaded from. Raises Damaged, and then changes nothing.
        """
        store = self._store
        head = store.get(_HEAD)
        if head is None:
            return False
        is_own = kept is not None and store.get(_MODEL) == b"%d" % kept.number
        with store.explained():
            layers = [self._read_layer(since) for since in self._layer_sizes()]
        try:
            history = serving.loads(head, *layers)
        except ValueError as error:
            raise Damaged(
                f"the history in {store.folder} is damaged: {error}. {database.REMEDY}"
            ) from None
        model.take_history(history, is_own)
        return True

    def write(self, history: Model, since: int) -> None:
        """Store what `Model.only_history` returned, whose rows up to the mark `since` are here."""
        self._store.put(_HEAD, serving.dumps(history, tables=False))
        if history.mark > since:
            with self._store.explained():
                self._add_layer(history, since)

    def belongs_to(self, kept: KeptModel) -> None:
        """Note which kept model goes with the history, so that a start can tell a rollback."""
        self._store.put(_MODEL, b"%d" % kept.number)

    def clear(self) -> None:
        self._store.delete("history/")
        with self._store.explained():
            self._store.db.execute("DELETE FROM history_layers")

    def _add_layer(self, history: Model, since: int) -> None:
        changes = serving.dump_changes(history, since)
        earlier = self._layer_sizes()
        size = len(changes)
        start = since
        for older, older_size in reversed(earlier.items()):
            if older_size >= _LAYER_RATIO * size:
                break
            start = older
            size += older_size
        if start != since:
            # From the table itself. To merge the stored layers would take three times the memory.
            del changes
            changes = serving.dump_changes(history, start)

        db = self._store.db
        db.execute("DELETE FROM history_layers WHERE since >= ?", (start,))
        db.execute("INSERT INTO history_layers VALUES (?, zeroblob(?))", (start, len(changes)))
        with db.blobopen("history_layers", "data", start) as blob:
            blob.write(changes)

    def _layer_sizes(self) -> dict[int, int]:
        """Each layer's size in bytes, by its mark, oldest first."""
        query = "SELECT since, length(data) FROM history_layers ORDER BY since"
        return dict(self._store.db.execute(query))

    def _read_layer(self, since: int) -> bytes:
        with self._store.db.blobopen("history_layers", "data", since, readonly=True) as blob:
            return blob.read()
