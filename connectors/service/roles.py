"""What a process does with each batch: learn from it, or only score it."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import msgspec

from connectors.kafka.clients.interface import Client, Partition, Record
from connectors.kafka.follower import Follower
from connectors.kafka.positions import Positions
from connectors.kafka.settings import ServiceSettings
from connectors.kafka.snapshots import Published, chunk_records
from connectors.kafka.sources import GroupShare, Source, WholeTopics
from connectors.kafka.watcher import View, Watcher
from connectors.pipeline.answers import predictions_for
from connectors.pipeline.counts import Counts
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.monitors.status import Durations, Learning, Status
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label, Prediction, Rejected
from connectors.pipeline.settings import PipelineSettings
from connectors.pipeline.state.store import StateStore
from stream_elm import StarELMClassifier, serving

# An unchanged model is sent again this often, in case the topic's retention has dropped it.
_REPUBLISH_SECONDS = 3600

Commit = Callable[[], list[Record]]
"""The slow half of a checkpoint, which runs beside `answer`. It returns what to send next."""


class Role(Protocol):
    counts: Counts

    @property
    def source(self) -> Source: ...

    def prepared(self) -> bool:
        """Whether batches may be taken yet."""

    def answer(self, events: Sequence[Event]) -> list[Prediction]:
        """The predictions to send."""

    def learn(self, labels: Sequence[Label], view: View) -> list[Rejected]:
        """Called after batches are answered, and when idle; never while a `Commit` runs."""

    def urgent(self) -> bool:
        """Whether the next checkpoint should not wait for its time."""

    def checkpoint(self) -> Commit:
        """Everything sent has been delivered: prepare to record that."""

    def status(self) -> Status: ...


class Learner:
    """The roles `all` and `learner`, which own the model and the state folder."""

    def __init__(
        self,
        client: Client,
        settings: ServiceSettings,
        watcher: Watcher,
        store: StateStore,
        pipeline: Pipeline,
    ) -> None:
        offsets = {Partition(*place): offset for place, offset in store.offsets().items()}
        topic_ids = msgspec.json.decode(store.get("topic_ids") or b"{}")
        self.source = WholeTopics(client, settings, watcher, Positions(offsets, topic_ids))
        self.counts = pipeline.counts
        self._settings = settings
        self._watcher = watcher
        self._store = store
        self._pipeline = pipeline
        self._publishes = settings.role == "learner"
        # Commits in the scorers' own group would move them past events that they have not answered.
        self._group = f"{settings.group_id}-learner" if self._publishes else settings.group_id
        self._saved: object = None
        self._saved_topics, self._saved_merges = set(topic_ids), self.counts.merges
        self._checkpoints, self._checkpointed_at = Durations(), time.time()
        self._started_warm = bool(pipeline.learner.classes())
        self._slot = int(store.get("snapshot_slot") or 0)
        self._published: Published | None = None
        self._learning: tuple[Counts, Learning] | None = None

    def prepared(self) -> bool:
        return True

    def answer(self, events: Sequence[Event]) -> list[Prediction]:
        predictions = self._pipeline.answer(events)
        return [] if self._publishes else predictions

    def learn(self, labels: Sequence[Label], view: View) -> list[Rejected]:
        _, rejected = self._pipeline.learn(labels)
        self._pipeline.advance(self.source.reached(view))
        return rejected

    def urgent(self) -> bool:
        # A start at `latest` must be on disk before a crash can move it.
        if self.source.positions.topic_ids.keys() - self._saved_topics:
            return True
        first = self._published is None and self._has_model()
        return self._publishes and (first or self.counts.merges > self._saved_merges)

    def checkpoint(self) -> Commit:
        started, write = time.perf_counter(), None
        pipeline, positions = self._pipeline, copy.deepcopy(self.source.positions)
        progress = (positions, copy.deepcopy(self.counts), pipeline.model_version, self._slot)
        if progress != self._saved:
            self._store.put("topic_ids", msgspec.json.encode(positions.topic_ids))
            self._store.put("snapshot_slot", b"%d" % self._slot)
            write = pipeline.prepare_checkpoint(_plain(positions.offsets))
            self._saved = progress
            self._saved_topics, self._saved_merges = set(positions.topic_ids), self.counts.merges
        snapshot = self._snapshot() if self._publishes else []

        def commit() -> list[Record]:
            if write:
                write()
                self._watcher.commit(self._group, positions.offsets)
                self._checkpoints = self._checkpoints.plus(time.perf_counter() - started)
            self._checkpointed_at = time.time()
            return snapshot

        return commit

    def status(self) -> Status:
        pipeline = self._pipeline
        if self._learning is None or self._learning[0] != self.counts:  # spares an idle service
            assert pipeline.monitors is not None
            learning = Learning(
                pipeline.monitors.report(),
                pipeline.learner.describe(),
                pipeline.settings.freeze,
                pipeline.pending,
                pipeline.early_labels,
            )
            self._learning = copy.deepcopy(self.counts), learning
        return Status(
            self._settings.role,
            model_version=pipeline.model_version,
            snapshot_at=self._published.made_at / 1000 if self._published else None,
            learning=replace(
                self._learning[1],
                checkpoints=self._checkpoints,
                checkpointed_at=self._checkpointed_at,
            ),
        )

    def _has_model(self) -> bool:
        return self._started_warm or self.counts.learned > 0

    def _snapshot(self) -> list[Record]:
        """Only a checkpointed model is published, so scorers never use one that a crash undoes.

        The checkpoint also names the slot of the last snapshot delivered, and this takes the other.
        """
        last, version = self._published, self._pipeline.model_version
        recent = last and wall_time() - last.made_at < _REPUBLISH_SECONDS * 1000
        if (last and recent and last.version == version) or not self._has_model():
            return []
        self._published = Published(version, wall_time(), self._pipeline.snapshot())
        self._slot = 1 - self._slot
        return chunk_records(self._settings.topics.model, self._slot, self._published)


class Scorer:
    """The role `scorer`, whose only state is its group's offsets."""

    def __init__(self, source: GroupShare, follower: Follower, settings: PipelineSettings) -> None:
        self.source = source
        self.counts = Counts()
        self._follower = follower
        self._max_answer_age = settings.max_answer_age
        self._untaught = StarELMClassifier()

    def prepared(self) -> bool:
        return self._follower.caught_up

    def answer(self, events: Sequence[Event]) -> list[Prediction]:
        loaded = self._follower.newest()
        model, version = (loaded.snapshot, loaded.version) if loaded else (self._untaught, 0)
        answers = serving.answer(model, [event.attributes for event in events])
        return predictions_for(events, answers, version, self.counts, self._max_answer_age)

    def learn(self, labels: Sequence[Label], view: View) -> list[Rejected]:
        return []

    def urgent(self) -> bool:
        return False

    def checkpoint(self) -> Commit:
        self.source.commit()
        return list  # nothing slow, and nothing to send

    def status(self) -> Status:
        loaded = self._follower.newest()
        if loaded is None:
            return Status("scorer")
        return Status("scorer", model_version=loaded.version, snapshot_at=loaded.made_at / 1000)


def _plain(offsets: Mapping[Partition, int]) -> dict[tuple[str, int], int]:
    return {(topic, number): offset for (topic, number), offset in offsets.items()}
