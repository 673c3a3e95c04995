"""What history says of a row, against the same worked out in plain Python from all earlier rows."""

import datetime
import math

import numpy as np
import pandas as pd
import pytest

from stream_elm.features.history import stage
from stream_elm.serving import FORM, HISTORY, model_of
from tests.support.keyed import at, machines, new_model, observed, payments

HOUR = 3600
DAY = 24 * HOUR


def near(expected):
    """Entries are rounded to half precision after they are squashed."""
    return pytest.approx(expected, rel=0.01, abs=0.002)


def seconds(later, earlier):
    return (later["time"] - earlier["time"]).total_seconds()


def plain_pace(x, past):
    own = [seconds(x, each) for each in past if each["card"] == x["card"]]
    said = {"card: seconds since its last event": min([*own, 30 * DAY])}
    for name, half_life in (("5 minutes", 300), ("2 hours", 2 * HOUR), ("2 days", 2 * DAY)):
        said[f"card: events in {name}"] = sum(0.5 ** (age / half_life) for age in own)
    return said


def plain_pair(x, past, key, other):
    own = [each for each in past if each[key] == x[key]]
    together = [each for each in own if each[other] == x[other]]
    firsts = {each[other]: each for each in reversed(own)}.values()
    return {
        f"{key}: share of its events with this {other}": (len(together) + 0.5) / (len(own) + 1),
        f"{key}: seconds since it first had this {other}": (
            min(seconds(x, together[0]) + 1, 8 * DAY) if together else 0
        ),
        f"{key}: new values of {other} in 6 hours": sum(
            0.5 ** (seconds(x, each) / (6 * HOUR)) for each in firsts
        ),
    }


def running_mean(values, rate):
    mean = 0.0
    for n, value in enumerate(values, 1):
        mean += max(rate, 1 / n) * (value - mean)
    return mean


def plain_trend(x, past):
    last, squares = {}, []
    for each in past:
        if each["machine"] in last and "heat" in each:
            squares.append((each["heat"] - last[each["machine"]]) ** 2 / 2)
        if "heat" in each:
            last[each["machine"]] = each["heat"]
    own = [each["heat"] for each in past if each["machine"] == x["machine"] and "heat" in each]
    with_this = [*own, x["heat"]] if "heat" in x else own
    differences = len(own) - 1
    usual = running_mean(np.diff(own) ** 2 / 2, 0.004)
    variance = (differences * usual + 4 * np.mean(squares)) / (differences + 4)
    fast, middle = running_mean(with_this, 0.2), running_mean(with_this, 0.04)
    slow, spread = running_mean(own, 0.004), math.sqrt(variance)
    recent_variance = running_mean(np.diff(with_this) ** 2 / 2, 0.2)
    said = {
        "machine: recent heat above its usual, in spreads": (fast - slow) / spread,
        "machine: rise of heat, in spreads": (fast - middle) / spread,
        "machine: recent variance of heat over its usual": 0.1 + 0.9 * recent_variance / variance,
        "machine: recent mean of heat": fast,
    }
    if "heat" in x:
        said["machine: heat above its usual, in spreads"] = (x["heat"] - slow) / spread
    return said


def test_pace_and_pairs():
    rows = [x for x, _ in payments(700, cards=60)]
    model = observed(rows[:20])
    for n, x in enumerate(rows[20:], 20):
        expected = plain_pace(x, rows[:n])
        expected |= plain_pair(x, rows[:n], "card", "shop")
        expected |= plain_pair(x, rows[:n], "shop", "card")
        found = model.describe_one(x)
        assert {name: found[name] for name in expected} == near(expected)
        model.observe_one(x)


def test_trends_also_of_a_number_that_the_row_lacks():
    rows = [x for x, _ in machines(900)]
    for x in rows[100::7]:
        del x["heat"]
    model = observed(rows[:300])
    for n, x in enumerate(rows[300:], 300):
        found = {name: value for name, value in model.describe_one(x).items() if "heat" in name}
        assert found == near(plain_trend(x, rows[:n]))
        model.observe_one(x)


