"""What draws a warning about a file's order and its columns, and what does not."""

import random

import pytest

from connectors.evaluation.doubts import doubt_columns, doubt_labels
from connectors.evaluation.sample import KEPT_ROWS, FileSample

RANDOM = random.Random(1)
SHOPS = RANDOM.sample(range(10_000, 99_999), 200)
RISKS = [RANDOM.choice([0.02, 0.9]) for _ in range(300)]


def doubts(rows, named=(), shuffled=False):
    sample = FileSample()
    for row, label in rows:
        sample.add(row, label)
    assert sum(map(len, sample.by_class.values())) <= KEPT_ROWS
    return [*doubt_labels(sample, "y", shuffled), *doubt_columns(sample, named, shuffled)]


def column(value, name="x", share=0.3, count=3_000):
    rng = random.Random(2)
    labels = [rng.random() < share for _ in range(count)]
    return [({name: value(n, y, rng)}, y) for n, y in enumerate(labels)]


@pytest.mark.parametrize("share", [0.3, 0.005])
@pytest.mark.parametrize(
    "value",
    [
        lambda n, y, rng: "refunded" if y else "kept",
        lambda n, y, rng: rng.choice(["lost", "stolen"] if y else ["new", "sent", "paid"]),
        lambda n, y, rng: f"2026-03-01T00:{n % 60:02}:{n // 60:02}" if y else None,
        lambda n, y, rng: rng.randint(1, 20) / 4 if y else 0,
        lambda n, y, rng: y + rng.gauss(0, 0.02),
        lambda n, y, rng: y != (n % 500 == 7),
    ],
)
def test_a_column_that_tells_the_label_is_named(value, share):
    (warning,) = doubts(column(value, "status", share))
    assert warning.startswith("column 'status' alone gives the label away")


@pytest.mark.parametrize(
    ("name", "value", "flag"),
    [
        ("x", lambda n, y, rng: n + 1, "--ignore"),
        ("x", lambda n, y, rng: 5 * n + n % 3, "--ignore"),
        ("x", lambda n, y, rng: n % 400, "--ignore"),
        ("x", lambda n, y, rng: 1_767_225_600_000 + 977 * n, "--time-attributes"),
        ("x", lambda n, y, rng: f"{n % 28 + 1}/03/2026 14:00", "ISO 8601"),
        ("x", lambda n, y, rng: f"{n % 28 + 1} Mar 2026", "ISO 8601"),
        ("x", lambda n, y, rng: f"March {n % 28 + 1}, 2026", "ISO 8601"),
        ("x", lambda n, y, rng: f"2026/03/{n % 28 + 1}", "ISO 8601"),
        ("x", lambda n, y, rng: rng.choice(SHOPS), "--nominal-attributes"),
        ("shopId", lambda n, y, rng: rng.randrange(300), "--nominal-attributes"),
    ],
)
def test_a_misread_column_is_named_with_its_remedy(name, value, flag):
    (warning,) = doubts(column(value, name))
    assert warning.startswith(f"column {name!r}")
    assert flag in warning
    assert doubts(column(value, name), named=[name]) == []


def test_dense_ids_are_told_by_their_labels():
    rng = random.Random(3)
    shops = [rng.randrange(300) for _ in range(3_000)]
    (warning,) = doubts(({"x": shop}, rng.random() < RISKS[shop]) for shop in shops)
    assert "--nominal-attributes" in warning


@pytest.mark.parametrize(
    "value",
    [
        lambda n, y, rng: rng.randint(50, 99) if y else rng.randint(0, 49),
        lambda n, y, rng: rng.random() + y,
        lambda n, y, rng: 100 * rng.randint(1, 60) - 1,
        lambda n, y, rng: rng.choice(SHOPS) if rng.random() < 0.1 else 0,
        lambda n, y, rng: f"order-{n}",
        lambda n, y, rng: f"card-{n // 2}",
        lambda n, y, rng: [rng.random(), 1e308],
        lambda n, y, rng: rng.choice([1e308, -1e308]),
        lambda n, y, rng: None,
    ],
)
def test_an_honest_column_draws_none(value):
    assert doubts(column(value, "paid")) == []


@pytest.mark.parametrize(
    ("labels", "is_sorted"),
    [
        ("a" * 400 + "b" * 400 + "c" * 400, True),
        ("a" * 3_000 + "b" * 20, True),
        ("a" * 300 + "b" + "a" * 300 + "b" * 300 + "aa" + "b" * 300, True),
        (("a" * 400 + "b" * 400) * 2, True),
        (("a" * 100 + "b" * 100) * 6, False),
        ("a" * 1_000 + "b", False),
        ("aabb", False),
    ],
    ids=range(7),
)
def test_a_file_sorted_by_label_needs_a_shuffle(labels, is_sorted):
    rows = [({}, label) for label in labels]
    assert ["--shuffle" in warning for warning in doubts(rows)] == [True] * is_sorted
    assert doubts(rows, shuffled=True) == []


def test_a_shuffle_of_rows_in_order_of_time_is_doubted():
    rows = column(lambda n, y, rng: f"2026-03-01T00:{n // 60:02}:{n % 60:02}")
    assert doubts(rows) == []
    (warning,) = doubts(rows, shuffled=True)
    assert "future" in warning


def test_a_quantity_is_told_even_if_its_first_rows_have_few_values():
    rng = random.Random(1)
    (warning,) = doubts(({}, rng.randrange(10 if n < 1_000 else 100)) for n in range(3_000))
    assert "looks like a quantity" in warning
    assert doubts(({}, n % 40) for n in range(3_000)) == []
