"""Learning from raw events: keys, words, times, lists, rare classes and many classes."""

import datetime

import numpy as np
import pytest
from sklearn.metrics import f1_score

from stream_elm.serving import model_of
from tests.support.rows import (
    answer,
    changed,
    held_out,
    learn,
    merged,
    observe,
    risks,
    small,
    stream,
    without,
)

pytestmark = pytest.mark.lengthy

START = datetime.datetime(2024, 1, 1)
# From the label and a random number, a value that gives the label away.
TELLING = {
    "key": lambda y, n: f"k{n % 200 * 2 + y}",
    "text": lambda y, n: f"{'abcdefg'[n % 7]} {['fine', 'awful'][y]} {n}",
    "time": lambda y, n: START + datetime.timedelta(days=n % 999, hours=12 * y + n % 8),
    "set": lambda y, n: [f"t{n % 50}", f"u{n % 20 * 2 + y}"],
    "vector": lambda y, n: [n % 13, y + n % 7 / 10],
}


@pytest.mark.parametrize("kind", TELLING)
def test_each_kind_is_learned_and_merged_away_with_no_label_and_returns(kind):
    rng, rows = np.random.default_rng(0), []
    for x, y in stream(4500, names="ab", rule=lambda x: x["a"] + x["b"] > 0):
        rows.append(({"a": x["a"], "it": TELLING[kind](y, int(rng.integers(10**6)))}, y))
    model, probes = small(rows[:4000]), rows[4000:]
    assert model.attribute_kinds["it"] == kind
    assert next(iter(model.feature_importances)) == "it"
    assert held_out(model, probes) > 0.95
    observe(model, without(probes[:60], "it"))
    assert merged(model) == [("it",)]
    assert held_out(model, without(probes, "it")) > 0.68  # `a` alone allows 0.75
    observe(model, probes[:30])
    assert held_out(model, probes) > 0.95


def rare(count, seed, share, apart):
    """The class True lies `apart` standard deviations from the rest."""
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < share
    values = rng.standard_normal((count, 2)) + np.outer(labels, (apart, 0))
    return [
        ({"a": a, "b": b}, y) for (a, b), y in zip(values.tolist(), labels.tolist(), strict=True)
    ]


@pytest.fixture(scope="module")
def one_in_1000():
    return rare(80_000, 0, 0.001, 4.5), rare(60_000, 1, 0.001, 4.5)


def test_f1_and_a_cut_at_one_positive_in_1000(one_in_1000):
    rows, probes = one_in_1000
    model, labels = small(rows, objective="f1"), [y for _, y in probes]
    best = f1_score(labels, [x["a"] > 3.8 for x, _ in probes])
    assert f1_score(labels, answer(model, probes).decisions) > best - 0.15
    model.cut = 0.1
    found = answer(model, probes)
    chances = found.probabilities[:, found.classes.index(True)]
    assert found.decisions == (chances > 0.1).tolist()
    assert 1 / 1.5 < chances.mean() / np.mean([y for _, y in rows]) < 1.5


def test_a_ceiling_at_one_positive_in_1000(one_in_1000):
    rows, probes = one_in_1000
    alerts = np.array(answer(small(rows, max_alert_rate=0.002), probes).decisions)
    assert 0.0008 < alerts.mean() < 0.003
    assert alerts[[y for _, y in probes]].mean() > 0.7


@pytest.mark.parametrize("goal", [{"objective": "f1"}, {"max_alert_rate": 0.05}], ids=str)
def test_sampled_negatives_with_their_weight_give_the_alerts_of_all_the_rows(goal):
    rows, probes = rare(30_000, 0, 0.05, 2), rare(5000, 1, 0.05, 2)
    sampled = [(x, y) for n, (x, y) in enumerate(rows) if y or n % 10 == 0]
    weighted = learn(small(**goal), sampled, [1 if y else 10 for _, y in sampled])
    rates = [np.mean(answer(model, probes).decisions) for model in (weighted, small(rows, **goal))]
    assert rates[0] == pytest.approx(rates[1], abs=0.025)


@pytest.mark.parametrize("n_classes", [5, 40])
def test_a_key_tells_many_classes_apart(n_classes):
    keys = np.random.default_rng(0).integers(400, size=8000).tolist()
    rows = [({"key": f"k{key}"}, key % n_classes) for key in keys]
    assert held_out(small(rows[:7500], n_hidden=64), rows[7500:]) > 0.9


def test_a_vector_scores_as_its_places_do():
    rows = stream(3000, names=range(20), rule=lambda x: x[3] * x[11] + x[17] > 0)
    columns = sorted(range(20), key=str)  # in this order, the same nodes are drawn
    packed = changed(rows, lambda x: {"vector": [x[name] for name in columns]})
    apart, whole = (risks(small(each[:2000]), each[2000:]) for each in (rows, packed))
    np.testing.assert_allclose(whole, apart, atol=1e-6)


def test_a_vector_past_the_cap_is_projected_and_not_cut():
    rng = np.random.default_rng(0)
    values, labels = rng.standard_normal((600, 3000)), rng.random(600) < 0.5
    values[labels, -300:] += 2
    rows = [
        ({"long": row, "a": 1.0 * n}, y)
        for n, (row, y) in enumerate(zip(values, labels.tolist(), strict=True))
    ]
    assert held_out(small(rows[:400]), rows[400:]) > 0.9


@pytest.mark.parametrize("levels", [50, 500])
def test_a_noisy_category_of_many_levels_ranks_under_a_weak_signal(levels):
    rng = np.random.default_rng(0)
    names = "strong", "weak", "unseen"
    rows = stream(6000, names=names, rule=lambda x: x["strong"] + x["weak"] / 2 + x["unseen"] > 0)
    rows = changed(without(rows, "unseen"), lambda x: x | {"noise": f"n{rng.integers(levels)}"})
    found = small(rows).feature_importances
    assert list(found) == ["strong", "weak", "noise"]
    assert 0 <= found["noise"] < found["weak"] / 2
    assert sum(found.values()) == pytest.approx(3)


def test_twins_that_are_lost_together_each_have_an_importance_of_at_least_one():
    rows = stream(3000, names="abcde", rule=lambda x: x["a"] + x["b"] > 0)
    rows = changed(rows, lambda x: x | {"twin": x["a"] + x["e"] / 50})
    model = small(rows)
    observe(model, without(rows[:60], "a", "twin"))
    retired = model_of(model).describe().retired
    assert set(retired) == {"a", "twin"}
    assert min(retired.values()) >= 1
