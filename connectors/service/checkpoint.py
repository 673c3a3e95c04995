"""A checkpoint of the roles that learn. The guarantees rest on the order of its steps."""

import copy
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec

from connectors.kafka.clients.interface import Partition, Topic
from connectors.kafka.lease import Lease
from connectors.kafka.outbox import Outbox
from connectors.kafka.positions import Positions
from connectors.kafka.publisher import Publisher
from connectors.kafka.settings import ServiceSettings
from connectors.kafka.snapshots import Counted
from connectors.kafka.watcher import Watcher
from connectors.pipeline.counts import Counts
from connectors.pipeline.monitors.status import Durations
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.repeats import dump_columns
from connectors.pipeline.state.store import StateStore

# A snapshot names this many of the last events that its history counted, in up to 1 MB. With them,
# a scorer can answer an event that it meets only after the snapshot has counted it.
_EVENTS_IN_SNAPSHOT = 4096

Steps = Iterator[Future[None]]
"""A checkpoint. It yields its slow step, during which events are answered and nothing is learned.

It ends without yielding if the brokers have not yet confirmed every answer.
"""


class Checkpointer:
    def __init__(
        self,
        settings: ServiceSettings,
        store: StateStore,
        pipeline: Pipeline,
        watcher: Watcher,
        outbox: Outbox,
        lease: Lease,
    ) -> None:
        self.positions = Positions(
            {Partition(*place): offset for place, offset in store.offsets().items()},
            msgspec.json.decode(store.get("topic_ids") or b"{}"),
            int(store.get("deleted_unread") or 0),
        )
        self.publisher = Publisher(settings.topics.model, store.get("snapshot_cells"))
        self.durations = Durations()
        self.made_at = time.time()
        self._settings = settings
        self._store = store
        self._pipeline = pipeline
        self._watcher = watcher
        self._outbox = outbox
        self._lease = lease
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._saved: object = None
        self._saved_topics = set(self.positions.topic_ids)
        self._saved_news = _n_news(pipeline.counts)
        self._started_warm = bool(pipeline.learner.classes())
        self._model_topic: Topic | None = None

    def steps(self) -> Steps:
        pipeline = self._pipeline

        # 1. Deliver every answer. Nothing is read meanwhile, so no offset runs ahead of them.
        if not self._outbox.deliver(self._watcher.view().reachable):
            return

        # 2. Set aside the state as it is now, with the offsets of what comes next.
        started = time.perf_counter()
        positions = copy.deepcopy(self.positions)
        write = self._set_aside(positions)
        scorer = pipeline.scorer() if self._publishes() else None
        counted = self._counted(positions) if scorer and scorer.history else None
        version = pipeline.model_version

        # 3. Write it in one transaction, in the background.
        yield self._writer.submit(write or self._store.check)
        self.made_at = time.time()
        if write:
            self.durations = self.durations.plus(time.perf_counter() - started)

        # 4. Show the offsets to the group.
        self._lease.commit(positions.offsets)

        # 5. Publish the model that was saved, so that scorers never use one that a crash undoes.
        if scorer and self._may_publish():
            self._outbox.send(self.publisher.records(scorer, version, counted))
            pipeline.mark_published()

    def is_urgent(self) -> bool:
        # A start at `latest` must be on disk before a crash can move it.
        if self.positions.topic_ids.keys() - self._saved_topics:
            return True
        first = self.publisher.made_at is None
        has_news = _n_news(self._pipeline.counts) > self._saved_news
        return self._publishes() and (first or has_news) and self._lease.is_current()

    def close(self) -> None:
        self._writer.shutdown()

    def _set_aside(self, positions: Positions) -> Callable[[], None] | None:
        """Returns what writes the checkpoint, or None if it would equal the last one."""
        store = self._store
        pipeline = self._pipeline
        cells = self.publisher.memory()
        progress = positions, copy.deepcopy(pipeline.counts), pipeline.model_version, cells
        if progress == self._saved:
            return None
        self._saved = progress
        self._saved_topics = set(positions.topic_ids)
        self._saved_news = _n_news(pipeline.counts)
        store.put("topic_ids", msgspec.json.encode(positions.topic_ids))
        store.put("deleted_unread", b"%d" % positions.lost)
        store.put("snapshot_cells", cells)
        return pipeline.prepare_checkpoint({(t, n): o for (t, n), o in positions.offsets.items()})

    def _counted(self, positions: Positions) -> Counted:
        """Say which events history has counted, for scorers to lay only later ones over it."""
        topic = self._settings.topics.events
        offsets = {number: offset for (_, number), offset in positions.of(topic).items()}
        latest = dump_columns(self._pipeline.recent.latest(_EVENTS_IN_SNAPSHOT))
        return Counted(topic, offsets, latest)

    def _publishes(self) -> bool:
        has_model = self._started_warm or self._pipeline.counts.learned > 0
        return self._settings.role == "learner" and has_model

    def _may_publish(self) -> bool:
        view = self._watcher.view()
        if (topic := view.outputs.get(self._settings.topics.model)) != self._model_topic:
            self._model_topic = topic
            self.publisher.start_over()
        # With no topic, the producer might create one that is not compacted.
        return view.writable and self._lease.is_current()


def _n_news(counts: Counts) -> int:
    """Count the changes that scorers should hear of at once: merges, and the guard's actions."""
    return counts.merges + sum(counts.guard.values())
