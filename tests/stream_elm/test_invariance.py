"""What must not change the model, on seeded streams of mixed types and changing schemas."""

import copy
import math
import pickle
import random

import pytest

from stream_elm import StarELMClassifier, serving
from tests.support.rows import answers, messy, trained


@pytest.fixture(scope="module", params=[(0, 0), (1, 200), (2, 30)], ids=str)
def case(request):
    seed, delay = request.param
    rows = messy(9000 if seed == 0 else 2500, seed)
    parameters = {"n_hidden": 48, "label_delay": delay, "seed": seed}
    model = trained(rows, **parameters)
    assert serving.describe(model).merges
    return rows, parameters, answers(model, rows[-100:])


def test_any_split_into_calls(case):
    rows, parameters, expected = case
    model, rng, start = StarELMClassifier(**parameters), random.Random(0), 0
    while part := rows[start : (start := start + rng.choice([1, 2, 31, 257, 1500]))]:
        serving.learn(model, *zip(*part, strict=True))
    assert answers(model, rows[-100:]) == expected


def test_any_order_of_keys(case):
    rows, parameters, expected = case
    rng = random.Random(0)
    shuffled = [(dict(rng.sample(list(x.items()), len(x))), y) for x, y in rows]
    assert answers(trained(shuffled, **parameters), shuffled[-100:]) == expected


def test_predictions_in_between(case):
    rows, parameters, expected = case
    model = StarELMClassifier(**parameters)
    for n, (x, y) in enumerate(rows):
        chances = model.predict_proba_one(x | {f"new {n}": 1})
        assert not chances or math.fsum(chances.values()) == pytest.approx(1)
        assert model.predict_one(x) == max(chances, key=chances.get, default=None)
        if n % 500 == 0:
            serving.describe(model)
        model.learn_one(x, y)
    assert answers(model, rows[-100:]) == expected


@pytest.mark.parametrize(
    "copy_of",
    [
        lambda m: serving.loads(serving.dumps(m)),
        lambda m: pickle.loads(pickle.dumps(m)),
        copy.deepcopy,
    ],
    ids=["file", "pickle", "deepcopy"],
)
def test_a_copy_at_any_row(case, copy_of):
    rows, parameters, expected = case
    stops = {*range(8), *random.Random(0).sample(range(len(rows)), 25)}
    model = StarELMClassifier(**parameters)
    for n, (x, y) in enumerate(rows):
        model = copy_of(model) if n in stops else model
        model.learn_one(x, y)
    assert answers(model, rows[-100:]) == expected


def test_any_split_of_the_observed_rows(case):
    rows, parameters, _ = case
    models = trained(rows[:700], **parameters), trained(rows[:700], **parameters)
    serving.observe(models[0], [x for x, _ in rows[700:2000]])
    for x, _ in rows[700:2000]:
        models[1].observe_one(x)
    assert serving.changes(models[0]) == serving.changes(models[1])
    assert answers(models[0], rows[-100:]) == answers(models[1], rows[-100:])


def test_a_snapshot_answers_as_its_model(case):
    rows, parameters, _ = case
    model, probes = trained(rows[:2000], **parameters), [x for x, _ in rows[2000:2400]]
    found = serving.answer(serving.load_snapshot(serving.dump_snapshot(model)), probes)
    assert found.decisions == [model.predict_one(x) for x in probes]
    assert found.probabilities.tolist() == [
        list(model.calibrated_proba_one(x).values()) for x in probes
    ]
