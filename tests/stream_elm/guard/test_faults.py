"""Each kind of fault is noticed with no label, and mended as the docs say."""

import numpy as np
import pytest

from stream_elm.guard import renaming
from tests.support.faults import (
    absent,
    actions,
    changed,
    frozen_by_machine,
    plain,
    readings,
    reads,
    renamed,
    scaled,
    watched,
)

pytestmark = pytest.mark.lengthy

START = 2000
STOP = 2600
ROWS = readings(3400)
MACHINES = [f"m{n}" for n in range(40)]


def lacking(mended, name):
    return [n for n, x in enumerate(mended) if name not in x]


def values(rows, name):
    return np.array([x[name] for x in rows])


def true_values(name, start):
    return values([x for x, _ in ROWS[start:]], name)


@pytest.mark.parametrize("prepare", [list, plain])
@pytest.mark.parametrize(("value", "leak"), [(-999, 5), (1e9, 5), (3.6, 24)])
def test_one_value_is_read_as_missing_until_the_sensor_recovers(prepare, value, leak):
    model, mended = watched(prepare(changed(ROWS, reads("shake", value), START, STOP)))

    assert actions(model) == [("quarantine", "shake"), ("release", "shake")]
    assert lacking(mended, "shake") == list(range(START + leak, STOP))


def test_the_evidence_names_the_flag_that_would_make_it_permanent():
    model, _ = watched(changed(ROWS, reads("shake", -999.9), START, STOP))

    assert "`shake` has read -999.9 for 5 rows" in model.changes()[0].detail
    assert "--missing -999.9" in model.changes()[0].detail


def test_a_sensor_that_dies_at_zero_is_quarantined():
    model, mended = watched(changed(readings(5000), reads("heat", 0), 4500))

    assert actions(model) == [("quarantine", "heat")]
    assert lacking(mended, "heat") == list(range(4505, 5000))


def test_a_number_that_turns_into_a_word_is_read_as_missing():
    model, mended = watched(changed(ROWS, reads("shake", "ERROR"), START))

    assert actions(model) == [("quarantine", "shake")]
    assert "shake" not in mended[-1]


def test_a_category_that_sticks_is_quarantined():
    rng = np.random.default_rng(0)
    rows = [(x | {"mode": str(rng.choice(["idle", "lift", "turn"]))}, y) for x, y in ROWS]

    model, mended = watched(changed(rows, reads("mode", "lift"), START, STOP))

    assert actions(model) == [("quarantine", "mode"), ("release", "mode")]
    assert "mode" not in mended[STOP - 1]
    assert "mode" in mended[-1]


@pytest.mark.parametrize("entities", [False, True])
def test_every_machine_repeating_its_own_last_value_is_one_fault(entities):
    model, mended = watched(changed(ROWS, frozen_by_machine("heat"), START, STOP), entities)

    assert actions(model) == [("quarantine", "heat"), ("release", "heat")]
    gap = lacking(mended, "heat")
    assert START < gap[0] < START + 100
    assert STOP <= gap[-1] < STOP + 30


@pytest.mark.parametrize("prepare", [list, plain])
@pytest.mark.parametrize(
    ("slope", "intercept"), [(25.4, 0), (0.001, 0), (1.8, 32), (1, 273.15), (2.54, 0)]
)
def test_a_new_unit_is_mapped_back(prepare, slope, intercept):
    model, mended = watched(prepare(changed(ROWS, scaled("heat", slope, intercept), START)))

    assert actions(model) == [("quarantine", "heat"), ("rescale", "heat")]
    assert START < lacking(mended, "heat")[0] < START + 25
    errors = values(mended[START + 300 :], "heat") - true_values("heat", START + 300)
    assert np.abs(errors).mean() < 0.1 * true_values("heat", 0).std()


@pytest.mark.parametrize("slope", [100, 0.01])
def test_skewed_amounts_in_cents_are_mapped_back(slope):
    amounts = np.random.default_rng(0).lognormal(3, 1, 3000)
    rows = [({"amount": each}, False) for each in amounts.tolist()]

    model, mended = watched(changed(rows, scaled("amount", slope), START))

    assert actions(model) == [("quarantine", "amount"), ("rescale", "amount")]
    assert mended[-1]["amount"] == pytest.approx(amounts[-1], rel=0.15)


def test_a_slow_sensor_is_mapped_back_from_where_it_was():
    walk = 50 + np.cumsum(np.random.default_rng(1).normal(0, 0.1, 3000))
    rows = [({"level": each}, False) for each in walk.tolist()]

    model, mended = watched(changed(rows, scaled("level", 1000), START))

    assert actions(model) == [("quarantine", "level"), ("rescale", "level")]
    assert mended[-1]["level"] == pytest.approx(walk[-1], rel=0.01)


def test_the_map_goes_when_the_old_unit_returns():
    model, mended = watched(changed(ROWS, scaled("heat", 25.4), 1500, STOP))

    kinds = [kind for kind, _ in actions(model)]
    assert kinds == ["quarantine", "rescale", "quarantine", "release"]
    assert mended[-1]["heat"] == ROWS[-1][0]["heat"]


