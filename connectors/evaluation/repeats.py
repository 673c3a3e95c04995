"""Checks that a file's rows do not repeat.

The model has learned a repeated row before it answers it, so the scores measure its memory.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from connectors.pipeline.records import Row

CHECKED_ROWS = 100_000  # The first ones. Their hashes take about 10 MB.
MIN_REPEATS = 30
REPEATED_SHARE = 0.25  # Of one class's rows. Real events do sometimes look just alike.
# Rows differ by nature if some column has this many values, and if unrelated columns would give
# no more than this share of the rows a twin.
MANY_VALUES = 50
CHANCE_SHARE = 0.05


class RepeatCount:
    """Counts, by class, the rows that equal an earlier one."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._rows: Counter[Hashable] = Counter()
        self._repeats: Counter[Hashable] = Counter()
        self._n_checked = 0

    def add(self, row: Row, label: Hashable, mark: Any = None) -> None:
        """Count a row. `mark` is whatever else tells events apart, such as an id or a time."""
        if self._n_checked == CHECKED_ROWS:
            return
        self._n_checked += 1
        digest = hash((row_hash(row), label, repr(mark)))
        self._rows[label] += 1
        self._repeats[label] += digest in self._seen
        self._seen.add(digest)

    def doubts(self) -> Iterator[str]:
        """Warn if much of any class is repeated, as after a bad join or after oversampling."""
        if any(
            n >= max(MIN_REPEATS, REPEATED_SHARE * self._rows[c]) for c, n in self._repeats.items()
        ):
            yield (
                f"{self._repeats.total():,} of {self._rows.total():,} rows repeat an earlier one, "
                "so the model has seen their labels, which flatters the scores; "
                "remove the repeats, or check the join that made the file"
            )


def row_hash(row: Row) -> int:
    """A number that equal rows share, whatever the order of their names."""
    try:
        return hash(frozenset(row.items()))
    except TypeError:  # It holds a list.
        return hash(repr(sorted(row.items())))


def differ_by_nature(rows: Sequence[Row], n_rows: int) -> bool:
    """Whether, among `n_rows` rows like these, two events would seldom be equal by chance."""
    distinct = {row_hash(row): row for row in rows}.values()
    columns: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in distinct:
        for name, value in row.items():
            columns[name][repr(value)] += 1
    if max(map(len, columns.values()), default=0) < MANY_VALUES:
        return False
    chance = math.prod(_chance_of_equal(counts, len(distinct)) for counts in columns.values())
    earlier_rows = min(n_rows, CHECKED_ROWS) / 2  # On average.
    return chance * earlier_rows < CHANCE_SHARE


def _chance_of_equal(counts: Counter[str], n_rows: int) -> float:
    """The chance that two rows agree in a column. Those that lack it agree too."""
    absent = n_rows - counts.total()
    return sum(n * n for n in (*counts.values(), absent)) / n_rows**2
