"""Reasons to doubt a score: the file's order, a column that tells the label, a misread column."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from statistics import fmean, median
from typing import Any

from connectors.errors import printable
from connectors.evaluation.sample import FileSample
from stream_elm.serving import read_value

Values = Mapping[Hashable, list[Any]]  # One attribute's values, by class.

MAX_COLUMNS = 1_000  # The commonest. A bag of words has far more, and each takes milliseconds.
MIN_ROWS = 30  # Fewer say little of a column.
MIN_CLASS_ROWS = 5
MIN_LEVELS = 20  # With fewer values, the nodes tell them apart as numbers too.
MANY_NUMBERS = 50  # More classes than this that are all numbers are most often ages or counts.
SORTED = 0.9  # Of `FileSample.sortedness`. It allows for a few rows out of place.
NEARLY_ALL = 0.98
SIGNIFICANT = 4.0  # Standard deviations, which chance does not reach in a thousand columns.
EPOCH_SECONDS = (946_684_800, 2_208_988_800)  # From 2000 to 2040.
_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|key|code|zip|sku)$|[a-z]I[dD]$"
    r"|^(?i:account|card|customer|device|ip|item|merchant|product|store|terminal|user)$"
)
_LOCAL_DATE = re.compile(  # 1/3/26, 2026/03/01, 1 Mar 2026, March 1, 2026
    r"\d\d?([/.-])\d\d?\1(\d\d){1,2}\b|\d{4}([/.])\d\d?\3\d\d?\b"
    r"|\d\d?[ -][^\W\d]{3,9}\.?[ -](\d\d){1,2}\b|[^\W\d]{3,9}\.? \d\d?, \d{4}\b"
)


def doubt_labels(sample: FileSample, column: str, shuffled: bool) -> Iterator[str]:
    classes = list(sample.counts)
    if len(classes) == 1:
        yield (
            f"every label is {classes[0]!r}; if the rows with no label are of another class, "
            "name it in --default-label"
        )
    elif sum(isinstance(label, int | float) for label in classes) > MANY_NUMBERS:
        yield (
            f"the label column {column!r} looks like a quantity, and each of its {len(classes)} "
            "values was taken as a class; group them into a few classes first"
        )
    if not shuffled and _is_sorted(sample):
        yield (
            "the file seems to be sorted by its label, which flatters the scores and leaves a "
            "model that has forgotten the first classes; sort it by time, or pass --shuffle"
        )


def _is_sorted(sample: FileSample) -> bool:
    """Also where two sorted files were joined, such as the training rows and the test rows."""
    if sample.runs_by_chance() < max(MIN_ROWS / 3, 2 * sample.runs):
        return False
    two_files = sample.runs == 2 * len(sample.counts) and sample.runs_by_chance() > MIN_ROWS
    return two_files or sample.sortedness() > SORTED


def doubt_columns(sample: FileSample, named: Collection[str], shuffled: bool) -> Iterator[str]:
    """`named` holds the attributes whose kind the user has given."""
    classes = {c: rows for c, rows in sample.by_class.items() if len(rows) >= MIN_CLASS_ROWS}
    kept = (row for rows in (sample.first, *classes.values()) for row in rows)
    seen = Counter(name for row in kept for name in row)
    for name, _ in seen.most_common(MAX_COLUMNS):
        first = [_meaning(row.get(name)) for row in sample.first]
        values = {c: [_meaning(row.get(name)) for row in rows] for c, rows in classes.items()}
        doubt = None if name in named else _misread(name, first, values)
        if doubt is None and len(values) > 1 and (_names_class(values) or _copies_class(values)):
            doubt = "alone gives the label away; unless it is known before the label, --ignore it"
        if shuffled and _is_timeline(first):
            doubt = "shows that the rows were in order of time; --shuffle lets the future leak in"
        if doubt:
            yield f"column {name!r} {doubt}"


def _meaning(value: Any) -> Any:
    """A number, a level or a time, as the model reads it, or None if it is missing."""
    if value is None:
        return None
    meaning = repr(value) if isinstance(value, list) else read_value(None, value)
    return None if isinstance(meaning, float) and not math.isfinite(meaning) else meaning


def _is_timeline(first: list[Any]) -> bool:
    times = [value.replace(tzinfo=None) for value in first if isinstance(value, datetime)]
    return len(set(times)) >= MIN_ROWS and times == sorted(times)


def _misread(name: str, first: list[Any], values: Values) -> str | None:
    present = [value for value in first if value is not None]
    if len(present) < MIN_ROWS:
        return None
    if all(isinstance(value, str) and _LOCAL_DATE.match(value) for value in present):
        return (
            f"was read as text, since {printable(present[0], 40)!r} is not an ISO 8601 time; "
            "write it as 2026-03-01T14:00"
        )
    if not all(isinstance(value, float) and value.is_integer() for value in present):
        return None
    earliest, latest = EPOCH_SECONDS
    if any(earliest <= min(present) / u <= max(present) / u < latest for u in (1, 1e3, 1e6, 1e9)):
        return "looks like times since 1970; if it is, name it in --time-attributes"
    steps = [after - before for before, after in pairwise(present)]
    if min(steps) > 0 or max(steps) < 0 or steps.count(1) > NEARLY_ALL * len(steps):
        return (
            "looks like a row counter, from which the model learns only the file's order; "
            "name it in --id or --ignore"
        )
    if len(set(present)) >= MIN_LEVELS and (_ID_NAME.search(name) or _act_as_ids(present, values)):
        return "looks like ids, but was read as amounts; name it in --nominal-attributes"
    return None


def _act_as_ids(numbers: list[float], values: Values) -> bool:
    counts = Counter(numbers)
    if 2 * max(counts.values()) > len(numbers):  # Amounts that are mostly zero.
        return False
    # Amounts that recur are close together, or round.
    recur = 2 * len(counts) < len(numbers)
    scattered = median(b - a for a, b in pairwise(sorted(counts))) > MIN_LEVELS / 2
    ragged = 2 * max(Counter(number % 5 for number in counts).values()) < len(counts)
    return (recur and scattered and ragged) or _only_equals_agree(values)


def _only_equals_agree(values: Values) -> bool:
    """Whether rows of one value share a label more than rows of neighbouring values do."""
    labels: defaultdict[float, Counter[Hashable]] = defaultdict(Counter)
    for label, numbers in values.items():
        for number in numbers:
            if isinstance(number, float):
                labels[number][label] += 1
    gains = []
    for (_, own), (_, above) in pairwise(sorted(labels.items())):
        if (rows := own.total()) > 1:
            within = sum(n * (n - 1) for n in own.values()) / (rows * (rows - 1))
            across = sum(n * above[label] for label, n in own.items()) / (rows * above.total())
            gains.append(within - across)
    return sum(gains) > SIGNIFICANT * math.hypot(*gains)


def _names_class(values: Values) -> bool:
    """Whether each row's class can be told from the other rows with its value.

    Values that occur once count as one, so that a date that only refunds have is found. So do
    all but the commonest numbers, since a good sensor may well part the classes by a threshold.
    """
    counts = Counter(value for column in values.values() for value in column)
    own = {value for value, n in counts.items() if n > 1 and not isinstance(value, float)}
    own.update(value for value, n in counts.most_common(len(values)) if n > 1)
    levels: defaultdict[Any, Counter[Hashable]] = defaultdict(Counter)
    for label, column in values.items():
        for value in column:
            levels[value if value in own else ...][label] += 1
    recalls = 0.0
    for level in levels.values():
        shares = {label: n / len(values[label]) for label, n in level.items()}
        label = max(shares, key=shares.__getitem__)
        share = shares.pop(label)
        if share - 1 / len(values[label]) > max(shares.values(), default=0):
            recalls += share
    return recalls >= NEARLY_ALL * len(values)


def _copies_class(values: Values) -> bool:
    """Whether a number hardly varies within each class, against how it varies between them."""
    if not all(isinstance(v, float) and abs(v) < 1e100 for vs in values.values() for v in vs):
        return False
    means = {label: fmean(column) for label, column in values.items()}
    within = fmean(fmean((v - means[c]) ** 2 for v in column) for c, column in values.items())
    nearest = min(b - a for a, b in pairwise(sorted(means.values())))
    return bool(within < (1 - NEARLY_ALL) * (nearest / 2) ** 2)
