"""Take past events through the service's own pipeline, and checkpoint it as of their end."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from connectors.backfill.past import PastEvents, PastStep
from connectors.kafka.sources import BATCH_MESSAGES
from connectors.pipeline.backfilled import (
    MOST_EVENTS,
    BackfilledEvents,
    BackfillTimes,
    content_hash,
    id_hash,
)
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.state.store import StateStore

# No label counts until its batch is answered. So a short file is cut into at least this many, or
# its rows would be learned with profiles far staler than those of live events.
_LEAST_BATCHES = 500


class _PastBatch(NamedTuple):
    events: list[Event]
    labels: list[Label]


class _EventHashes:
    """Gathers what `BackfilledEvents` needs. `time_attribute` is the name of the events' time."""

    def __init__(self, time_attribute: str | None, timestamp_attribute: str | None) -> None:
        self.ids = array("Q")
        self.contents = array("Q")
        # The topic's copy may lack the time, as it does if `replay` sent it.
        self._left_out = [timestamp_attribute], [timestamp_attribute, time_attribute]

    def add(self, event: Event) -> None:
        assert event.id is not None
        self.ids.append(id_hash(event.id))
        for left_out in self._left_out:
            self.contents.append(content_hash(event.id, event.attributes, left_out))


def backfill(
    past: PastEvents,
    pipeline: Pipeline,
    store: StateStore,
    time_attribute: str | None,
    on_event: Callable[[], object],
) -> None:
    """Learn what was settled by the last moment, leave the rest waiting, and commit the store."""
    hashes = _EventHashes(time_attribute, pipeline.settings.timestamp_attribute)

    def noted_steps() -> Iterator[PastStep]:
        for number, step in enumerate(past.steps()):
            if step.original and past.rows - number <= MOST_EVENTS:
                hashes.add(step.original)
            if step.event:
                on_event()
            yield step

    size = min(BATCH_MESSAGES, 1 + past.rows // _LEAST_BATCHES)
    for events, labels in _batches(noted_steps(), size):
        pipeline.answer(events)
        pipeline.learn(labels)
        if events:
            pipeline.advance_to(min(events[-1].timestamp, past.last_moment))
    pipeline.advance_to(past.last_moment)  # since labels dated later have moved the clock

    pipeline.counts.answered = 0  # since no answer was sent
    pipeline.counts.labels += past.late_labels
    pipeline.counts.join["late"] += past.late_labels
    times = BackfillTimes(past.last_moment, wall_time())
    BackfilledEvents.of(times, hashes.ids, hashes.contents).save(store)
    pipeline.checkpoint({})


def _batches(steps: Iterable[PastStep], size: int) -> Iterator[_PastBatch]:
    """Gather steps into batches of so many events. The last has those left, which may be none."""
    batch = _PastBatch([], [])
    for step in steps:
        batch.labels.extend(step.labels)
        if step.event:
            batch.events.append(step.event)
        if len(batch.events) == size:
            yield batch
            batch = _PastBatch([], [])
    yield batch
