"""No fault costs more than losing the attribute, and the guard keeps the model's promises."""

import copy
import logging
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from stream_elm import StarELMClassifier, serving
from stream_elm.serving import model_of
from tests.support.faults import (
    absent,
    actions,
    changed,
    plain,
    readings,
    reads,
    renamed,
    risks,
    scaled,
    watched,
)

pytestmark = pytest.mark.lengthy

START = 3000
DELAY = 500
ROWS = readings(5500)
TRUTH = [y for _, y in ROWS[START:]]


def with_every_fault(rows):
    rows = changed(rows, reads("hum", -999), 1100, 1300)
    rows = changed(rows, scaled("heat", 25.4), 1500)
    return changed(rows, renamed("shake", "vibration"), 2000)[:2800]


def precision(rows, **parameters):
    return average_precision_score(TRUTH, risks(rows, DELAY, START, **parameters)[1])


@pytest.fixture(scope="module")
def scale():
    """The average precision with no fault, and with the attribute lost."""
    return precision(ROWS), precision(changed(ROWS, absent("shake"), START))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "stop", "least_kept"),
    [
        (reads("shake", -999), START + 600, 0.6),
        (scaled("shake", 25.4), None, 0.75),
        (renamed("shake", "vibration"), None, 0.9),
    ],
    ids=["sentinel", "unit", "rename"],
)
def test_most_of_the_attribute_s_worth_is_kept(scale, change, stop, least_kept):
    whole, lost = scale
    rows = changed(ROWS, change, START, stop)

    guarded = precision(rows)

    assert (guarded - lost) / (whole - lost) >= least_kept
    assert guarded > precision(rows, guard=False)


def test_a_late_row_is_learned_as_it_was_mended_when_it_was_observed():
    model, _ = risks(changed(ROWS, scaled("heat", 25.4), START)[:4200], 1000, 4200)

    window = model_of(model).trainer.window.log.all().entries
    heats = window.values[: window.starts[-1]][
        window.features[: window.starts[-1]] == serving.attribute_id("heat")
    ]
    assert np.count_nonzero((heats < 40) | (heats > 110)) == 5  # those that showed the jump


def test_a_caller_that_never_observes_is_guarded_by_its_labelled_rows():
    model = StarELMClassifier(n_hidden=32, seed=1)
    for x, y in changed(plain(ROWS), scaled("shake", 25.4), START)[:4000]:
        model.learn_one(x, y)

    assert actions(model_of(model)) == [("quarantine", "shake"), ("rescale", "shake")]
    calm = {"load": 0.6, "heat": 72, "hum": 70, "shake": 3.5 * 25.4}
    assert model.predict_one(calm) is False
    assert model.predict_one(calm | {"shake": 4.0 * 25.4}) is True


def test_with_the_guard_off_a_fault_is_reported_and_the_rows_are_left_alone(caplog):
    rows = with_every_fault(ROWS)
    guarded, _ = risks(rows, DELAY, len(rows))
    caplog.clear()

    with caplog.at_level(logging.WARNING, "stream_elm"):
        model, _ = risks(rows, DELAY, len(rows), guard=False)

    assert actions(model_of(model)) == actions(model_of(guarded))
    assert len(caplog.messages) == len(actions(model_of(model))) == 5
    assert all("nothing is done" in message for message in caplog.messages)
    assert model.attribute_kinds["vibration"] == "number"
    assert model_of(model).scorer().rules.are_empty


def test_changes_are_listed_with_their_rows():
    model, _ = risks(changed(ROWS, reads("hum", -999), 1100, 1300)[:1110], DELAY, 1110)

    change = model.changes[-1]
    assert (change["kind"], change["row"], change["attributes"]) == ("quarantine", 1105, ["hum"])
    assert "-999" in change["detail"]


def test_a_renamed_attribute_is_reported_under_the_name_that_rows_have():
    rows = changed(ROWS, renamed("shake", "vibration"), START)[:3500]
    model, _ = risks(rows, DELAY, len(rows))

    assert "vibration" in model.explain_one(rows[-1][0])
    assert "shake" in model.explain_one(ROWS[0][0])
    assert "'vibration'" in model.debug_one(rows[-1][0])
    assert next(iter(model.feature_importances)) == "vibration"
    assert "shake" not in model.attribute_kinds


