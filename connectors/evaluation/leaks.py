"""What one column alone can predict.

Its values are put in groups, in a few ways, and each group answers with one class. A column that
is nearly always right in this way was most likely written after the label.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from datetime import datetime
from itertools import groupby
from typing import Any

Values = Mapping[Hashable, list[Any]]  # One attribute's values, by class.
Groups = Mapping[Any, Hashable]  # Each value's group. A value with none counts as answered wrongly.

NEARLY_ALL = 0.98  # Of each class's rows, on average.
ALL_BUT_A_FEW = 0.995  # For ranges, since a good sensor may part 99% of the rows by a threshold.
FEW_LEVELS = 20
MIN_RANGE_ROWS = 5  # Fewer neighbours than this often share a class by chance.
_NO_GROUP = object()


def decides_label(values: Values) -> bool:
    """Whether the column's levels, its ranges or its blanks all but tell each row's class."""
    ways = ((_by_level, NEARLY_ALL), (_by_presence, NEARLY_ALL), (_by_range, ALL_BUT_A_FEW))
    return any(_mean_recall(values, group(values)) >= least for group, least in ways)


def _by_presence(values: Values) -> Groups:
    """Blanks are one group, and all values the other."""
    return {value: value is None for column in values.values() for value in column}


def _by_level(values: Values) -> Groups:
    """Each value that recurs is a group. Numbers and times are left to the other ways.

    Beside a few levels, all other values are one more group, such as notes that only refunds have.
    Among many they are not: in a sample, the keys of a common class mostly come once, and those of
    a rare class recur, though neither says anything of a new key.
    """
    counts = Counter(value for column in values.values() for value in column)
    levels = {v for v, n in counts.items() if n > 1 and not isinstance(v, float | datetime)}
    levels.update(value for value, n in counts.most_common(len(values)) if n > 1)
    others = dict.fromkeys(counts, ...) if len(levels) <= FEW_LEVELS else {}
    return others | {level: level for level in levels}


def _by_range(values: Values) -> Groups:
    """Neighbouring numbers that mostly have one class are a group. So are the blanks."""
    rows = _rows_by_group(values, lambda value: value)
    numbers = sorted(value for value in rows if isinstance(value, float))
    likeliest = {number: _likeliest(rows[number], values) for number in numbers}
    in_long_runs = []  # Without the few rows that lie among those of another class.
    for _, run in groupby(numbers, likeliest.get):
        members = list(run)
        if sum(rows[number].total() for number in members) >= MIN_RANGE_ROWS:
            in_long_runs += members
    ranges = [list(run) for _, run in groupby(in_long_runs, likeliest.get)]
    if len(ranges) > 2 * len(values):  # As a clock has, where classes come in spells.
        return {}
    groups = {number: place for place, members in enumerate(ranges) for number in members}
    return {None: "blank", **groups}


def _mean_recall(values: Values, groups: Groups) -> float:
    """The mean share of a class's rows that the other rows of their group would answer rightly."""
    recalls = 0.0
    for group, rows in _rows_by_group(values, lambda value: groups.get(value, _NO_GROUP)).items():
        label = _likeliest(rows, values)
        size = len(values[label])
        rival = max((n / len(values[c]) for c, n in rows.items() if c != label), default=0)
        if group is not _NO_GROUP and (rows[label] - 1) / size > rival:
            recalls += rows[label] / size
    return recalls / len(values)


def _rows_by_group(values: Values, group_of: Callable[[Any], Any]) -> dict[Any, Counter[Hashable]]:
    """Count each group's rows by class."""
    rows: defaultdict[Any, Counter[Hashable]] = defaultdict(Counter)
    for label, column in values.items():
        for value in column:
            rows[group_of(value)][label] += 1
    return rows


def _likeliest(rows: Counter[Hashable], values: Values) -> Hashable:
    """The class that has the greatest share of its rows among these."""
    return max(rows, key=lambda label: rows[label] / len(values[label]))