def test_a_span_is_signed_and_takes_zones_into_account():
    noon = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC)
    model = observed([{"booked": noon, "visit": noon}] * 2)
    ((name, value),) = model.describe_one(
        {"booked": noon, "visit": "2026-01-04T14:00+02:00"}
    ).items()
    assert {name: value} in (
        near({"days from booked to visit": 3}),
        near({"days from visit to booked": -3}),
    )


def test_with_no_clock_time_is_counted_in_rows():
    rows = [{"card": f"c{n % 7}"} for n in range(600)]
    said = observed(rows).describe_one({"card": "c0", "is": "new"})
    ages = range(5, 601, 7)
    assert said["card: rows since its last event"] == near(5)
    assert said["card: events in 720 rows"] == near(sum(0.5 ** (age / 720) for age in ages))


def test_the_clock_is_the_time_that_moves_forward_unless_one_is_named():
    rng = np.random.default_rng(0)
    rows = [x | {"born": at(-rng.integers(300) * DAY)} for x, _ in payments(600)]
    assert model_of(observed(rows)).describe().history.clock == "time"
    assert model_of(observed(rows, clock="born")).describe().history.clock == "born"
    shuffled = [rows[n] for n in rng.permutation(600)]
    assert model_of(observed(shuffled)).describe().history.clock is None


def test_a_named_clock_may_be_a_number_and_a_batch_may_be_dated_apart():
    rows = [x for x, _ in payments(400)]
    expected = observed(rows[:-1]).describe_one(rows[-1])
    stamps = [x["time"].replace(tzinfo=datetime.UTC).timestamp() for x in rows]
    as_numbers = [x | {"time": 1000 * stamp} for x, stamp in zip(rows, stamps, strict=True)]
    assert observed(as_numbers[:-1], clock="time").describe_one(as_numbers[-1]) == expected

    model = model_of(new_model(clock="time"))
    undated = model.reader.rows([{k: v for k, v in x.items() if k != "time"} for x in rows])
    answered = model.observe(undated.dated("time", np.array(stamps)))
    assert model.history_values(answered)[-1] == expected


def test_a_group_that_is_planned_late_starts_with_the_sampled_past():
    rows = [x for x, _ in payments(2100, cards=60)]
    for n, x in enumerate(rows[600:]):
        x["phone"] = f"p{n % 40}"
    said = observed(rows[:-1]).describe_one(rows[-1])
    as_cards = [x | {"card": x["phone"]} for x in rows[600:]]
    expected = plain_pace(as_cards[-1], as_cards[:-1])["card: events in 2 days"]
    assert said["phone: events in 2 days"] == near(expected)


def test_an_id_that_never_repeats_and_a_constant_get_no_group():
    rows = [x | {"id": f"e{n}", "version": 3.0} for n, (x, _) in enumerate(payments(600))]
    kept = model_of(observed(rows)).describe().history.kept
    assert "pace of card" in kept
    assert not [title for title in kept if "id" in title.split() or "version" in title]


def test_a_row_gets_no_more_than_the_budget_and_each_entry_fits_half_precision():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"key{n}": rng.integers(30 + n, size=600).astype(str) for n in range(12)})
    frame = "k" + frame
    frame[[f"number{n}" for n in range(40)]] = rng.lognormal(0, 30, (600, 40))
    model = model_of(new_model())
    _, features, values = model.observe(model.reader.frame(frame)).entries.part(599, 600).trimmed()
    derived = values[features & FORM == HISTORY]
    assert stage.BUDGET - 5 < len(derived) <= stage.BUDGET
    assert np.array_equal(derived.astype(np.float16), derived)


def test_off_it_keeps_nothing_and_plain_numbers_cost_no_table():
    rows = [x for x, _ in payments(50)]
    assert observed(rows, history=False).describe_one(rows[0]) == {}
    assert model_of(observed(rows, history=False)).features.chain is None
    numbers = model_of(observed([{"a": float(n)} for n in range(50)]))
    assert (numbers.features.chain, numbers.features.observed) == (None, None)
