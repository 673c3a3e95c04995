"""What every reader gives: numbered rows, and warnings about how it read them."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# Rows read ahead to settle the columns, their number format and whether the label is a class.
SAMPLE_ROWS = 1_000


class NumberedRow(NamedTuple):
    number: int  # The line of a text file, or the row of a Parquet file; from 1.
    fields: dict[str, Any]


@dataclass(frozen=True)
class FileTable:
    """A file's rows, and what its reader knows of them."""

    rows: Iterator[NumberedRow]
    unit: str = "line"  # What `NumberedRow.number` counts.
    # Whether all rows have the same names, and hold only numbers, booleans and tidied text.
    is_flat: bool = False
    warnings: list[str] = field(default_factory=list)  # Grows as the rows are read.
    # Columns that the file itself calls categories. Known once the first rows are read.
    nominal: set[str] = field(default_factory=set)
    progress: Callable[[], float | None] = lambda: None  # The share read, if the size is known.


def fold(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def tidy(text: str) -> str:
    """Remove the differences that cannot be seen: outer and no-break spaces, split accents."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()
