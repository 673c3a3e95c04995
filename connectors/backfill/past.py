"""A file of past events, as the events and labels that the service would have read."""

import heapq
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from connectors.errors import UserError
from connectors.files.examples import Example, Examples, merge_repeats
from connectors.files.schedule import late_labels_warning
from connectors.files.sorting import sorted_on_disk
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.decoding.decoder import read_entity
from connectors.pipeline.decoding.ids import read_id
from connectors.pipeline.decoding.timestamps import add_timestamps
from connectors.pipeline.join.clock import MAX_SKEW, iso_time, wall_time
from connectors.pipeline.records import Event, Label, Unreadable
from connectors.pipeline.settings import AttributeSettings, Class, PipelineSettings

_MOST_STRAYS = 2  # wrongly dated last events that are passed over, as the join's clock would
_LEAST_ROWS_FOR_STRAYS = 100  # among fewer, a long gap may be chance


class PastStep(NamedTuple):
    """The labels that came since the last event, and the next event. The last step has none."""

    labels: list[Label]
    event: Event | None = None
    original: Event | None = None  # the event with its own id, if it has one, as a topic has it


class PastEvents:
    """Reads, checks and sorts the whole file, so that every fault shows before a row is learned.

    `on_row` is called for each row that is read. A file with no times is dated now.
    """

    def __init__(
        self,
        examples: Examples,
        settings: PipelineSettings,
        attributes: AttributeSettings,
        on_row: Callable[[], object],
    ) -> None:
        self._examples = examples
        self._settings = settings
        self._wait = round(settings.label_wait * 1000)
        self._rules = AttributeRules(attributes)
        self._scalars_only = attributes.scalars_only
        self._now = wall_time()
        self._earliest = self._now
        self._latest: list[int] = []  # a heap of the latest events' times
        self._has_label = False
        self.rows = 0
        self.late_labels = 0
        """Those that came after their waits had ended. It is known once all steps are taken."""
        self._require_times_and_ids()

        ordered = sorted_on_disk(self._checked(on_row), self._timestamp, "backfill")
        self._ordered: Iterator[Example] = chain([next(ordered)], ordered)
        if examples.event_time_column:
            self._ordered = merge_repeats(self._ordered)
        self._require_a_label()
        self.last_moment = self._find_last_moment()
        """The time of the latest event. A wait that outlasts it has not ended."""

    def steps(self) -> Iterator[PastStep]:
        """Yield the events and labels in order of time. Labels dated after the end come last."""
        coming: list[tuple[int, int, int, Label]] = []  # a heap
        unjoinable = 0
        for example in self._ordered:
            original = self._event(example)
            labels = self._labels_in_time(example, original.timestamp)
            event = self._with_usable_id(original, example, bool(labels))
            due = []
            while coming and coming[0][0] <= event.timestamp:
                due.append(heapq.heappop(coming)[-1])
            yield PastStep(due, event, None if original.id is None else original)
            if event.id is None:
                unjoinable += 1
                continue
            for order, (time, label) in enumerate(labels):
                heapq.heappush(coming, (time, example.row, order, Label(event.id, label, time)))
        yield PastStep([entry[-1] for entry in sorted(coming)])
        self._warn(unjoinable)

    def _require_times_and_ids(self) -> None:
        """Held rows need both, to say which still wait and to meet their labels."""
        examples = self._examples
        if not self._settings.holds_rows:
            return
        if not examples.event_time_column:
            raise UserError(
                "with --default-label or --label-updates latest, backfill must know whose wait "
                "has ended; name the columns of times in --event-time and --label-time"
            )
        if not examples.has_ids:
            raise UserError(
                f"{examples.settings.name} has no column 'id', so no label could meet the events "
                "that still wait; name the column of ids in --id"
            )

    def _require_a_label(self) -> None:
        file = self._examples.settings
        if not self._has_label and file.default_label is None:
            raise UserError(
                f"no row of {file.name} has a label in the column {file.label!r}; "
                "name another in --label"
            )

    def _checked(self, on_row: Callable[[], object]) -> Iterator[Example]:
        """Yield the file's rows, each with its id as the service reads it; and note their times."""
        for example in self._examples.each_row():
            try:
                example.id = None if example.id == "" else read_id(example.id)
            except Unreadable as error:
                raise UserError(
                    f"row {example.row:,}: {error}; correct it, or name another column in --id"
                ) from None
            timestamp = self._timestamp(example)
            if not 0 <= timestamp <= self._now + MAX_SKEW:
                when = "before 1970" if timestamp < 0 else "in the future"
                raise UserError(
                    f"row {example.row:,}: the time in {self._examples.event_time_column!r} is "
                    f"{when}; correct it, or name another column in --event-time"
                )
            self.rows += 1
            self._has_label |= example.label is not None
            self._earliest = min(self._earliest, timestamp)
            heapq.heappush(self._latest, timestamp)
            if len(self._latest) > _MOST_STRAYS + 1:
                heapq.heappop(self._latest)
            on_row()
            yield example

    def _find_last_moment(self) -> int:
        """Return the latest time, unless it is far beyond all others. That would end every wait."""
        surely = min(self._latest)
        longest_gap = max(self._wait, surely - self._earliest)
        believable = [time for time in self._latest if time - surely <= longest_gap]
        if len(believable) == len(self._latest) or self.rows < _LEAST_ROWS_FOR_STRAYS:
            return min(max(self._latest), self._now)
        self._examples.warnings.append(
            f"took the event of {iso_time(max(self._latest))} for wrongly dated, since the others "
            f"end at {iso_time(max(believable))}"
        )
        return min(max(believable), self._now)

    def _timestamp(self, example: Example) -> int:
        return round(example.times[0] * 1000) if example.times else self._now

    def _event(self, example: Example) -> Event:
        """Return a row as the service's decoder would give it."""
        settings = self._settings
        event = Event(example.id, self._rules.apply(example.attributes), self._timestamp(example))
        if settings.entity_field:
            event.entity = read_entity(example.attributes, None, settings.entity_field)
        if settings.timestamp_attribute:
            add_timestamps([event], settings.timestamp_attribute, self._scalars_only)
        return event

    def _labels_in_time(self, example: Example, timestamp: int) -> list[tuple[int, Class]]:
        """Return the labels that came within a row's wait, each with its timestamp."""
        if example.times is None:
            return [] if example.label is None else [(timestamp, example.label)]
        labels = [(round(time * 1000), label) for time, label in example.timed_labels()]
        in_time = [(time, label) for time, label in labels if time <= timestamp + self._wait]
        self.late_labels += len(labels) - len(in_time)
        return in_time

    def _with_usable_id(self, event: Event, example: Example, has_label: bool) -> Event:
        """Give an id of its own to an event that has none, or shares one, if the file settles it.

        Its labels can then find it. Any other must keep the id that a topic's label will have.
        """
        if event.id is not None and not self._examples.ids_repeat:
            return event
        has_ended = event.timestamp + self._wait < self.last_moment
        if not (has_ended or (has_label and not self._settings.holds_rows)):
            return event
        own_id = f"row {example.row} of the backfill"
        return Event(own_id, event.attributes, event.timestamp, entity=event.entity)

    def _warn(self, unjoinable: int) -> None:
        warnings = self._examples.warnings
        if self.late_labels:
            warnings.append(late_labels_warning(self.late_labels))
        if unjoinable:
            warnings.append(
                f"{unjoinable:,} row(s) are not settled and have no id, so they will never be "
                "learned; name a column in --id that every row has"
            )
        if not self._examples.has_ids:
            warnings.append(
                "the file has no ids, so an event that is also on the topic will count twice; "
                "name them in --id, or give serve a --start-from after the file's end"
            )
        elif self._examples.ids_repeat:
            warnings.append(
                "the file's ids repeat, and a label joins only its id's newest event; "
                "name a column in --id that is unique"
            )
