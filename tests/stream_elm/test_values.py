"""Awkward values, labels and weights."""

import datetime
import decimal
import math

import numpy as np
import pandas as pd
import pytest

from stream_elm import StarELMClassifier
from tests.support.rows import (
    accuracy,
    answers,
    changed,
    held_out,
    learn,
    reloaded,
    saved,
    stream,
    trained,
)

pytestmark = pytest.mark.lengthy

ROWS, PROBES = stream(1500), stream(300, seed=1)


@pytest.mark.parametrize("missing", [None, math.nan, math.inf, -math.inf, pd.NA, "", "N/A"])
@pytest.mark.parametrize("where", [range(1), range(400, 401), range(600)], ids=str)
def test_a_missing_value_is_an_absent_key(missing, where):
    spelled, absent = changed(ROWS[:600], dict), changed(ROWS[:600], dict)
    for n in where:
        spelled[n][0]["b"] = missing
        del absent[n][0]["b"]
    assert answers(trained(spelled), spelled) == answers(trained(absent), absent)


def test_there_is_no_answer_before_learning():
    model = StarELMClassifier()
    model.observe_one({"a": 1})
    assert model.predict_one({"a": 1}) is None
    assert model.predict_proba_one({}) == model.thresholds == model.feature_importances == {}


@pytest.mark.parametrize("x", [{}, dict.fromkeys("abcd", 0), {"never": 1, "seen": "before"}])
def test_an_empty_or_strange_row_gets_an_answer_and_leaves_no_trace(x):
    model = trained(ROWS[:300])
    before = saved(model)
    assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
    assert saved(model) == before


def test_rows_with_no_attributes_teach_the_majority():
    assert trained([({}, n % 5 > 0) for n in range(499)], objective="accuracy").predict_one({})


@pytest.mark.parametrize("spell", [repr, lambda v: f" {v!r} ", decimal.Decimal, np.float64])
def test_numbers_in_other_forms_are_the_same_numbers(spell):
    spelled = changed(ROWS, lambda x: {name: spell(value) for name, value in x.items()})
    assert answers(trained(spelled), PROBES) == answers(trained(ROWS), PROBES)


def test_stray_text_among_numbers_costs_nothing():
    rows = [(x | {"c": "error"} if n % 10 == 0 else x, y) for n, (x, y) in enumerate(ROWS)]
    assert held_out(trained(rows), PROBES) > held_out(trained(ROWS), PROBES) - 0.02


@pytest.mark.parametrize("value", [1j, object(), [object()], [[1.0]], np.ones((2, 2))], ids=type)
def test_an_unusable_value_names_its_attribute_and_changes_nothing(value):
    model, x = trained(ROWS[:50]), ROWS[0][0] | {"c": value}
    before = saved(model)
    calls = [
        lambda: model.learn_one(x, True),
        lambda: model.learn_one(x, "a new class"),
        lambda: model.observe_one(x),
        lambda: model.predict_one(x),
        lambda: model.learn_many(pd.DataFrame([ROWS[1][0], x]), [True, False]),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="attribute 'c'"):
            call()
    assert saved(model) == before


@pytest.mark.parametrize("wild", [1e308, -1e308, 10**400, 5e-324])
@pytest.mark.parametrize("row", [0, 700])
def test_one_wild_value_does_no_harm(wild, row):
    rows = changed(ROWS, dict)
    rows[row][0]["a"] = wild
    model = trained(rows)
    assert held_out(model, PROBES) > 0.95
    assert all(map(math.isfinite, model.predict_proba_one(rows[row][0]).values()))