def test_a_scale_with_no_linear_map_is_learned_afresh():
    rows = changed(ROWS, lambda x: x | {"hum": 1000 * np.exp(x["hum"] / 2 - 35)}, START)

    model, mended = watched(rows)

    assert actions(model) == [("quarantine", "hum"), ("release", "hum")]
    assert "learned afresh" in model.changes()[-1].detail
    assert mended[-1]["hum (2)"] == rows[-1][0]["hum"]
    assert "hum" not in mended[-1]


@pytest.mark.parametrize("machines", [None, MACHINES[::3]])
@pytest.mark.parametrize("name", ["heat", "hum"])
def test_a_rename_is_recognised_at_once_or_machine_by_machine(name, machines):
    model, mended = watched(changed(ROWS, renamed(name, "new"), START, machines=machines))

    assert actions(model) == [("rename", name, "new")]
    assert f"--rename new={name}" in model.changes()[0].detail
    assert (values(mended[START + 200 :], name) == true_values(name, START + 200)).all()


def test_two_like_sensors_that_are_renamed_together_are_told_apart_by_each_machine_s_past():
    rows = [
        (x | {"twin": twin["hum"]}, y) for (x, y), (twin, _) in zip(ROWS, ROWS[7:], strict=False)
    ]
    rows = changed(changed(rows, renamed("hum", "a"), START), renamed("twin", "b"), START)

    model, _ = watched(rows)

    assert sorted(actions(model)) == [("rename", "hum", "a"), ("rename", "twin", "b")]


def test_a_renamed_key_and_a_renamed_clock_are_recognised():
    rows = [(x | {"time": np.datetime64(n, "m")}, y) for n, (x, y) in enumerate(ROWS, 29_000_000)]
    rows = changed(changed(rows, renamed("machine", "unit"), START), renamed("time", "at"), STOP)

    model, _ = watched(rows)

    assert actions(model) == [("rename", "machine", "unit"), ("rename", "time", "at")]


def test_a_rename_is_recognised_when_each_message_has_one_sensor():
    rows = [
        ({"machine": x["machine"], name: x[name]}, y) for x, y in ROWS for name in ("heat", "shake")
    ]

    model, _ = watched(changed(rows, renamed("heat", "new"), 2 * START))

    assert actions(model) == [("rename", "heat", "new")]


def test_two_names_that_come_together_again_are_parted():
    rows = changed(ROWS, renamed("heat", "new"), START, STOP)
    rows = changed(rows, lambda x: x | {"new": x["hum"]}, STOP)

    model, mended = watched(rows)

    assert actions(model) == [("rename", "heat", "new"), ("release", "heat", "new")]
    assert {"heat", "new"} <= mended[-1].keys()


@pytest.mark.parametrize("machines", [["m3", "m20"], MACHINES[:8]], ids=["apart", "adjacent"])
@pytest.mark.parametrize(
    "fault",
    [
        lambda: frozen_by_machine("heat"),
        lambda: reads("heat", -999),
        lambda: scaled("heat", 1.8, 32),
        lambda: scaled("heat", 25.4),
    ],
    ids=["stuck", "sentinel", "fahrenheit", "inches"],
)
def test_a_fault_on_a_few_machines_is_quarantined_for_only_those(fault, machines):
    rows = changed(ROWS, fault(), START, 3000, machines)

    model, mended = watched(rows, entities=True)

    for kind in ("quarantine", "release"):
        named = [change.entity for change in model.changes() if change.kind == kind]
        assert sorted(filter(None, named)) == sorted(machines)
    assert {rows[n][0]["machine"] for n in lacking(mended, "heat")} == set(machines)
    assert all(
        ("heat" in mended[n]) != (rows[n][0]["machine"] in machines) for n in range(2600, 3000)
    )
    assert not lacking(mended[3100:], "heat")


def test_a_quarantine_ends_when_the_attribute_no_longer_arrives():
    rows = changed(changed(readings(4200), reads("shake", -999), START), absent("shake"), STOP)

    model, _ = watched(rows)

    assert actions(model) == [("quarantine", "shake"), ("release", "shake")]
    assert model.guard.summary().quarantined == []


def test_a_rename_ends_when_the_new_name_no_longer_arrives(monkeypatch):
    monkeypatch.setattr(renaming, "UNUSED_REVIEWS", 2)
    rows = changed(readings(6000), renamed("heat", "new"), START, 4000)

    model, _ = watched(rows)

    assert actions(model) == [("rename", "heat", "new"), ("release", "new")]
    assert model.changes()[-1].row > 5000


@pytest.mark.parametrize(("length", "n_quarantined"), [(10, 0), (100, 3)])
def test_many_sensors_that_fail_together_must_do_so_for_longer(length, n_quarantined):
    dead = dict.fromkeys(("heat", "shake", "hum"), -999)

    model, _ = watched(changed(ROWS, lambda x: x | dead, START, START + length))

    assert [kind for kind, _ in actions(model)].count("quarantine") == n_quarantined
