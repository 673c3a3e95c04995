"""Streams that change: attributes, classes and concepts that come and go."""

import math

import numpy as np
import pandas as pd
import pytest

from stream_elm import StarELMClassifier
from stream_elm.serving import model_of
from tests.support.rows import (
    accuracy,
    changed,
    held_out,
    learn,
    observe,
    prequential,
    saved,
    small,
    stream,
    trained,
    without,
)

pytestmark = pytest.mark.lengthy


def kinds(model):
    return [(change.kind, change.attributes) for change in model_of(model).changes()]


def twins(count, seed=0):
    """`a` decides the label, and `twin` is a noisy copy that matters once `a` has gone."""
    rows = stream(count, seed, rule=lambda x: x["a"] > 0)
    return changed(rows, lambda x: x | {"twin": math.exp(2 * x["a"]) * (1 + 0.1 * x.pop("d"))})


def test_a_loss_is_merged_away_before_any_label_arrives():
    model, after = trained(twins(6000), label_delay=500), without(twins(500, seed=1), "a")
    assert next(iter(model.feature_importances)) == "a"
    for x, _ in after[:31]:
        model.observe_one(x)
    assert kinds(model) == []
    model.observe_one(after[31][0])
    assert kinds(model) == [("merge", ("a",))]
    assert held_out(model, after) > 0.96
    assert next(iter(model.feature_importances)) == "twin"
    assert "a" not in model.feature_importances


def test_old_labelled_rows_do_not_bring_an_observed_loss_back():
    model = StarELMClassifier(seed=1, label_delay=400)
    prequential(model, twins(2000) + without(twins(1500, seed=1), "a"), delay=400)
    assert kinds(model) == [("merge", ("a",))]


def test_an_attribute_that_returns_has_its_history():
    model = trained(stream(3000) + without(stream(200, seed=1), "a"))
    assert held_out(model, stream(500, seed=2)) < 0.85
    for x, _ in stream(20, seed=3):
        model.observe_one(x)
    assert [change for change in kinds(model) if change[0] != "drift"] == [
        ("merge", ("a",)),
        ("growth", ("a",)),
    ]
    assert held_out(model, stream(500, seed=2)) > 0.94


@pytest.mark.parametrize("rate", [0.5, 0.05])
def test_a_flickering_or_rare_attribute_causes_no_merge(rate):
    rng = np.random.default_rng(0)
    rows = [(x if rng.random() < rate else {"b": x["b"]}, y) for x, y in stream(12_000)]
    assert model_of(trained(rows)).describe().merges == 0


