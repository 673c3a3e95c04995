"""Split a delimited file's lines into cells, and find its delimiter and its header."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from statistics import median_high
from typing import NamedTuple

from connectors.errors import UserError
from connectors.files.cells import Quantity
from connectors.files.settings import FileSettings
from connectors.files.table import fold
from stream_elm.serving import MISSING_WORDS

DELIMITERS = ",;\t|"


class Line(NamedTuple):
    """One row's cells. Quotes may carry it over more lines than the one on which it starts."""

    number: int
    cells: list[str]

    def width(self) -> int:
        """Up to the last cell that is not empty."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell)


def split_lines(
    texts: Iterable[str], delimiter: str, quotes: bool, number: int = 1
) -> Iterator[Line]:
    """The rows that are not blank."""
    texts = iter(texts)
    for text in texts:
        cells = text.split(delimiter)
        span = 1  # The lines that the row takes.
        if quotes and '"' in text:
            rest = chain([text], texts)
            reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
                span = reader.line_num
            except csv.Error as error:
                # Most programs that write tabs quote nothing, so there a quote may be mere text.
                if delimiter != "\t" or reader.line_num > 1:
                    raise UserError(
                        f"line {number} is not valid CSV ({error}); correct its quotes, "
                        "or pass --no-quotes to read them as text"
                    ) from error
        cells = list(map(str.strip, cells))
        if any(cells):
            yield Line(number, cells)
        number += span


def find_header(top: list[str], settings: FileSettings) -> tuple[str, Line]:
    """Choose the delimiter under which the label is a column and the rows are most even."""
    label = fold(settings.label)
    layouts = []
    for delimiter in DELIMITERS:
        lines: list[Line] = []
        with suppress(UserError):  # A fault is reported when the rows are read in earnest.
            lines.extend(split_lines(top, delimiter, not settings.no_quotes))
        if lines:
            header = lines[0] if settings.no_header else _first_full_line(lines, label)
            width = len(header.cells)
            even_rows = sum(len(line.cells) == width for line in lines)
            fit = (width > 1, label in map(fold, header.cells), even_rows, width)
            layouts.append((fit, delimiter, header))
    if not layouts:
        list(split_lines(top, ",", not settings.no_quotes))  # Its fault is the better message.
        raise UserError("the file has no rows; check the step that wrote it")
    _, delimiter, header = max(layouts, key=lambda layout: layout[0])
    if len(header.cells) == 1:
        raise UserError(
            f"line {header.number} has a single column, {header.cells[0][:60]!r}; "
            "separate columns with commas, semicolons, tabs or |"
        )
    return delimiter, header


def _first_full_line(lines: list[Line], label: str) -> Line:
    """The first row that names most columns. Titles and rows of group names leave gaps."""
    width = median_high(line.width() for line in lines)
    for line in lines:
        names = {fold(cell) for cell in line.cells if cell}
        full = len(names) >= max(2, width - 1) and line.width() >= width
        if full or (label in names and 2 * len(names) > width):
            return line
    return lines[0]


def is_data(header: Line, below: list[Line]) -> bool:
    """Whether some of its cells look like their columns' values, and none is out of place."""
    fits = False
    for cell, *column in zip(header.cells, *(line.cells for line in below), strict=False):
        if cell.lower() in MISSING_WORDS:
            continue
        if cell in column or Quantity.parse(cell):
            fits = True
        elif 2 * len(set(column)) < len(column) or any(map(Quantity.parse, column[:1])):
            return False
    return fits
