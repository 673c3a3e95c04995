"""Read CSV and its relatives as a stream of rows."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

from connectors.errors import UserError, printable
from connectors.files.cells import (
    ColumnReader,
    LabelReader,
    Quantity,
    Value,
    decimal_mark,
    read_code,
)
from connectors.files.header import DELIMITERS, Line, find_header, is_data, split_lines
from connectors.files.settings import FileSettings
from connectors.files.table import SAMPLE_ROWS, FileTable, NumberedRow, fold, tidy
from stream_elm.serving import MISSING_WORDS

LAYOUT_LINES = 100  # The header must be among these, and the table must fill most of them.
UNITS_EVIDENCE = 5  # Rows with numbers that must follow one without, for it to be units.
TOTAL_WORDS = {"total", "totals", "grand total", "sum"}


def read_delimited(
    texts: Iterator[str], settings: FileSettings, is_code: Callable[[str], bool]
) -> FileTable:
    top = list(islice(texts, LAYOUT_LINES))
    delimiter, header = find_header(top, settings)
    warnings = []
    if any(text.strip(f"{DELIMITERS} \r\n") for text in top[: header.number - 1]):
        warnings.append(f"took line {header.number} as the header, and skipped the lines above it")

    body = chain(top[header.number - 1 :], texts)
    lines = split_lines(body, delimiter, not settings.no_quotes, header.number)
    if settings.no_header:
        header = _numbered(header, settings.label)
    lines = _without_totals(_aligned(lines, header), warnings)
    sample = list(islice(lines, SAMPLE_ROWS))
    if sample and _starts_with_units(sample):
        warnings.append(f"skipped line {sample.pop(0).number}, which looks like a row of units")
    if not settings.no_header and is_data(header, sample):
        _doubt_header(header, settings.label, warnings)
    places = _named_places(header, sample, warnings)

    readers: dict[str, Callable[[str, int], Value]] = {}
    columns = []
    for name, place in places.items():
        if fold(name) == fold(settings.label):
            readers[name] = LabelReader(warnings).read
        elif is_code(name):
            readers[name] = read_code
        else:
            columns.append(ColumnReader(name, (line.cells[place] for line in sample), warnings))
            readers[name] = columns[-1].read
    mark = settings.decimal or decimal_mark(columns, delimiter)
    for column in columns:
        column.mark = mark
    plan = [(name, place, readers[name]) for name, place in places.items()]
    rows = (
        NumberedRow(number, {name: read(cells[place], number) for name, place, read in plan})
        for number, cells in chain(sample, lines)
    )
    return FileTable(rows, is_flat=True, warnings=warnings)


def _numbered(first: Line, label: str) -> Line:
    """A header that counts from 1. The last column is the label, unless --label gives a number."""
    names = [str(place) for place in range(1, len(first.cells) + 1)]
    if not label.isdigit():
        names[-1] = label
    return Line(first.number, names)


def _doubt_header(header: Line, label: str, warnings: list[str]) -> None:
    doubt = (
        f"the header seems to be missing: line {header.number} looks like data "
        f"({printable(', '.join(header.cells), 200)}); if it is, pass --no-header"
    )
    if fold(label) not in map(fold, header.cells):
        raise UserError(f"no column {label!r} for --label, and {doubt}")
    if any(map(Quantity.parse, header.cells)):  # A column "spam" may well hold the word spam.
        warnings.append(doubt)


def _aligned(lines: Iterator[Line], header: Line) -> Iterator[Line]:
    """Rows of data, each as wide as the header. A shifted row would be misread, so it stops."""
    width = header.width()
    for line in lines:
        number, cells = line
        if cells == header.cells:  # Also where files were joined with cat.
            continue
        if len(cells) < width or any(cells[width:]):
            raise UserError(
                f"line {number} has {len(cells)} field(s), but the header on line {header.number} "
                f"has {width}; it starts with {cells[0][:40]!r}. Correct or remove it, "
                "or pass --no-quotes if quotes in this file are text"
            )
        yield line


def _without_totals(lines: Iterator[Line], warnings: list[str]) -> Iterator[Line]:
    last = next(lines, None)
    if last is None:
        return
    for line in lines:
        yield last
        last = line
    if last.cells[0].lower().rstrip(":") in TOTAL_WORDS and not all(last.cells):
        warnings.append(f"skipped line {last.number}, which is a row of totals")
    else:
        yield last


def _starts_with_units(sample: list[Line]) -> bool:
    """Whether the first row has no number at all, in a table whose next rows have several."""

    def numbers(line: Line) -> int:
        return sum(Quantity.parse(cell) is not None for cell in line.cells)

    first, *others = sample[: 1 + UNITS_EVIDENCE]
    return (
        len(others) == UNITS_EVIDENCE
        and numbers(first) == 0
        and all(numbers(line) for line in others)
        and any(
            Quantity.parse(below) and cell.lower() not in MISSING_WORDS
            for cell, below in zip(first.cells, others[0].cells, strict=False)
        )
    )


def _named_places(header: Line, sample: list[Line], warnings: list[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(map(tidy, header.cells)):
        if name in places:
            raise UserError(
                f"the header on line {header.number} has two columns named {name!r}; "
                "rename one, or pass --no-header if that line is data"
            )
        if name:
            places[name] = place
        elif any(any(line.cells[place : place + 1]) for line in sample):
            warnings.append(f"left out column {place + 1}, which has no name")
    return places
