"""Checks that a file is in order of its clock.

History takes the rows as they come. In any other order, a row's past holds events of its future.
"""

import math
import re
from collections import deque
from collections.abc import Collection, Hashable, Iterator, Sequence

from connectors.files.times import attribute_in_seconds
from connectors.pipeline.records import Row

MOST_COLUMNS = 8  # of times that are followed, since each costs a few microseconds a row
# A live stream is a little out of order too. So a row is late only if it is this many seconds
# behind, and a file is out of order only if this share of its rows are late.
LATE_SECONDS = 60
LATE_SHARE = 0.01
AGREEING_ROWS = 3  # must reach a time before the file has, so that one wrong date does not count
# A time is evidently the clock if this share of its moves go one way, in at least so many moves.
ONE_WAY_SHARE = 0.9
LEAST_MOVES = 30
# Or if its name says so. A date of birth, or `opened_at`, need have no order.
_CLOCK_NAME = re.compile(
    r"(.*\.)?(at|ts|when|date|(event|transaction)[ _]?(at|ts|date|time)|(date[ _]?)?time"
    r"|.*time_?stamp)",
    re.IGNORECASE,
)


class TimeColumn:
    """Counts how one attribute's times move from row to row."""

    def __init__(self, name: str, numbers_are_times: bool) -> None:
        self.name = name
        self.dated_rows = 0
        self.late_rows = 0
        self.first_late_row = 0
        self._numbers_are_times = numbers_are_times
        self._moves_forward = 0
        self._moves_back = 0
        self._recent: deque[float] = deque(maxlen=AGREEING_ROWS)
        self._reached = -math.inf

    def add(self, row_number: int, row: Row) -> None:
        seconds = attribute_in_seconds(row.get(self.name), self._numbers_are_times)
        if seconds is None:
            return
        self.dated_rows += 1
        if seconds < self._reached - LATE_SECONDS:
            self.late_rows += 1
            self.first_late_row = self.first_late_row or row_number
        if self._recent:
            self._moves_forward += seconds > self._recent[-1]
            self._moves_back += seconds < self._recent[-1]
        self._recent.append(seconds)
        if len(self._recent) == AGREEING_ROWS:
            self._reached = max(self._reached, min(self._recent))

    def is_out_of_order(self) -> bool:
        return self.late_rows > LATE_SHARE * self.dated_rows

    def is_in_order(self) -> bool:
        return self._moves_forward > self._moves_back and not self.is_out_of_order()

    def looks_like_clock(self) -> bool:
        """Whether it is named as one, or runs one way, as in a file sorted by key or backwards."""
        moves = self._moves_forward + self._moves_back
        one_way = max(self._moves_forward, self._moves_back)
        runs_one_way = moves >= LEAST_MOVES and one_way >= ONE_WAY_SHARE * moves
        return runs_one_way or bool(_CLOCK_NAME.fullmatch(self.name))


class OrderWatch:
    """Follows the named clock through a file, or else each attribute that may be its clock.

    `first_rows` show which attributes hold times. `times` names those whose numbers are times.
    """

    def __init__(
        self, first_rows: Sequence[Row], clock: Hashable | None, times: Collection[Hashable]
    ) -> None:
        self._is_named = clock is not None
        if clock is not None:
            self.columns = [TimeColumn(str(clock), numbers_are_times=True)]
        else:
            names = _time_attributes(first_rows, times)[:MOST_COLUMNS]
            self.columns = [TimeColumn(name, name in times) for name in names]

    def add(self, row_number: int, row: Row) -> None:
        for column in self.columns:
            column.add(row_number, row)

    def doubt_clock(self) -> Iterator[str]:
        """Warn if a clock was named, and no row had it."""
        if self._is_named and not self.columns[0].dated_rows:
            yield (
                f"no row has a time in {self.columns[0].name!r}, the model's clock, so history "
                "counted time in rows; name in --clock an attribute that holds ISO 8601 times or "
                "numbers since 1970"
            )

    def doubt_order(self) -> Iterator[str]:
        """Warn if the file is out of order. It is not, if any of its times is in order."""
        if any(column.is_in_order() for column in self.columns):
            return
        for column in self.columns:
            if column.is_out_of_order() and (self._is_named or column.looks_like_clock()):
                yield (
                    f"the file is not in order of {column.name!r}: {column.late_rows:,} of "
                    f"{column.dated_rows:,} rows come after later ones, first row "
                    f"{column.first_late_row:,}. So history sees the future, and the scores may "
                    "mislead; sort the file by that column, or name another in --clock"
                )
                return


def _time_attributes(rows: Sequence[Row], times: Collection[Hashable]) -> list[str]:
    """Return the attributes that are named as times, or whose first value is one."""
    first_values: Row = {}
    for row in rows:
        for name in row.keys() - first_values.keys():
            if row[name] not in (None, ""):
                first_values[name] = row[name]
    return sorted(
        name
        for name, value in first_values.items()
        if attribute_in_seconds(value, name in times) is not None
    )
