"""From a file's rows to examples: the attributes, apart from the label, the id and the times."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

from connectors.errors import UserError, printable
from connectors.files.labels import ID_SHARE, LabelColumn
from connectors.files.settings import FileSettings
from connectors.files.source import open_table
from connectors.files.table import SAMPLE_ROWS, Row, Table, fold, tidy
from connectors.pipeline.classes import class_key
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.records import Unreadable
from connectors.pipeline.settings import AttributeSettings, Class

LISTED_COLUMNS = 40  # About what can be read in one line of an error.
MIN_TEXTS = 50  # Fewer values than this say little about whether a column's values repeat.
# The service takes fields of these names out of every event, so no model may depend on them.
RESERVED = ("id", "label")


@dataclass(slots=True)
class Example:
    row: int  # From 1, counting only rows of data.
    attributes: dict[str, Any]
    label: Class | None
    id: Any = None
    times: tuple[float, float] | None = None  # Of the event and of its label, in seconds.


@contextmanager
def open_examples(settings: FileSettings, nominal: Collection[str] = ()) -> Iterator["Examples"]:
    codes = (settings.id or "id", *nominal)
    with open_table(settings, codes) as table:
        yield Examples(table, settings)


class Examples:
    """One pass over a file. Its first rows are read at once, so that most faults show early."""

    def __init__(self, table: Table, settings: FileSettings) -> None:
        self.settings = settings
        self.warnings = table.warnings
        self.progress = table.progress
        self._unit = table.unit
        self._flatten = AttributeRules(AttributeSettings())
        self._drop = AttributeRules(AttributeSettings(ignore=settings.drop))

        rows = map(self._flat, table.rows)
        sample = list(islice(rows, SAMPLE_ROWS))
        if not sample:
            raise UserError(f"{settings.name} has no rows of data")
        self._rows = chain(sample, rows)
        self.columns = list(dict.fromkeys(name for row in sample for name in row.fields))

        label = self._take_column("--label", settings.label)
        self._times = [
            self._take_column(flag, name)
            for flag, name in (
                ("--event-time", settings.event_time),
                ("--label-time", settings.label_time),
            )
            if name
        ]
        self._id = self._take_column("--id", settings.id) if settings.id else self._find("id")
        ids = [row.fields.get(self._id) for row in sample if self._id]
        known_ids = [value for value in ids if value not in (None, "")]
        self.ids_repeat = len(set(known_ids)) < len(known_ids)
        self._settle_attributes()
        self.categories, self.free_text = _text_columns(sample, self.columns)
        labels = [(row.fields.get(label), f"{self._unit} {row.number}") for row in sample]
        self._label = LabelColumn(label, labels, self.warnings)

    def __iter__(self) -> Iterator[Example]:
        settings = self.settings
        row = 0
        for row, (number, fields) in enumerate(self._rows, 1):
            place = f"{self._unit} {number}"
            label = self._label.read(fields.pop(self._label.name, None), place)
            times = self._take_times(fields, label, place) if self._times else None
            row_id = fields.pop(self._id, None) if self._id else None
            for name in RESERVED:
                fields.pop(name, None)
            if settings.drop and row > settings.after:
                fields = self._drop.apply(fields)
            yield Example(row, fields, label, row_id, times)
        if settings.drop and row <= settings.after:
            self.warnings.append(f"nothing was dropped: the file ends at row {row:,}")

    def matches(self, pattern: str) -> bool:
        """Whether a name, or a pattern as in --include, covers any of the attributes."""
        rules = AttributeRules(AttributeSettings(include=(pattern,)))
        return any(rules.apply({name: None}) for name in self.columns)

    def _flat(self, row: Row) -> Row:
        try:
            fields = self._flatten.apply(row.fields)
        except Unreadable as error:
            raise UserError(f"{self._unit} {row.number}: {error}") from None
        for name, value in fields.items():
            if type(value) is str and not value.isascii():
                fields[name] = tidy(value)
        return Row(row.number, fields)

    def _find(self, name: str) -> str | None:
        """The column of that name, or else of that name in another letter case."""
        if name in self.columns:
            return name
        return next((column for column in self.columns if fold(column) == fold(name)), None)

    def _take_column(self, flag: str, name: str) -> str:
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
        if not self.columns:
            raise UserError(f"{self.settings.name} has no columns to learn from, besides the label")
        for pattern in self.settings.drop:
            if not self.matches(pattern):
                raise self._no_column("--drop", pattern)

    def _no_column(self, flag: str, name: str) -> UserError:
        listed = ", ".join(printable(column, 40) for column in self.columns[:LISTED_COLUMNS])
        if len(self.columns) > LISTED_COLUMNS:  # The label is often the last.
            listed += f", … {printable(self.columns[-1], 40)} ({len(self.columns):,} in all)"
        return UserError(f"no column {name!r} for {flag}; the choices are: {listed}")

    def _take_times(
        self, fields: dict[str, Any], label: Class | None, place: str
    ) -> tuple[float, float]:
        event_column, label_column = self._times
        happened = _seconds(fields.pop(event_column, None), event_column, place)
        written = fields.pop(label_column, None)
        labelled = math.inf if label is None else _seconds(written, label_column, place)
        if labelled < happened:
            raise UserError(f"{place}: the label's time, {written}, is before its event's")
        return happened, labelled


def _text_columns(sample: list[Row], columns: list[str]) -> tuple[list[str], dict[str, str]]:
    """The columns of categories; and those of text that hardly repeats, with an example each."""
    values: dict[str, list[Any]] = {name: [] for name in columns}
    for row in sample:
        for name, value in row.fields.items():
            if name in values and value is not None:
                values[name].append(class_key(value))  # JSON may hold numbers as text.
    categories, free_text = [], {}
    for name, present in values.items():
        texts = [value for value in present if isinstance(value, str)]
        if len(texts) >= MIN_TEXTS and len(set(texts)) > ID_SHARE * len(texts):
            free_text[name] = texts[0]
        elif 2 * len(texts) > len(present):
            categories.append(name)
    return categories, free_text


def _seconds(value: Any, column: str, place: str) -> float:
    """A number in any unit, or an ISO 8601 time. 01/02/2024 could be either of two days."""
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    with suppress(TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    found = "is empty" if value is None else f"has {printable(repr(value), 40)}"
    raise UserError(
        f"{place}: the column {column!r} {found}, "
        "but needs a number or an ISO 8601 time such as 2026-03-01T14:00:00Z"
    )