def test_a_flapping_attribute_cannot_starve_learning():
    rows = [
        (x if n // 60 % 2 else {"a": x["a"], "b": x["b"]}, y)
        for n, (x, y) in enumerate(stream(6000))
    ]
    model = trained(rows)
    assert len(kinds(model)) < 25
    assert held_out(model, stream(500, seed=1)) > 0.95


@pytest.mark.parametrize("in_one_call", [False, True])
def test_accuracy_follows_what_the_attributes_allow(in_one_call):
    def renamed(rows):
        return changed(rows, lambda x: {name.upper(): value for name, value in x.items()})

    model = StarELMClassifier(seed=1)
    for seed, (shape, best) in enumerate([
        (list, 1), (lambda rows: without(rows, *"bcd"), 0.75),
        (lambda rows: without(rows, *"abcd"), 0.5), (list, 1), (renamed, 1),
    ]):  # fmt: skip
        rows = shape(stream(4000, seed))
        if in_one_call:
            model.learn_many(pd.DataFrame([x for x, _ in rows[:3000]]), [y for _, y in rows[:3000]])
        else:
            accuracy(model, rows[:3000])
        assert accuracy(model, rows[3000:]) == pytest.approx(best, abs=0.06), seed
    assert set(model.feature_importances) == set("ABCD")


@pytest.mark.parametrize("before", [{}, {"e": 3.0}], ids=["absent", "constant"])
def test_an_attribute_that_wakes_after_10_000_rows_is_picked_up(before):
    model = trained(changed(stream(10_000), lambda x: x | before))
    rows = stream(3000, seed=1, names="abcde", rule=lambda x: x["e"] > 0)
    accuracy(model, rows[:2000])
    assert accuracy(model, rows[2000:]) > 0.95


def test_it_learns_after_a_million_identical_rows():
    model = StarELMClassifier(seed=1, n_hidden=64)
    same = pd.DataFrame([dict.fromkeys("abcd", 1.0)]).loc[np.zeros(100_000)]
    for _ in range(10):
        model.learn_many(same, [True] * len(same))
    rows = stream(3000)
    accuracy(model, rows[:2000])
    assert accuracy(model, rows[2000:]) > 0.93


def test_duplicated_columns_and_fewer_rows_than_nodes():
    rows = changed(stream(400), lambda x: x | dict.fromkeys(range(20), x["a"]))
    assert held_out(trained(rows[:100]), rows[100:]) > 0.85


def test_a_second_class_after_5000_rows_and_a_third_after_50_000():
    model = trained(stream(5000, rule=lambda x: "low"))
    assert model.predict_proba_one({"a": 1}) == {"low": 1}
    rows = stream(45_000, seed=1, rule=lambda x: "high" if x["a"] > 0 else "low")
    accuracy(model, rows[:1000])
    assert held_out(model, rows[1000:1500]) > 0.92
    learn(model, rows[1000:])
    rows = stream(2000, 2, rule=lambda x: "new" if x["b"] > 1 else "high" if x["a"] > 0 else "low")
    accuracy(model, rows[:1000])
    assert held_out(model, [row for row in rows[1000:] if row[1] == "new"]) > 0.85


def test_one_positive_in_1000_keeps_its_recall_across_rebuilds():
    rows = stream(60_000, rule=lambda x: False)
    rows[::1000] = [(x | {"a": x["a"] + 4}, True) for x, _ in rows[::1000]]
    model = StarELMClassifier(seed=1)
    learn(model, rows)
    observe(model, without(rows[:50], "d"))
    assert model_of(model).describe().merges == 1
    ordinary = without(stream(500, seed=1, rule=lambda x: False), "d")
    assert held_out(model, ordinary) > 0.9
    assert held_out(model, [(x | {"a": x["a"] + 4}, True) for x, _ in ordinary]) > 0.85


def test_an_abrupt_drift_is_noticed_and_followed():
    model = trained(stream(10_000))
    assert kinds(model) == []
    rows = stream(1500, seed=1, rule=lambda x: x["c"] * x["d"] > 0)
    accuracy(model, rows[:1000])
    assert kinds(model) == [("drift", ())]
    assert accuracy(model, rows[1000:]) > 0.9


def test_the_label_delay_keeps_the_blend_from_trusting_stale_rows():
    """The label comes in runs, which the memory can follow only while labels are prompt."""
    rng = np.random.default_rng(0)
    labels = np.repeat(rng.random(200) < 0.5, 40).tolist()
    rows = [({"a": y + rng.normal(0, 0.7)}, y) for y in labels]
    hits = {}
    for told in (0, 300):
        predictions = prequential(StarELMClassifier(seed=1, label_delay=told), rows, delay=300)
        hits[told] = np.mean(np.array(predictions[2000:]) == labels[2000:])
    assert hits[300] > hits[0] + 0.01
    assert accuracy(StarELMClassifier(seed=1), rows) > hits[300] + 0.05


def documents(count):
    rng = np.random.default_rng(0)
    odds = 1 / np.arange(5, 3005)
    for topic in rng.integers(2, size=count).tolist():
        words = rng.choice(3000, 12, p=odds / odds.sum())
        words[:4] = words[:4] // 2 * 2 + topic
        yield (
            dict(zip(*(a.tolist() for a in np.unique(words, return_counts=True)), strict=True)),
            topic,
        )


def test_word_counts_are_learned_as_well_as_their_dense_form_with_no_merge():
    rows = [({w: n for w, n in x.items() if w < 300}, y) for x, y in documents(3000)]
    dense = changed(rows, lambda x: dict.fromkeys(range(300), 0) | x)
    model = StarELMClassifier(seed=1)
    assert accuracy(model, rows) > accuracy(StarELMClassifier(seed=1), dense) - 0.015
    assert model_of(model).describe().merges == 0


def test_a_few_words_out_of_thousands_are_learned():
    rows, model = list(documents(4000)), StarELMClassifier(seed=1)
    accuracy(model, rows[:3000])
    assert accuracy(model, rows[3000:]) > 0.7
    assert model_of(model).describe().merges == 0


def test_the_model_stops_growing_under_names_that_never_repeat():
    model, sizes, rows = small(n_hidden=16), [], stream(1000, names="ab")
    for call in range(24):
        fresh = [
            dict.fromkeys(range(8 * n, 8 * n + 8), 1.0)
            for n in range(1000 * call, 1000 * call + 1000)
        ]
        learn(model, [(x | more, y) for (x, y), more in zip(rows, fresh, strict=True)])
        sizes.append(len(saved(model)))
    assert max(sizes[12:]) < 1.2 * max(sizes[:12])
    assert held_out(model, stream(500, seed=1, names="ab")) > 0.95