@pytest.mark.parametrize("prepare", [list, plain])
@pytest.mark.parametrize("observes", [False, True])
def test_any_split_into_calls_gives_the_same_model(prepare, observes):
    rows = prepare(with_every_fault(ROWS))
    frame = pd.DataFrame([x for x, _ in rows])
    labels = pd.Series([y for _, y in rows])
    by_row = StarELMClassifier(n_hidden=16, seed=1)
    by_frame = by_row.clone()

    for start in range(0, len(rows), 700):
        part = slice(start, start + 700)
        if observes:
            by_frame.observe_many(frame[part])
            for x, _ in rows[part]:
                by_row.observe_one(x)
        if start:
            asked = frame[part].assign(load=0.6)
            one_by_one = [by_row.calibrated_proba_one(x)[True] for x in asked.to_dict("records")]
            together = by_frame.calibrated_proba_many(asked)[True]
            np.testing.assert_allclose(one_by_one, together, atol=1e-5)
        by_frame.learn_many(frame[part], labels[part])
        for x, y in rows[part]:
            by_row.learn_one(x, y)

    assert len(actions(model_of(by_row))) == 5
    assert by_row.changes == by_frame.changes


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("moment", [1103, 1200, 1600, 2030])
def test_a_copy_made_in_the_middle_of_a_fault_goes_on_alike(clone, moment):
    rows = with_every_fault(ROWS)
    model, _ = risks(rows[:moment], DELAY, moment)
    twin = clone(model)

    for each in (model, twin):
        for n in range(moment, len(rows)):
            each.observe_one(rows[n][0])
            each.learn_one(*rows[n - DELAY])

    assert twin.changes == model.changes
    assert twin.calibrated_proba_one(rows[-1][0]) == model.calibrated_proba_one(rows[-1][0])


def test_a_snapshot_mends_rows_as_its_model_does():
    rows = changed(with_every_fault(ROWS), reads("load", -1), 2700)
    model = model_of(risks(rows, DELAY, len(rows))[0])
    scorer = serving.load_snapshot(serving.dump_snapshot(model.scorer()))
    batch = model.reader.row(rows[-1][0] | {"hum": 71.5})

    assert set(scorer.derive(batch).columns()) == {"machine", "heat", "shake", "hum"}
    np.testing.assert_array_equal(
        scorer.answer(batch).probabilities, model.answer(batch).probabilities
    )


def test_the_first_values_of_a_fault_do_not_enter_a_machine_s_history():
    def usual_heat(rows):
        model, _ = watched(rows[: START + 200])
        seen = model.history_values(model.reader.row(ROWS[START + 200][0]))[0]
        return seen["machine: heat above its usual, in spreads"]

    faulty = changed(ROWS, reads("heat", -999), START, START + 100)

    assert usual_heat(faulty) == pytest.approx(usual_heat(ROWS), abs=0.2)


def test_forget_reaches_a_key_under_its_old_name_and_in_the_guard():
    rows = changed(ROWS, renamed("machine", "unit"), 2000)[:2500]
    model = model_of(risks(rows, DELAY, len(rows))[0])
    (level,) = model.reader.row({"unit": "m3"}).entries.values

    forgotten = model.forget("unit", ["m3"])

    assert forgotten.rows == 2000 // 40
    watch = model.guard.state.watch
    assert level not in watch.recent
    assert level not in watch.owners
    assert not watch.read_cells(watch.features, level).any()


def test_forget_erases_an_entity_s_name():
    rows = changed(ROWS, reads("heat", -999), 2000, machines={"m3"})[:2500]
    rows = [(x | {"machine": x["machine"] + "-secret"}, y) for x, y in rows]
    model, _ = watched(rows, entities=True)
    assert model.guard.summary().quarantined_for == {"heat": ["m3-secret"]}

    model.forget("machine", ["m3-secret"])

    assert model.guard.summary().quarantined_for == {}
    assert [change.entity for change in model.changes()] == [""]


@pytest.mark.parametrize("seed", range(4))
def test_no_mix_of_odd_values_raises(seed):
    rng = np.random.default_rng(seed)
    rows = readings(6000, seed, n_machines=int(rng.integers(1, 30)))
    odd = [0, -1e308, 1e308, 5e-324, float("nan"), float("inf"), "text", None, 7, [1, 2]]
    for _ in range(40):
        name = str(rng.choice(["load", "heat", "shake", "hum"]))
        start = int(rng.integers(6000))
        factor = float(rng.choice([-1, 1e-200, 1e200, 30]))

        def multiplied(x, name=name, factor=factor):
            return x | {name: x[name] * factor} if isinstance(x.get(name), float) else x

        change = [reads(name, odd[rng.integers(len(odd))]), multiplied, renamed(name, f"{name}2")]
        rows = changed(rows, change[rng.integers(3)], start, start + int(rng.integers(900)))

    with warnings.catch_warnings(action="error"):
        model, _ = watched(rows, entities=bool(seed % 2))

    assert serving.loads(serving.dumps(model)).changes() == model.changes()


def test_turning_the_guard_off_and_on_undoes_a_map():
    rows = changed(ROWS, scaled("heat", 25.4), 1500)
    model, _ = watched(rows[:2000])
    assert model.guard.summary().rescaled == ["heat"]

    model.set_guard(False)
    model.set_guard(True)
    mended = model.observe(model.reader.rows([x for x, _ in rows[2000:]]))

    assert mended.columns()["heat"].values.tolist() == [x["heat"] for x, _ in rows[2000:]]
