"""From a file's rows to examples: the attributes, apart from the label, the id and the times."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, groupby, islice
from typing import Any

from connectors.errors import UserError, printable
from connectors.files.dates import DateColumns
from connectors.files.labels import LabelColumn
from connectors.files.settings import FileSettings
from connectors.files.sorting import shuffled
from connectors.files.source import open_table
from connectors.files.table import SAMPLE_ROWS, FileTable, NumberedRow, fold, tidy
from connectors.files.times import attribute_in_seconds, moment_in_seconds
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.records import Row, Unreadable
from connectors.pipeline.settings import AttributeSettings, Class, ModelSettings
from stream_elm.serving import read_value

LISTED_COLUMNS = 40  # About what can be read in one line of an error.
# The service takes fields of these names out of every event, so no model may depend on them.
RESERVED = ("id", "label")


@dataclass(slots=True)
class Example:
    row: int  # Its place in the stream, from 1.
    attributes: Row
    label: Class | None
    id: Any = None
    times: tuple[float, float] | None = None  # Of the event and of its label, in seconds.
    file_row: int = 0  # Its place before any shuffle.
    against: float | None = None  # The score that the user's own model gave it.
    earlier_labels: tuple[tuple[float, Class], ...] = ()  # Those that `label` corrects, by time.

    def timed_labels(self) -> list[tuple[float, Class]]:
        """Each of its labels with the time at which it came, oldest first. It needs `times`."""
        if self.label is None or self.times is None or self.times[1] == math.inf:
            return list(self.earlier_labels)
        return [*self.earlier_labels, (self.times[1], self.label)]


def merge_repeats(examples: Iterable[Example]) -> Iterator[Example]:
    """Make one example of the rows that have the same time, id and attributes.

    That is how a join of events with their labels shows a correction. The examples must be in
    order of time.
    """
    for _, simultaneous in groupby(examples, lambda example: example.times and example.times[0]):
        events: list[Example] = []
        by_id: dict[str, Example] = {}
        for example in simultaneous:
            first = by_id.get(repr(example.id)) if example.id not in (None, "") else None
            if first and first.attributes == example.attributes:
                _add_labels(first, example)
            else:
                by_id[repr(example.id)] = example
                events.append(example)
        yield from events


def _add_labels(event: Example, repeat: Example) -> None:
    labels = sorted(event.timed_labels() + repeat.timed_labels(), key=lambda timed: timed[0])
    if labels and event.times:
        labelled, event.label = labels[-1]
        event.times = event.times[0], labelled
        event.earlier_labels = tuple(labels[:-1])


@contextmanager
def open_examples(
    settings: FileSettings,
    model: ModelSettings | None = None,
    attributes: AttributeSettings | None = None,
) -> Iterator["Examples"]:
    """Open a file. `model` tells which columns hold codes or times.

    `attributes` tells which columns the model will not get, since their faults do no harm.
    """
    model = model or ModelSettings()
    rules = AttributeRules(attributes or AttributeSettings())
    numbers = {fold(n) for n in (settings.event_time, settings.label_time, settings.against) if n}
    codes = {fold(name) for name in (settings.id or "id", *model.nominal_attributes)}

    def is_code(column: str) -> bool:
        names = {fold(name) for name in rules.apply({column: None})}
        coded = not names or not codes.isdisjoint({fold(column), *names})
        return coded and fold(column) not in numbers

    with open_table(settings, is_code) as table:
        yield Examples(table, settings, model, rules)


class Examples:
    """One pass over a file. Its first rows are read at once, so that most faults show early."""

    def __init__(
        self, table: FileTable, settings: FileSettings, model: ModelSettings, rules: AttributeRules
    ) -> None:
        self.settings = settings
        self.warnings = table.warnings
        self.progress = table.progress
        self._unit = table.unit
        self._flatten = AttributeRules(AttributeSettings())
        self._drop = AttributeRules(AttributeSettings(ignore=settings.drop))

        # Even a flat table's first rows go through `_flat`, which checks the limits on names.
        sample = list(map(self._flat, islice(table.rows, SAMPLE_ROWS)))
        rows = table.rows if table.is_flat else map(self._flat, table.rows)
        self.sample = sample
        if not sample:
            raise UserError(f"{settings.name} has no rows of data; check the step that wrote it")
        self.columns = list(dict.fromkeys(name for row in sample for name in row.fields))

        label = self._take_column("--label", settings.label)
        self._event_time = self._take_column("--event-time", settings.event_time)
        self._label_time = self._take_column("--label-time", settings.label_time)
        self._against = self._take_column("--against", settings.against)
        self._id = self._take_column("--id", settings.id) or self._find("id")
        self.ids_repeat = self._do_ids_repeat()
        self._settle_attributes()
        self.nominal = [name for name in self.columns if name in table.nominal]
        labels = [(row.fields.get(label), f"{self._unit} {row.number}") for row in sample]
        self._label = LabelColumn(label, labels, settings, self.warnings)
        self.dates = self._find_dates(model, rules)
        self.sample = list(map(self._dated, sample))
        self._rows = chain(self.sample, map(self._dated, rows))

    @property
    def event_time_column(self) -> str | None:
        """The column of --event-time, as the file spells it."""
        return self._event_time or None

    @property
    def has_ids(self) -> bool:
        return bool(self._id)

    def __iter__(self) -> Iterator[Example]:
        return self.as_stream(self.as_written())

    def as_written(self) -> Iterator[Example]:
        """The events in the file's own order."""
        return merge_repeats(self.each_row()) if self.settings.has_corrections else self.each_row()

    def each_row(self) -> Iterator[Example]:
        for row, (number, fields) in enumerate(self._rows, 1):
            place = f"{self._unit} {number}"
            label = self._label.read(fields.pop(self._label.name, None), place)
            example = Example(row, fields, label, file_row=row)
            if self._event_time:
                example.times = self._take_times(fields, label, place)
            if self._against:
                example.against = _score(fields.pop(self._against, None), self._against, place)
            if self._id:
                example.id = fields.pop(self._id, None)
            for name in RESERVED:
                fields.pop(name, None)
            yield example

    def as_stream(self, examples: Iterable[Example]) -> Iterator[Example]:
        """The rows of `as_written`, after --shuffle and --drop."""
        settings = self.settings
        row = 0
        for row, example in enumerate(shuffled(examples) if settings.shuffle else examples, 1):
            example.row = row
            if settings.drop and row > settings.after:
                example.attributes = self._drop.apply(example.attributes)
            yield example
        if settings.drop and row <= settings.after:
            self.warnings.append(f"nothing was dropped: the file ends at row {row:,}")

    def matches(self, pattern: str) -> bool:
        """Whether a name, or a pattern as in --include, covers any of the attributes."""
        rules = AttributeRules(AttributeSettings(include=(pattern,)))
        return any(rules.apply({name: None}) for name in self.columns)

    def _flat(self, row: NumberedRow) -> NumberedRow:
        """The row with its nested fields under dotted names, and with its text tidied."""
        try:
            fields = self._flatten.apply(row.fields)
        except Unreadable as error:
            raise UserError(
                f"{self._unit} {row.number}: {error}; take such columns out of the file"
            ) from None
        for name, value in fields.items():
            if type(value) is str and not value.isascii():
                fields[name] = tidy(value)
        return row if fields is row.fields else NumberedRow(row.number, fields)

    def _find_dates(self, model: ModelSettings, rules: AttributeRules) -> DateColumns:
        """Settle the spelling of the times that the model gets, and of those that date the rows."""
        times = {*model.time_attributes, model.clock}
        codes = {*model.nominal_attributes} - times
        schedule = {self._event_time, self._label_time} - {""}
        columns = set(schedule)
        named = set(schedule)
        # A saved model reads its attributes as it learned to, and as it will in the service.
        is_left_to_model = model.initial_model and not model.time_format
        for column in () if is_left_to_model else self.columns:
            names = rules.apply({column: None}).keys()  # After --ignore and --rename.
            if names & times:
                named.add(column)
            if names & times or (names - codes and column not in self.nominal):
                columns.add(column)
        rows = [row.fields for row in self.sample]
        return DateColumns(rows, sorted(columns), named, schedule, model.time_format, self.warnings)

    def _dated(self, row: NumberedRow) -> NumberedRow:
        """The row with its times in ISO 8601."""
        self.dates.rewrite(row.fields, self._unit, row.number)
        return row

    def _do_ids_repeat(self) -> bool:
        """Whether two events among the first rows have one id."""
        first_rows: dict[str, NumberedRow] = {}
        for row in self.sample if self._id else ():
            event_id = row.fields.get(self._id or "")
            if event_id in (None, ""):
                continue
            first = first_rows.setdefault(repr(event_id), row)
            is_simultaneous = first.fields.get(self._event_time) == row.fields.get(self._event_time)
            if first is not row and not (self.settings.has_corrections and is_simultaneous):
                return True
        return False

    def _find(self, name: str) -> str | None:
        """The column of that name, or else of that name in another letter case."""
        if name in self.columns:
            return name
        return next((column for column in self.columns if fold(column) == fold(name)), None)

    def _take_column(self, flag: str, name: str | None) -> str:
        """Empty if the flag was not given."""
        if name is None:
            return ""
        column = self._find(name)
        if column is None:
            raise self._no_column(flag, name)
        self.columns.remove(column)
        if twin := self._find(name):
            self.warnings.append(f"{flag} is {column!r}, so {twin!r} was kept as an attribute")
        return column

    def _settle_attributes(self) -> None:
        for name in [name for name in self.columns if name in (*RESERVED, self._id)]:
            self.columns.remove(name)
            if name != self._id:
                self.warnings.append(f"left out the column {name!r}: the service reserves its name")
        if self.settings.keeps_event_time:
            self.columns.append(self._event_time)
        if not self.columns:
            raise UserError(
                f"{self.settings.name} has no columns to learn from, besides the label; add some"
            )
        for pattern in self.settings.drop:
            if not self.matches(pattern):
                raise self._no_column("--drop", pattern)

    def _no_column(self, flag: str, name: str) -> UserError:
        listed = ", ".join(printable(column, 40) for column in self.columns[:LISTED_COLUMNS])
        if len(self.columns) > LISTED_COLUMNS:  # The label is often the last.
            listed += f", … {printable(self.columns[-1], 40)} ({len(self.columns):,} in all)"
        return UserError(f"no column {name!r} for {flag}; the choices are: {listed}")

    def _take_times(self, fields: Row, label: Class | None, place: str) -> tuple[float, float]:
        happened = _read_seconds(fields.get(self._event_time), self._event_time, place)
        if not self.settings.keeps_event_time:
            del fields[self._event_time]
        written = fields.pop(self._label_time, None)
        if label is None or (written is None and self._label.is_default(label)):
            return happened, math.inf
        if written is None and self._label.is_unknown(label):  # A decline is known at once.
            return happened, happened
        labelled = _read_seconds(written, self._label_time, place)
        if labelled < happened:
            raise UserError(
                f"{place}: the label's time, {written}, is before its event's; "
                "correct it, or swap --event-time and --label-time"
            )
        return happened, labelled


def _read_seconds(value: Any, column: str, place: str) -> float:
    """Read a number or an ISO 8601 time as seconds. Other spellings have been rewritten."""
    if (seconds := attribute_in_seconds(value, numbers_are_times=True)) is not None:
        return seconds
    with suppress(TypeError, ValueError, OverflowError):  # Such as the week date 2026-W09-7.
        return moment_in_seconds(datetime.fromisoformat(value))
    found = "is empty" if value is None else f"has {printable(repr(value), 40)}"
    raise UserError(
        f"{place}: the column {column!r} {found}; "
        "give it a number or an ISO 8601 time such as 2026-03-01T14:00:00Z, "
        "give its pattern in --time-format, or use --delay"
    )


def _score(value: Any, column: str, place: str) -> float | None:
    number = None if isinstance(value, list) else read_value(column, value)
    if isinstance(number, float):
        return number if math.isfinite(number) else None
    raise UserError(
        f"{place}: the column {column!r} has {printable(repr(value), 40)}; "
        "give --against a column of numbers, in which higher means the positive class"
    )
