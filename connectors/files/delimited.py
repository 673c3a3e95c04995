"""Read CSV and its relatives: find the delimiter and the header, then stream the rows."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from statistics import median_high
from typing import NamedTuple

from connectors.errors import UserError
from connectors.files.cells import (
    MISSING,
    ClassColumn,
    Column,
    Quantity,
    Value,
    decimal_mark,
    read_category,
)
from connectors.files.settings import FileSettings
from connectors.files.table import SAMPLE_ROWS, Row, Table, fold, tidy

DELIMITERS = ",;\t|"
LAYOUT_LINES = 100  # The header must be among these, and the table must fill most of them.
UNITS_EVIDENCE = 5  # Rows with numbers that must follow one without, for it to be units.
TOTAL_WORDS = {"total", "totals", "grand total", "sum"}

CellReader = Callable[[str, int], Value]


class Record(NamedTuple):
    line: int
    cells: list[str]

    def width(self) -> int:
        """Up to the last cell that is not empty."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell)


def read_delimited(lines: Iterator[str], settings: FileSettings, codes: Collection[str]) -> Table:
    top = list(islice(lines, LAYOUT_LINES))
    delimiter, header = _find_layout(top, fold(settings.label))
    warnings = []
    if any(line.strip(f"{DELIMITERS} \r\n") for line in top[: header.line - 1]):
        warnings.append(f"took line {header.line} as the header, and skipped the lines above it")

    body = chain(top[header.line - 1 :], lines)
    records = _without_totals(_aligned(_records(body, delimiter, header.line), header), warnings)
    sample = list(islice(records, SAMPLE_ROWS))
    if sample and _starts_with_units(sample):
        warnings.append(f"skipped line {sample.pop(0).line}, which looks like a row of units")
    places = _named_places(header, sample, warnings)

    special: dict[str, CellReader] = {fold(name): _read_code for name in codes}
    special[fold(settings.label)] = ClassColumn(warnings).read
    columns = {
        name: Column(name, (record.cells[place] for record in sample), warnings)
        for name, place in places.items()
        if fold(name) not in special
    }
    mark = settings.decimal or decimal_mark(columns.values(), delimiter)
    for column in columns.values():
        column.mark = mark
    readers = [
        (name, place, special.get(fold(name)) or columns[name].read)
        for name, place in places.items()
    ]
    rows = (
        Row(line, {name: read(cells[place], line) for name, place, read in readers})
        for line, cells in chain(sample, records)
    )
    return Table(rows, warnings=warnings)


def _records(
    lines: Iterable[str], delimiter: str, first_line: int = 1, *, strict: bool = True
) -> Iterator[Record]:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                yield Record(line, stripped)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise UserError(f"line {line} is not valid CSV; check its quotes ({error})") from error


def _find_layout(top: list[str], label: str) -> tuple[str, Record]:
    """Choose the delimiter under which the label is a column and the rows are most even."""
    layouts = []
    for delimiter in DELIMITERS:
        records: list[Record] = []
        with suppress(UserError):  # A fault is reported when the rows are read in earnest.
            records.extend(_records(top, delimiter, strict=False))
        if records:
            header = _find_header(records, label)
            width = len(header.cells)
            even_rows = sum(len(record.cells) == width for record in records)
            fit = (width > 1, label in map(fold, header.cells), even_rows, width)
            layouts.append((fit, delimiter, header))
    if not layouts:
        raise UserError("the file has no rows")
    _, delimiter, header = max(layouts, key=lambda layout: layout[0])
    if len(header.cells) == 1:
        raise UserError(
            f"line {header.line} has a single column, {header.cells[0][:60]!r}; "
            "separate columns with commas, semicolons, tabs or |"
        )
    return delimiter, header


def _find_header(records: list[Record], label: str) -> Record:
    """The first row that names most columns. Titles and rows of group names leave gaps."""
    width = median_high(record.width() for record in records)
    for record in records:
        names = {fold(cell) for cell in record.cells if cell}
        full = len(names) >= max(2, width - 1) and record.width() >= width
        if full or (label in names and 2 * len(names) > width):
            return record
    return records[0]


def _aligned(records: Iterator[Record], header: Record) -> Iterator[Record]:
    """Rows of data, each as wide as the header. A shifted row would be misread, so it stops."""
    width = header.width()
    for record in records:
        line, cells = record
        if cells == header.cells:  # Also where files were joined with cat.
            continue
        if len(cells) < width or any(cells[width:]):
            raise UserError(
                f"line {line} has {len(cells)} field(s), but the header on line {header.line} "
                f"has {width}; it starts with {cells[0][:40]!r}"
            )
        yield record


def _without_totals(records: Iterator[Record], warnings: list[str]) -> Iterator[Record]:
    last = next(records, None)
    if last is None:
        return
    for record in records:
        yield last
        last = record
    if last.cells[0].lower().rstrip(":") in TOTAL_WORDS and not all(last.cells):
        warnings.append(f"skipped line {last.line}, which is a row of totals")
    else:
        yield last


def _starts_with_units(sample: list[Record]) -> bool:
    """Whether the first row has no number at all, in a table whose next rows have several."""

    def numbers(record: Record) -> int:
        return sum(Quantity.parse(cell) is not None for cell in record.cells)

    first, *others = sample[: 1 + UNITS_EVIDENCE]
    return (
        len(others) == UNITS_EVIDENCE
        and numbers(first) == 0
        and all(numbers(record) for record in others)
        and any(
            Quantity.parse(below) and cell.lower() not in MISSING
            for cell, below in zip(first.cells, others[0].cells, strict=False)
        )
    )


def _named_places(header: Record, sample: list[Record], warnings: list[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(map(tidy, header.cells)):
        if name in places:
            raise UserError(f"the header on line {header.line} has two columns named {name!r}")
        if name:
            places[name] = place
        elif any(any(record.cells[place : place + 1]) for record in sample):
            warnings.append(f"left out column {place + 1}, which has no name")
    return places


def _read_code(cell: str, _line: int) -> Value:
    return read_category(cell)
