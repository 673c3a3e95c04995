"""The model gains from history where it tells something, and loses nothing where it does not."""

import random

import numpy as np
import pytest
from river import evaluate, metrics
from sklearn.metrics import log_loss, roc_auc_score

from stream_elm import load
from stream_elm.features.history import stage
from stream_elm.serving import model_of
from stream_elm.training import history_choice, trial
from tests.support.keyed import at, machines, new_model, payments, precision, run
from tests.support.pickled import FIXTURES
from tests.support.rows import merged, without

pytestmark = pytest.mark.lengthy

PAYMENTS = payments(5000)
DELAY = 300


def used(model):
    return model_of(model).describe().history.used


def shuffled(rows):
    labels = random.Random(0).sample([y for _, y in rows], len(rows))
    return [(x, y) for (x, _), y in zip(rows, labels, strict=True)]


@pytest.fixture(scope="module")
def fraud():
    model = new_model(label_delay=DELAY)
    return model, run(model, PAYMENTS, DELAY)


def test_it_catches_bursts_that_no_label_foretells(fraud):
    model, risks = fraud
    assert precision(PAYMENTS, risks) > 0.9
    assert precision(PAYMENTS, run(model.clone({"history": False}), PAYMENTS, DELAY)) < 0.2
    assert "pace of card" in used(model)
    assert max(model.feature_importances, key=model.feature_importances.get) == "card"


def test_a_reason_says_what_was_seen(fraud):
    model = model_of(fraud[0]).copy()
    start = (PAYMENTS[-1][0]["time"] - at(0)).total_seconds()
    burst = [{"time": at(start + 25 * n), "card": "new", "shop": "s1"} for n in range(4)]
    answered = model.observe(model.reader.rows(burst)).part(3, 4)
    assert model.answer(answered).decisions == [True]
    said = {reason.attribute: reason.because for reason in model.reasons(answered)[0]}
    assert said["card"] == "about 4 events of this card in the last 7 minutes; usually 0.0"
    assert said["time"] is None


def test_it_sees_a_machine_run_hotter_than_it_used_to_and_says_so():
    rows = machines(4000)
    model = new_model(label_delay=DELAY)
    assert precision(rows, run(model, rows, DELAY)) > 0.9
    usual = np.mean([x["heat"] for x, _ in rows if x["machine"] == "m3"])
    hot = {"machine": "m3", "heat": usual + 8}
    assert model.predict_one(hot) is True
    assert list(model.explain_one(hot)) == ["heat", "machine"]
    assert f"spreads above this machine's usual heat of {int(usual)}." in model.debug_one(hot)


def test_a_lost_attribute_takes_its_groups_columns_with_it():
    rows = machines(4000)
    model = new_model()
    run(model, rows[:3000], delay=0)
    assert "trend of heat by machine" in used(model)
    run(model, without(rows[3000:3200], "heat"), delay=0)
    assert merged(model) == [("heat",)]
    assert not [title for title in used(model) if "heat" in title]


def test_the_days_between_two_dates_need_no_observing():
    rng = random.Random(0)
    rows = []
    for n in range(700):
        wait = rng.randrange(40)
        rows.append(
            ({"booked": at((n // 5 - wait) * 86_400), "visit": at(n // 5 * 86_400)}, wait > 20)
        )
    risks = run(new_model(), rows, delay=0, observes=False)
    assert roc_auc_score([y for _, y in rows], risks) > 0.97


def test_shuffled_labels_leak_nothing():
    rows = shuffled(PAYMENTS)
    labels = [y for _, y in rows]
    model = new_model(label_delay=DELAY)
    risks = run(model, rows, DELAY)[2500:]
    base_rate = np.full(2500, np.mean(labels[2500:]))
    assert abs(1 - log_loss(labels[2500:], risks) / log_loss(labels[2500:], base_rate)) < 0.03
    assert used(model) == []


@pytest.mark.parametrize("label_delay", [0, DELAY])
def test_a_program_that_never_observes_answers_as_with_no_history(label_delay):
    on, off = (new_model(label_delay=label_delay, history=each) for each in (True, False))
    rows = PAYMENTS[:2500]
    assert run(on, rows, DELAY, observes=False) == run(off, rows, DELAY, observes=False)


def test_rivers_own_loop_gets_history():
    model = new_model(observe_on_predict=True, label_delay="auto")
    score = evaluate.progressive_val_score(PAYMENTS, model, metrics.Recall(), delay=DELAY)
    assert score.get() > 0.7
    assert abs(model_of(model).label_delay - DELAY) <= 1


def test_groups_that_gain_nothing_rest_and_are_tried_again(monkeypatch):
    monkeypatch.setattr(history_choice, "LONGEST_REST", 2000)
    monkeypatch.setattr(history_choice, "YOUNG_ROWS", 1000)
    monkeypatch.setattr(trial, "FAIR_SPAN", 1000)
    rows = shuffled(PAYMENTS)
    model = new_model()
    is_derived = []
    for start in range(500, 5000, 500):
        run(model, rows[start - 500 : start], delay=0)
        is_derived.append(bool(model.describe_one(rows[start][0])))
    assert [is_derived[0], is_derived[4], is_derived[-1]] == [True, False, True]


def test_over_the_budget_every_group_gets_a_turn(monkeypatch):
    """The telling sensor is the least likely to, since all machines have the same usual value."""
    monkeypatch.setattr(stage, "BUDGET", 14)
    monkeypatch.setattr(trial, "FAIR_SPAN", 1000)
    rng = np.random.default_rng(0)
    rows, last = [], np.zeros(30)
    for n, (x, _) in enumerate(machines(9000)):
        wear = rng.normal()
        rows.append((x | {"wear": wear}, bool(last[n % 30] > 1)))
        last[n % 30] = wear
    model = new_model()
    run(model, rows[:1000], delay=0)
    assert not [name for name in model.describe_one(rows[0][0]) if "wear" in name]
    run(model, rows[1000:], delay=0)
    assert "trend of wear by machine" in used(model)


def test_a_model_of_release_2_0_takes_history_on():
    model = load(FIXTURES / "v2" / "model.elm")
    model.label_delay = DELAY
    rows = [(x, "bad" if y else "good") for x, y in payments(7000)]
    for n, (x, _) in enumerate(rows):
        model.observe_one(x)
        if n >= DELAY:
            model.learn_one(*rows[n - DELAY])
    assert "pace of card" in used(model)


def test_a_group_in_use_goes_only_when_it_has_failed_twice_running():
    useless = {7: trial.Gain(sigmas=-1, share=-0.01, was_fair=True)}
    in_use = frozenset({7})
    assert history_choice._decide(useless, history_choice.Standing(in_use, frozenset())) == (
        [7],
        [7],
    )
    assert history_choice._decide(useless, history_choice.Standing(in_use, in_use)) == ([], [7])


def test_it_serves_more_than_two_classes():
    rows = [(x, "burst" if y else "large" if x["amount"] > 40 else "usual") for x, y in PAYMENTS]
    model = new_model(objective="accuracy")
    run(model, rows[:4000], delay=0)
    caught = []
    for x, y in rows[4000:]:
        model.observe_one(x)
        caught += [model.predict_one(x) == y] * (y == "burst")
    assert np.mean(caught) > 0.8
