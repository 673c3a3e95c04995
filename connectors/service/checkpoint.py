"""A checkpoint of the roles that learn. The guarantees rest on the order of its steps."""

import copy
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec

from connectors.kafka.clients.interface import Partition, Record
from connectors.kafka.lease import Lease
from connectors.kafka.outbox import Outbox
from connectors.kafka.positions import Positions
from connectors.kafka.snapshots import Published, chunk_records
from connectors.kafka.watcher import Watcher
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.monitors.status import Durations
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.state.store import StateStore

# An unchanged model is sent again this often, in case the topic's retention has dropped it.
_REPUBLISH_SECONDS = 3600

Steps = Iterator[Future[None]]
"""A checkpoint. It yields its slow step, during which events are answered and nothing is learned.

It ends without yielding if the brokers have not yet confirmed every answer.
"""


class Checkpointer:
    def __init__(
        self,
        store: StateStore,
        pipeline: Pipeline,
        watcher: Watcher,
        outbox: Outbox,
        lease: Lease,
        model_topic: str | None,
    ) -> None:
        offsets = {Partition(*place): offset for place, offset in store.offsets().items()}
        self.positions = Positions(offsets, msgspec.json.decode(store.get("topic_ids") or b"{}"))
        self.durations, self.made_at = Durations(), time.time()
        self._store = store
        self._pipeline = pipeline
        self._watcher = watcher
        self._outbox = outbox
        self._lease = lease
        self._model_topic = model_topic
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._saved: object = None
        self._saved_topics = set(self.positions.topic_ids)
        self._saved_merges = pipeline.counts.merges
        self._started_warm = bool(pipeline.learner.classes())
        self._slot = int(store.get("snapshot_slot") or 0)
        self._published: Published | None = None

    @property
    def snapshot_at(self) -> float | None:
        return self._published.made_at / 1000 if self._published else None

    def steps(self) -> Steps:
        store, pipeline = self._store, self._pipeline

        # 1. Deliver every answer. Nothing is read meanwhile, so no offset runs ahead of them.
        if not self._outbox.deliver(self._watcher.view().reachable):
            return

        # 2. Set aside the state as it is now, with the offsets of what comes next.
        started, positions = time.perf_counter(), copy.deepcopy(self.positions)
        progress = positions, copy.deepcopy(pipeline.counts), pipeline.model_version, self._slot
        changed, self._saved = progress != self._saved, progress
        self._saved_topics, self._saved_merges = set(positions.topic_ids), pipeline.counts.merges
        write = _nothing
        if changed:
            store.put("topic_ids", msgspec.json.encode(positions.topic_ids))
            store.put("snapshot_slot", b"%d" % self._slot)
            write = pipeline.prepare_checkpoint(
                {(t, n): o for (t, n), o in positions.offsets.items()}
            )
        snapshot = self._snapshot() if self._model_topic else []

        # 3. Write it in one transaction, beside the loop.
        yield self._writer.submit(write)
        self.made_at = time.time()
        if changed:
            self.durations = self.durations.plus(time.perf_counter() - started)

        # 4. Show the offsets to the group.
        self._lease.commit(positions.offsets)

        # 5. Publish the model that was saved, so that scorers never use one that a crash undoes.
        self._outbox.send(snapshot)

    def is_urgent(self) -> bool:
        # A start at `latest` must be on disk before a crash can move it.
        if self.positions.topic_ids.keys() - self._saved_topics:
            return True
        first = self._published is None and self._has_model()
        merged = self._pipeline.counts.merges > self._saved_merges
        return bool(self._model_topic) and (first or merged)

    def close(self) -> None:
        self._writer.shutdown()

    def _has_model(self) -> bool:
        return self._started_warm or self._pipeline.counts.learned > 0

    def _snapshot(self) -> list[Record]:
        last, version = self._published, self._pipeline.model_version
        recent = last and wall_time() - last.made_at < _REPUBLISH_SECONDS * 1000
        if (last and recent and last.version == version) or not self._has_model():
            return []
        self._published = Published(version, wall_time(), self._pipeline.snapshot())
        self._slot = 1 - self._slot
        return chunk_records(str(self._model_topic), self._slot, self._published)


def _nothing() -> None:
    pass
