"""Finds columns of numbers that are no amounts: times, row counters and ids."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import pairwise
from statistics import median
from typing import Any

from connectors.evaluation.leaks import NEARLY_ALL, Values
from connectors.files.dates import is_spreadsheet_day
from stream_elm.serving import SPREADSHEET, is_date_in_digits

MIN_ROWS = 30  # Fewer say little of a column.
MIN_LEVELS = 20  # With fewer values, the nodes tell them apart as numbers too.
SIGNIFICANT = 4.0  # Standard deviations, which chance does not reach in a thousand columns.
EPOCH_SECONDS = (946_684_800, 2_208_988_800)  # From 2000 to 2040.
LONG_NUMBER = 1e11  # A spreadsheet writes one as 1.23457E+11. Amounts this large do not recur.
EXACT_NUMBER = 2**53  # A float loses the last digits of a greater one.
LONGEST_ID = 2**128
_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|key|code|zip|sku)$|[a-z]I[dD]$"
    r"|^(?i:account|card|customer|device|ip|item|merchant|product|store|terminal|user)$"
)
_TIME_NAME = re.compile(r"(?i:date|time|^when$|^day$|_at$|_on$)")


def misreading(name: str, first: list[Any], values: Values) -> str | None:
    """Say what a column of numbers seems to be, with the remedy. None if it seems to be amounts.

    `first` holds its first values in order, and `values` a sample by class.
    """
    present = [value for value in first if value is not None]
    numbers = [value for value in present if isinstance(value, float)]
    if len(numbers) < max(MIN_ROWS, NEARLY_ALL * len(present)):
        return None
    if doubt := _as_times(name, numbers):
        return doubt
    if not all(number.is_integer() for number in numbers):
        return None
    steps = [after - before for before, after in pairwise(numbers)]
    if min(steps) > 0 or max(steps) < 0 or steps.count(1) > NEARLY_ALL * len(steps):
        return (
            "looks like a row counter, from which the model learns only the file's order; "
            "name it in --id or --ignore"
        )
    has_many = len(set(numbers)) >= MIN_LEVELS
    if _are_too_long(numbers) or (
        has_many and (_ID_NAME.search(name) or _act_as_ids(numbers, values))
    ):
        return "looks like ids, but was read as amounts; name it in --nominal-attributes"
    return None


def _as_times(name: str, numbers: list[float]) -> str | None:
    """Say how the numbers seem to count time, if nearly all of them do so in one way."""
    enough = NEARLY_ALL * len(numbers)  # The others may be placeholders, such as 0.
    earliest, latest = EPOCH_SECONDS
    if sum(map(is_date_in_digits, numbers)) >= enough:
        return "looks like dates such as 20260301; if it is, name it in --time-attributes"
    for unit in (1, 1e3, 1e6, 1e9):
        if sum(earliest <= number / unit < latest for number in numbers) >= enough:
            return "looks like times since 1970; if it is, name it in --time-attributes"
    # Salaries are of this size too, so it takes another sign.
    is_in_order = len(set(numbers)) > 1 and sorted(numbers) in (numbers, numbers[::-1])
    is_counter = all(b - a == 1 for a, b in pairwise(numbers))
    has_sign = _TIME_NAME.search(name) or (is_in_order and not is_counter)
    if has_sign and sum(map(is_spreadsheet_day, numbers)) >= enough:
        return (
            "looks like times as a spreadsheet counts them; if it is, name it in "
            f"--time-attributes, and give --time-format {SPREADSHEET}"
        )
    return None


def _are_too_long(numbers: list[float]) -> bool:
    """Whether whole numbers have more digits than amounts do."""
    size = median(map(abs, numbers))
    recur = 1 < len(set(numbers)) < len(numbers) / 2
    return (LONG_NUMBER if recur else EXACT_NUMBER) < size < LONGEST_ID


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