def test_times_counters_and_ids_do_no_harm():
    rows = stream(6000)
    for n, (x, _) in enumerate(rows):
        x |= {"epoch": 1.7e9 + n, "counter": n * n, "id": f"e{n}", "at": datetime.date(2024, 1, 1)}
    model = trained(rows[:5000])
    assert accuracy(model, rows[5000:]) > 0.95
    assert max(model.feature_importances.get(name, 0) for name in ("id", "at")) < 0.1


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_accuracy_recovers_from_a_change_of_units(factor):
    model = trained(stream(5000))
    rows = changed(stream(7000, seed=1), lambda x: x | {"a": x["a"] * factor})
    accuracy(model, rows[:6000])
    assert accuracy(model, rows[6000:]) > 0.93


def test_codes_can_be_read_as_categories():
    codes = np.random.default_rng(0).integers(60, size=2000).tolist()
    rows = [({"zip": 10_000 + code}, code % 2) for code in codes]
    model = trained(rows, nominal_attributes=["zip"])
    assert held_out(model, rows) == 1
    assert model.predict_proba_one({"zip": "10001"}) == model.predict_proba_one({"zip": 10_001.0})


def test_weight_zero_is_no_row():
    model = trained(ROWS[:300])
    before = saved(model)
    model.learn_one({"new": 1}, "a new class", w=0)
    assert saved(model) == before
    weights = [n % 2 for n in range(600)]
    model = StarELMClassifier(seed=1)
    learn(model, ROWS[:600], weights)
    assert answers(model, PROBES) == answers(trained(ROWS[1:600:2]), PROBES)


@pytest.mark.parametrize("weight", [1e-300, 1e12])
def test_extreme_weights_give_finite_answers(weight):
    model, rows = StarELMClassifier(seed=1, n_hidden=32), stream(12_000)
    learn(model, rows, [weight] * len(rows))
    assert held_out(model, PROBES) > 0.9


@pytest.mark.parametrize("weight", [-1, math.nan, math.inf])
def test_a_bad_weight_is_refused(weight):
    with pytest.raises(ValueError, match="weight must be"):
        trained(ROWS[:9]).learn_one(*ROWS[0], w=weight)


@pytest.mark.parametrize("label", [None, math.nan, pd.NA])
def test_a_missing_label_is_refused(label):
    with pytest.raises(ValueError, match="label is missing"):
        StarELMClassifier().learn_one({"a": 1}, label)


def test_a_class_on_every_row_is_refused_at_the_limit():
    model = trained([({"a": n}, n) for n in range(256)], n_hidden=16)
    with pytest.raises(ValueError, match="label 256 would exceed the limit of 256 classes"):
        model.learn_one({"a": 0}, 256)
    model.learn_one({"a": 0}, 0)
    assert len(model.predict_proba_one({"a": 0})) == 256


def test_a_series_is_refused_as_a_row_with_what_to_pass_instead():
    with pytest.raises(TypeError, match=r"not a Series.*to_dict"):
        StarELMClassifier().learn_one(pd.Series({"a": 1.0}), True)


def test_rows_and_labels_must_match_in_number():
    with pytest.raises(ValueError, match="2 rows but 1 labels"):
        StarELMClassifier().learn_many(pd.DataFrame({"a": [1, 2]}), [True])


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_hidden", 1), ("objective", "auc"), ("label_delay", -1), ("cut", 1), ("max_alert_rate", 0)],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        StarELMClassifier(**{name: value})


def test_editing_a_row_afterwards_has_no_effect_nor_has_a_second_model():
    model, other, x = StarELMClassifier(seed=1), StarELMClassifier(seed=1), {}
    for row, y in ROWS[:600]:
        x.update(row)
        model.learn_one(x, y)
        x["a"] = 99
        other.learn_one(x, not y)
    assert answers(model, PROBES) == answers(trained(ROWS[:600]), PROBES)


def test_with_no_seed_it_learns_as_well_and_resumes_exactly():
    model = trained(ROWS[:300], seed=None)
    resumed = reloaded(model)
    assert accuracy(model, ROWS[300:]) == accuracy(resumed, ROWS[300:]) > 0.93
    assert answers(model, PROBES) == answers(resumed, PROBES)
