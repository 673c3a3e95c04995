"""Finds how each column spells its dates, and rewrites them in ISO 8601.

The spelling is settled once for a column, from its first rows. Cell by cell, 01/02/2026 and
13/02/2026 could be read in two different ways.
"""

import math
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

from connectors.errors import UserError, printable
from connectors.pipeline.records import Row
from stream_elm.serving import (
    SPREADSHEET,
    SPREADSHEET_DAYS,
    is_date_in_digits,
    looks_like_date,
    read_time,
    read_value,
)

GUESSED_CELLS = 20  # Spread over the sample. Each suggests a pattern or two.
MOST_CELLS = 0.5  # A pattern is the column's if it reads more than this share of the sample.


class DateColumns:
    """The columns of a file that hold times.

    `sample` holds the first rows, and `columns` the names to look at. `named` are the columns that
    the user calls times, and `required` those of them that no row can do without. `given` is
    --time-format. Doubts are added to `notes`.
    """

    def __init__(
        self,
        sample: Sequence[Row],
        columns: Collection[str],
        named: Collection[str],
        required: Collection[str],
        given: str | None,
        notes: list[str],
    ) -> None:
        self.patterns: dict[str, str] = {}
        """By column. One that is in ISO 8601, or counts from 1970, has none."""
        self._named = named
        self._required = required
        self._notes = notes
        self._reported: set[str] = set()

        cells = _cells_to_settle(sample, columns, named)
        choices = {name: _patterns_of(cells[name], name in named, given) for name in cells}
        settled = [found[0] for found in choices.values() if len(found) == 1]
        orders = {_day_is_first(pattern) for pattern in [*settled, given or ""]} - {None}
        for name, found in choices.items():
            if len(found) > 1 and len(orders) == 1:  # A file has one order of day and month.
                found = [pattern for pattern in found if _day_is_first(pattern) in orders]
            self._settle(name, cells[name], found)
        self._checked = [name for name in columns if name in self.patterns or name in named]

    def rewrite(self, fields: Row, unit: str, number: int) -> None:
        """Put a row's times in ISO 8601. A cell that is no time becomes missing, with a warning."""
        for name in self._checked:
            value = fields.get(name)
            pattern = self.patterns.get(name)
            if pattern and (moment := read_time(value, pattern)):
                fields[name] = moment.isoformat()
            elif name in self._required:
                continue  # Its reader refuses what is no time.
            elif _is_text(value) or (pattern and _is_number(value)):
                fields[name] = None
                self._report(name, value, f"{unit} {number}")

    def _settle(self, name: str, cells: list[Any], found: list[str]) -> None:
        example = repr(printable(cells[0], 40))
        is_named = name in self._named
        is_text = _are_most(cells, _is_text if is_named else looks_like_date)
        if len(found) == 1:
            self.patterns[name] = found[0]
        elif found:
            self._give_up(
                name,
                f"day and month cannot be told apart in {example}; "
                f"give --time-format {found[0]!r} or --time-format {found[1]!r}",
            )
        elif is_text and name not in self._required:  # Or else its reader says so, with the line.
            self._give_up(
                name,
                f"the spelling of {example} is not known; give its pattern in --time-format, "
                "such as '%d/%m/%y %H:%M', or write it in ISO 8601",
            )
        elif is_named and _are_most(cells, is_spreadsheet_day):
            self._notes.append(
                f"column {name!r} was read as seconds since 1970; if {example} is a "
                f"spreadsheet's date, give --time-format {SPREADSHEET}"
            )

    def _give_up(self, name: str, why: str) -> None:
        if name in self._required:
            raise UserError(f"the column {name!r} cannot date the rows: {why}")
        self._reported.add(name)
        self._notes.append(f"column {name!r} was not read as times: {why}")

    def _report(self, name: str, value: Any, place: str) -> None:
        if name in self._reported:
            return
        self._reported.add(name)
        spelling = repr(self.patterns[name]) if name in self.patterns else "ISO 8601"
        self._notes.append(
            f"column {name!r} holds times in {spelling}, but {place} has "
            f"{printable(value, 40)!r}; such cells are missing. If they are times, "
            "spell the column in one way, or give --time-format"
        )


