"""What draws a warning about a file's order and its columns, and what does not."""

import random

import pytest

from connectors.evaluation.doubts import doubt_columns, doubt_key_order, doubt_labels, doubt_repeats
from connectors.evaluation.sample import KEPT_ROWS, FileSample

RANDOM = random.Random(1)
SHOPS = RANDOM.sample(range(10_000, 99_999), 200)
RISKS = [RANDOM.choice([0.02, 0.9]) for _ in range(300)]


def doubts(rows, named=(), shuffled=False):
    """Each row is its attributes and its label, and perhaps its id."""
    sample = FileSample()
    for row in rows:
        sample.add(*row)
    assert sum(map(len, sample.by_class.values())) <= KEPT_ROWS
    return [
        *doubt_labels(sample, "y", shuffled),
        *doubt_repeats(sample),
        *doubt_columns(sample, named, shuffled),
        *doubt_key_order(sample, named),
    ]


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
        lambda n, y, rng: rng.randint(50, 99) if y else rng.randint(0, 49),
        lambda n, y, rng: rng.random() + y,
        lambda n, y, rng: rng.choice([-2, 1]) + rng.random() if y else rng.uniform(-1, 1),
        lambda n, y, rng: None if y else f"agent-{rng.randrange(900)}",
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
        ("x", lambda n, y, rng: 1_767_225_600.25 + 977 * n, "--time-attributes"),
        ("x", lambda n, y, rng: 1_767_225_600 + 977 * n if n % 99 else 0, "--time-attributes"),
        ("x", lambda n, y, rng: 20_260_301 + n // 100, "--time-attributes"),
        ("x", lambda n, y, rng: 46_101 + n / 37, "--time-format spreadsheet"),
        ("x", lambda n, y, rng: 9.1e18 + rng.randrange(40), "--nominal-attributes"),
        ("x", lambda n, y, rng: 1e7 * rng.choice(SHOPS[:30]) + 3e12, "--nominal-attributes"),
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
        lambda n, y, rng: rng.gauss(4.5 * y, 1),
        lambda n, y, rng: rng.randint(37_000, 50_000),
        lambda n, y, rng: 100 * rng.randint(1, 60) - 1,
        lambda n, y, rng: rng.choice(SHOPS) if rng.random() < 0.1 else 0,
        lambda n, y, rng: f"order-{n}",
        lambda n, y, rng: f"card-{n % 1_500}",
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


def test_a_count_of_days_is_a_quantity_and_its_cause_is_no_id():
    rng = random.Random(1)
    days = [max(0, round(rng.gauss(28, 12))) for _ in range(900)]
    warnings = doubts(({"days_to_pay": n}, max(0, n - 30)) for n in days)
    assert "looks like a quantity" in warnings[0]
    assert not any("ids" in warning for warning in warnings)


def test_numbered_classes_are_no_quantity():
    rng = random.Random(1)
    centres = [rng.random() for _ in range(30)]
    labels = rng.choices(range(30), k=3_000)
    assert doubts(({"x": rng.gauss(centres[y], 0.1)}, y) for y in labels) == []


def test_keys_that_recur_only_in_a_rare_class_are_no_leak():
    rng = random.Random(1)
    rows = []
    for n in range(30_000):
        rows.append(({"device": f"d{rng.randrange(10**6)}"}, "ok"))
        if n % 300 == 0:
            rows += [({"device": f"thief{n}"}, "fraud")] * 4
    assert doubts(rows) == []


def test_a_reading_that_climbs_through_spells_of_each_class_is_no_leak():
    assert doubts(({"x": n + 0.5}, n // 100 % 2) for n in range(3_000)) == []


def payments(count):
    rng = random.Random(1)
    return [
        ({"user": f"u{rng.randrange(5_000)}", "amount": rng.randrange(300)}, rng.random() < 0.1)
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    "repeated",
    [
        lambda rows: [row for row in rows for _ in range(2)],
        lambda rows: rows + rows,
        lambda rows: random.Random(1).sample(rows + [row for row in rows if row[1]] * 3, 1_500),
    ],
    ids=["joined twice", "appended twice", "oversampled"],
)
def test_repeated_rows_draw_one_warning(repeated):
    rows = payments(1_200)
    assert doubts(rows) == []
    (warning,) = doubts(repeated(rows))
    assert "rows repeat an earlier one" in warning


def test_plain_rows_repeat_only_if_their_ids_do():
    rows = column(lambda n, y, rng: rng.choice("abc"))
    assert doubts((*row, n) for n, row in enumerate(rows)) == []
    (warning,) = doubts((*row, n) for n, row in enumerate(rows) for _ in range(2))
    assert warning.startswith("3,000 of 6,000 rows repeat")


def test_a_file_with_no_time_that_is_sorted_by_key_is_doubted():
    (warning,) = doubts(column(lambda n, y, rng: f"card-{n // 9}", "card"))
    assert "sorted by 'card'" in warning
