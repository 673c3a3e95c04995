"""The service's loop, the same for every role: take a batch, answer it, learn, checkpoint."""

import copy
import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from connectors.errors import printable
from connectors.kafka.clients.interface import Record
from connectors.kafka.outbox import Outbox
from connectors.kafka.outputs import dead_letter, prediction_records
from connectors.kafka.settings import ServiceSettings
from connectors.kafka.sources import POLL_SECONDS, Batch, by_topic
from connectors.kafka.watcher import STARTING, View, Watcher
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.decoding.registry import RegistryUnavailable
from connectors.pipeline.monitors.status import Durations, Status
from connectors.pipeline.records import Event, Label, Rejected
from connectors.service.roles import Role

log = logging.getLogger(__name__)

# Reading stops while this many records are unconfirmed, which bounds memory in an outage.
MAX_UNCONFIRMED = 10_000
# Answering goes on while a checkpoint is written, and learning waits, for this many messages.
_MAX_HELD = 2048
# Within the 30 s that Kubernetes allows, and enough for a broker that is merely slow.
STOP_SECONDS = 10.0
_STATUS_SECONDS = 0.5
_REGISTRY_RETRY_SECONDS = 1.0
# A lasting problem, or a kind of bad message, is logged at most this often.
_REPEAT_SECONDS = 30.0


class Loop:
    def __init__(
        self,
        settings: ServiceSettings,
        role: Role,
        decoder: Decoder,
        watcher: Watcher,
        outbox: Outbox,
        publish: Callable[[Status], object],
    ) -> None:
        self._settings = settings
        self._role = role
        self._decoder = decoder
        self._watcher = watcher
        self._outbox = outbox
        self._publish = publish
        self._batch: Batch = {}
        self._committer = ThreadPoolExecutor(1, "checkpoint")
        self._commit: Future[list[Record]] | None = None
        self._held_labels: list[Label] = []
        self._held = 0
        self._registry_problem: str | None = None
        self._latency = self._batches = Durations()
        self._checkpoint_due = time.monotonic() + settings.checkpoint_interval
        self._status_due = 0.0
        self._problem: str | None = STARTING
        self._logged_at: dict[str, float] = {}

    def run(self, stopping: Callable[[], bool]) -> None:
        with self._committer:
            while not stopping():
                view = self._watcher.view()
                self._report(view)
                if not view.writable or not self._role.prepared():
                    time.sleep(POLL_SECONDS)
                elif self._may_read(view):
                    self._turn(view)
            self._stop()

    def _may_read(self, view: View) -> bool:
        due = time.monotonic() >= self._checkpoint_due or self._role.urgent()
        if due and self._commit is None:
            return self._checkpoint(view)
        return self._outbox.unconfirmed < MAX_UNCONFIRMED or self._outbox.deliver(view.reachable)

    def _checkpoint(self, view: View) -> bool:
        """The commit order: deliver every answer, commit the state, then tell the group.

        Nothing is read between attempts, so the offsets never run ahead of what is delivered.
        """
        if not self._outbox.deliver(view.reachable):
            return False
        self._commit = self._committer.submit(self._role.checkpoint())
        return True

    def _await_commit(self, view: View) -> None:
        if self._commit is not None:
            snapshot, self._commit = self._commit.result(), None
            if view.writable:  # or the producer might create the model topic, uncompacted
                self._outbox.send(snapshot)
            self._checkpoint_due = time.monotonic() + self._settings.checkpoint_interval

    def _learn(self, view: View) -> None:
        self._await_commit(view)
        labels, self._held_labels, self._held = self._held_labels, [], 0
        # A batch that waits for the registry may hold labels, so no wait can be said to be over.
        self._reject(self._role.learn(labels, View() if self._batch else view))

    def _turn(self, view: View) -> None:
        role, topics = self._role, self._settings.topics
        batch = self._batch = self._batch or role.source.take(view)
        started = time.perf_counter()
        try:
            events, labels, rejected = self._decoder.decode(
                by_topic(batch, topics.events), by_topic(batch, topics.labels)
            )
        except RegistryUnavailable as error:  # keep the batch: its messages are not to blame
            self._registry_problem = str(error)
            self._learn(view)
            time.sleep(_REGISTRY_RETRY_SECONDS)
            return
        self._batch, self._registry_problem = {}, None
        if events:
            self._answer(events)
        role.source.finish(batch)
        self._reject(
            rejected, unless_from=topics.events if self._settings.role == "learner" else ""
        )
        self._held_labels += labels
        self._held += len(events) + len(labels)
        if self._commit is None or self._commit.done() or self._held >= _MAX_HELD:
            self._learn(view)
        if batch:
            self._batches = self._batches.plus(time.perf_counter() - started)

    def _answer(self, events: list[Event]) -> None:
        if predictions := self._role.answer(events):
            self._outbox.send(prediction_records(self._settings.topics.predictions, predictions))
            stamps = np.array([prediction.event.timestamp for prediction in predictions])
            self._latency = self._latency.plus(time.time() - stamps[stamps >= 0] / 1000)

    def _reject(self, rejections: Iterable[Rejected], unless_from: str = "") -> None:
        """A learner leaves unreadable events to the scorers, so that each is one dead letter."""
        topic = self._settings.topics.dead_letter
        for rejected in rejections:
            if (message := rejected.source) is None:
                continue
            if self._time_to_log(rejected.reason):
                place = f"{message.topic}[{message.partition}] offset {message.offset}"
                log.warning("rejected %s: %s: %s", place, rejected.reason, rejected.detail)
            if topic and message.topic != unless_from:
                self._outbox.send([dead_letter(topic, rejected)])

    def _stop(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        view = self._watcher.view()
        self._learn(view)
        while not (saved := self._checkpoint(view)) and time.monotonic() < deadline:
            view = self._watcher.view()
        self._await_commit(view)
        while saved and not self._outbox.deliver(view.reachable) and time.monotonic() < deadline:
            view = self._watcher.view()  # a learner's last snapshot
        if saved:
            log.info("stopped after a final checkpoint")
        else:
            log.warning(
                "stopped with %d messages unconfirmed: the next start redoes all that came after "
                "the last checkpoint",
                self._outbox.unconfirmed,
            )
        self._publish(self._status(view, "stopped"))

    def _report(self, view: View) -> None:
        problem = (
            view.problem
            or self._role.source.problem
            or self._outbox.problem
            or self._registry_problem
        )
        problem = problem and printable(problem, 500)
        changed = problem != self._problem
        if changed and not problem:
            log.info("ready")
            self._logged_at.pop(self._problem or "", None)
        elif problem and problem != STARTING and self._time_to_log(problem):
            log.warning("%s", problem)
        self._problem = problem
        if changed or time.monotonic() >= self._status_due:
            self._publish(self._status(view, problem))
            self._status_due = time.monotonic() + _STATUS_SECONDS

    def _status(self, view: View, problem: str | None) -> Status:
        counts = copy.deepcopy(self._role.counts)
        counts.skipped["deleted_unread"] = self._role.source.positions.lost
        return replace(
            self._role.status(),
            problem=problem,
            counts=counts,
            lag=self._role.source.lag(view),
            latency=self._latency,
            batches=self._batches,
        )

    def _time_to_log(self, subject: str) -> bool:
        now = time.monotonic()
        self._logged_at = {s: t for s, t in self._logged_at.items() if now - t < _REPEAT_SECONDS}
        return self._logged_at.setdefault(subject, now) == now
