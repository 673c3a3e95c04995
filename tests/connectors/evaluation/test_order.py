"""Which orders of a file's times are doubted, and which are not."""

import random
from datetime import datetime, timedelta

import pytest

from connectors.evaluation.order import OrderWatch

MINUTES = list(range(0, 3_000, 10))
SHUFFLED = random.Random(1).sample(MINUTES, len(MINUTES))
BY_KEY = MINUTES[::3] + MINUTES[1::3] + MINUTES[2::3]
JITTERED = [number / 60 + random.Random(number).random() / 2 for number in range(300)]
ONE_WRONG_DATE = [*MINUTES[:50], 40_000_000, *MINUTES[50:]]


def as_time(minutes):
    return (datetime(2026, 3, 1) + timedelta(minutes=minutes)).isoformat()


def doubts(columns, clock=None, times=(), write=as_time):
    lines = zip(*columns.values(), strict=True)
    rows = [dict(zip(columns, map(write, line), strict=True)) for line in lines]
    watch = OrderWatch(rows, clock, times)
    for number, row in enumerate(rows, 1):
        watch.add(number, row)
    return [*watch.doubt_clock(), *watch.doubt_order()]


@pytest.mark.parametrize(
    ("columns", "clock"),
    [
        ({"paid": BY_KEY}, None),
        ({"paid": MINUTES[::-1]}, None),
        ({"timestamp": SHUFFLED}, None),
        ({"paid": SHUFFLED, "sent": MINUTES}, "paid"),
    ],
    ids=["sorted by key", "newest first", "called a clock", "named"],
)
def test_a_clock_out_of_order_is_doubted(columns, clock):
    (doubt,) = doubts(columns, clock)
    assert doubt.startswith(f"the file is not in order of {next(iter(columns))!r}")


@pytest.mark.parametrize(
    "columns",
    [
        {"time": MINUTES},
        {"time": JITTERED},
        {"time": ONE_WRONG_DATE},
        {"born": SHUFFLED},
        {"date": SHUFFLED, "sent": MINUTES},
    ],
    ids=["sorted", "seconds late", "one wrong date", "no clock", "another clock"],
)
def test_a_clean_file_is_not(columns):
    assert doubts(columns) == []


def test_the_doubt_counts_the_late_rows_and_finds_the_first():
    (doubt,) = doubts({"time": MINUTES[200:] + MINUTES[:200]})
    assert "200 of 300 rows come after later ones, first row 101." in doubt


def test_numbers_are_times_only_if_named_and_are_read_in_their_unit():
    def milliseconds(minutes):
        return 1.7e12 + minutes * 60_000

    assert doubts({"time": SHUFFLED}, write=milliseconds) == []
    assert doubts({"time": JITTERED}, times={"time"}, write=milliseconds) == []
    assert len(doubts({"time": SHUFFLED}, times={"time"}, write=milliseconds)) == 1
