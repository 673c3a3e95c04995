"""A real signal is no fault: the guard must leave each of these streams alone."""

import numpy as np
import pytest

from tests.support.faults import absent, actions, changed, plain, readings, reads, scaled, watched

START = 2000
ROWS = readings(4000)


def assert_untouched(rows, entities=False):
    model, mended = watched(rows, entities)
    assert actions(model) == []
    assert [len(x) for x in mended] == [len(x) for x, _ in rows]


def only(name, values):
    return [({name: float(each)}, False) for each in values]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("entities", [False, True])
def test_a_healthy_fleet(seed, entities):
    assert_untouched(readings(6000, seed), entities)


@pytest.mark.parametrize("share", [0.1, 0.25])
@pytest.mark.parametrize("is_one_amount", [False, True])
def test_a_wave_of_huge_amounts(share, is_one_amount):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(3, 1, 5000)
    is_fraud = (rng.random(5000) < share) & (np.arange(5000) > START)
    amounts[is_fraud] = 99_999 if is_one_amount else 1000 * amounts[is_fraud]
    assert_untouched(only("amount", amounts))


def test_one_card_s_burst_of_huge_and_equal_amounts():
    rows = changed(ROWS, lambda x: x | {"machine": "m1", "heat": 99_999.0}, START, START + 20)
    assert_untouched(rows)


@pytest.mark.parametrize("entities", [False, True])
@pytest.mark.parametrize("machines", [{"m1"}, None], ids=["one", "all"])
def test_machines_that_overheat_over_hours(machines, entities):
    rows = [
        (x | {"heat": x["heat"] + max(0, n - START) / 15}, y)
        if machines is None or x["machine"] in machines
        else (x, y)
        for n, (x, y) in enumerate(ROWS)
    ]
    assert_untouched(rows, entities)


def test_a_gauge_that_overheats_until_it_reads_its_highest():
    noise = np.random.default_rng(0).normal(0, 1, 3000)
    heat = np.minimum(60 + noise + np.maximum(np.arange(3000) - START, 0) / 4, 150)
    assert_untouched(only("heat", heat))


def test_a_signed_number_that_shifts_by_a_few_spreads():
    values = np.random.default_rng(0).normal(size=3000) + 4 * (np.arange(3000) > START)
    assert_untouched(only("deviation", values))


def test_several_sensors_that_jump_together():
    rows = ROWS
    for name in ("heat", "shake", "hum"):
        rows = changed(rows, scaled(name, 5), START)
    assert_untouched(plain(rows))


def test_one_machine_whose_sensors_all_jump():
    rows = ROWS
    for name in ("heat", "shake", "hum"):
        rows = changed(rows, scaled(name, 5), START, machines={"m1"})
    assert_untouched(rows, entities=True)


def test_a_light_that_reads_zero_all_night_and_all_weekend():
    minutes = np.arange(10 * 1440)
    is_day = (minutes % 1440 < 700) & ~np.isin(minutes // 1440, (5, 6))
    assert_untouched(only("light", np.random.default_rng(0).normal(450, 30, len(minutes)) * is_day))


@pytest.mark.parametrize("entities", [False, True])
def test_a_fleet_s_first_night_after_a_busy_day(entities):
    rows = readings(7000)
    rows = [
        (x | {"time": np.datetime64(n, "s")}, y) for n, (x, y) in enumerate(rows, 1_800_000_000)
    ]
    model, _ = watched(changed(rows, reads("hum", 0), 5000, 6500), entities)
    assert actions(model) == []


def test_a_nightly_stop_becomes_a_habit():
    values = np.random.default_rng(0).normal(20, 2, 8000)
    values[np.arange(8000) % 1000 >= 800] = 19

    model, _ = watched(only("pressure", values[200:]))

    assert actions(model) == [("quarantine", "pressure"), ("release", "pressure")] * 2


def test_a_flag_that_stays_up():
    flags = np.random.default_rng(0).random(3000) < 0.5
    flags[START:] = True
    assert_untouched(only("is_open", flags))


def test_a_second_sensor_like_the_first_in_the_same_rows():
    assert_untouched(changed(ROWS, lambda x: x | {"second": x["heat"] + 0.1}, START))


@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_second_sensor_like_the_first_in_messages_of_its_own(in_blocks):
    rows = []
    for start in range(0, len(ROWS), 40 if in_blocks else 1):
        turn = ROWS[start : start + (40 if in_blocks else 1)]
        for name in ("heat", "second") if start >= START else ("heat",):
            rows += [({"machine": x["machine"], name: x["heat"]}, y) for x, y in turn]
    assert_untouched(rows)


def test_a_stranger_with_the_same_values_that_takes_a_sensor_s_place():
    heats = np.random.default_rng(0).permutation([x["heat"] for x, _ in ROWS]).tolist()
    rows = changed(ROWS, lambda x: absent("heat")(x) | {"other": heats.pop()}, START)
    assert_untouched(rows)
