"""Reasons to doubt a score, from a few general checks on a sample of the file.

| Check | Where |
|---|---|
| Order: by label, by key, or against the clock | Here, and `order.py` |
| Repeats | `repeats.py` |
| What one column alone can predict | `leaks.py` |
| Numbers that are not what they were read as | `misreading.py`, `quantities.py` |
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

from connectors.evaluation.leaks import decides_label
from connectors.evaluation.misreading import MIN_LEVELS, MIN_ROWS, misreading
from connectors.evaluation.quantities import is_quantity
from connectors.evaluation.repeats import differ_by_nature, row_hash
from connectors.evaluation.sample import FileSample
from connectors.pipeline.records import Row
from stream_elm.serving import looks_like_date, read_value

MAX_COLUMNS = 1_000  # The commonest. A bag of words has far more, and each takes milliseconds.
MIN_CLASS_ROWS = 5
SORTED = 0.9  # Of `FileSample.sortedness`. It allows for a few rows out of place.


def doubt_labels(sample: FileSample, column: str, shuffled: bool) -> Iterator[str]:
    classes = list(sample.counts)
    if len(classes) == 1:
        yield (
            f"every label is {classes[0]!r}; if the rows with no label are of another class, "
            "name it in --default-label"
        )
    elif is_quantity(sample):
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


def doubt_repeats(sample: FileSample) -> Iterator[str]:
    """Warn of rows that repeat under one id, or that are too detailed to be equal by chance."""
    if differ_by_nature(sample.first, sample.counts.total()):
        yield from sample.equal_rows.doubts()
    else:
        yield from sample.equal_events.doubts()


def doubt_columns(sample: FileSample, named: Collection[str], shuffled: bool) -> Iterator[str]:
    """`named` holds the attributes whose kind the user has given."""
    first_rows = sample.first
    classes = sample.by_class
    if any(doubt_repeats(sample)):  # Or else each value would seem to recur, and to tell its label.
        first_rows = _without_repeats(first_rows)
        classes = {label: _without_repeats(rows) for label, rows in classes.items()}
    classes = {label: rows for label, rows in classes.items() if len(rows) >= MIN_CLASS_ROWS}
    # Amounts act on a quantity as ids do on classes: only equal ones have equal labels.
    tells_ids = not is_quantity(sample)
    seen = Counter(name for rows in (first_rows, *classes.values()) for row in rows for name in row)
    for name, _ in seen.most_common(MAX_COLUMNS):
        first = _column(first_rows, name)
        values = {label: _column(rows, name) for label, rows in classes.items()}
        doubt = None if name in named else misreading(name, first, values if tells_ids else {})
        if doubt is None and len(values) > 1 and decides_label(values):
            doubt = "alone gives the label away; unless it is known before the label, --ignore it"
        if shuffled and _is_timeline(first):
            doubt = "shows that the rows were in order of time; --shuffle lets the future leak in"
        if doubt:
            yield f"column {name!r} {doubt}"


def doubt_key_order(sample: FileSample, nominal: Collection[str]) -> Iterator[str]:
    """Warn if the first rows are sorted by a key. It is for a file with no time to check."""
    for name in list(sample.first[0])[:MAX_COLUMNS]:
        cells = [row.get(name) for row in sample.first if _meaning(row.get(name)) is not None]
        is_key = name in nominal or all(isinstance(_meaning(cell), str) for cell in cells)
        if not is_key or any(map(looks_like_date, cells)):  # Unread dates are in order of time.
            continue
        keys = [key for key, _ in groupby(map(str, cells))]
        if MIN_LEVELS <= len(keys) == len(set(keys)) <= len(cells) / 2:
            yield (
                f"the file seems to be sorted by {name!r}, so each row follows its own key's last, "
                "as it will not in a live stream; sort the file by time"
            )
            return


def _without_repeats(rows: list[Row]) -> list[Row]:
    return list({row_hash(row): row for row in rows}.values())


def _column(rows: list[Row], name: str) -> list[Any]:
    return [_meaning(row.get(name)) for row in rows]


def _meaning(value: Any) -> Any:
    """A number, a level or a time, as the model reads it, or None if it is missing."""
    if value is None:
        return None
    meaning = repr(value) if isinstance(value, list) else read_value(None, value)
    return None if isinstance(meaning, float) and not math.isfinite(meaning) else meaning


def _is_timeline(first: list[Any]) -> bool:
    times = [value.replace(tzinfo=None) for value in first if isinstance(value, datetime)]
    return len(set(times)) >= MIN_ROWS and times == sorted(times)