def is_spreadsheet_day(value: Any) -> bool:
    """Whether a number could be a recent date, as a spreadsheet counts days."""
    earliest, latest = SPREADSHEET_DAYS
    return isinstance(value, int | float) and earliest <= value < latest


def _cells_to_settle(
    sample: Sequence[Row], columns: Collection[str], named: Collection[str]
) -> dict[str, list[Any]]:
    """The values of each column that may need a pattern, without the missing ones."""
    wanted = set(columns)
    candidates = set(named)
    for row in sample:
        candidates.update(name for name, value in row.items() if looks_like_date(value))
    cells = {}
    for name in sorted(candidates & wanted):
        values = [row[name] for row in sample if row.get(name) is not None]
        to_read = [value for value in values if _is_text(value) or _is_number(value)]
        if len(to_read) > MOST_CELLS * len(values):  # Or else they are in ISO 8601.
            cells[name] = to_read
    return cells


def _patterns_of(cells: list[Any], is_named: bool, given: str | None) -> list[str]:
    """The patterns that read the column best: one, none, or one for each order of day and month."""
    enough = MOST_CELLS * len(cells)
    if given and _count_read(cells, given) > enough and _may_apply(given, cells, is_named):
        return [given]
    has_digits = is_named and _are_most(cells, is_date_in_digits)
    if not (has_digits or _are_most(cells, _is_text if is_named else looks_like_date)):
        return []
    counts = {pattern: _count_read(cells, pattern) for pattern in _guesses(cells)}
    most = max(counts.values(), default=0)
    best = [pattern for pattern, count in counts.items() if count == most > enough]
    return list({_day_is_first(pattern): pattern for pattern in best}.values())


def _may_apply(given: str, cells: list[Any], is_named: bool) -> bool:
    """Whether --time-format is meant for a column, by the rule that the model has too."""
    return is_named or (given != SPREADSHEET and _are_most(cells, looks_like_date))


def _guesses(cells: list[Any]) -> list[str]:
    """The patterns of whole dates that pandas sees in some of the cells."""
    from pandas.tseries.api import guess_datetime_format  # It is slow to import, and seldom needed.

    guesses = set()
    with warnings.catch_warnings(action="ignore"):  # It warns when it takes the other order.
        for cell in cells[:: 1 + len(cells) // GUESSED_CELLS]:
            text = str(cell).strip().removesuffix(".0")
            guesses.add(guess_datetime_format(text, dayfirst=False))
            if not text[:4].isdigit():  # No one writes the year, the day and then the month.
                guesses.add(guess_datetime_format(text, dayfirst=True))
    return sorted(guess for guess in guesses if guess and "%Y" in guess and "%d" in guess)


def _day_is_first(pattern: str) -> bool | None:
    """Whether the day comes before the month, in a pattern where either could."""
    if "%d" not in pattern or "%m" not in pattern or pattern.startswith("%Y"):
        return None
    return pattern.index("%d") < pattern.index("%m")


def _count_read(cells: list[Any], pattern: str) -> int:
    return sum(read_time(cell, pattern) is not None for cell in cells)


def _are_most(cells: list[Any], test: Callable[[Any], bool]) -> bool:
    return sum(map(test, cells)) > MOST_CELLS * len(cells)


def _is_text(value: Any) -> bool:
    """Whether the model would read a value as text, and not as a time, a number or missing."""
    return isinstance(value, str) and isinstance(read_value(None, value), str)


def _is_number(value: Any) -> bool:
    meaning = read_value(None, value) if type(value) in (str, int, float) else None
    return isinstance(meaning, float) and math.isfinite(meaning)
