"""What must not change the model, on seeded streams of mixed types and changing schemas."""

import copy
import math
import pickle
import random

import pytest

from stream_elm import StarELMClassifier, serving
from stream_elm.serving import model_of
from tests.support.rows import answers, events, learn, messy, observe, reloaded, trained, without

pytestmark = pytest.mark.lengthy


@pytest.fixture(
    scope="module", params=[(0, 0), (1, 200), (2, 30), ("events", 0), ("events", 150)], ids=str
)
def case(request):
    seed, delay = request.param
    if seed == "events":
        seed, rows = 3, events(2500)
        rows[1200:1500] = without(rows[1200:1500], "card", "note", "at")
    else:
        rows = messy(9000 if seed == 0 else 2500, seed)
    parameters = {"n_hidden": 48, "label_delay": delay, "seed": seed}
    model = trained(rows, **parameters)
    assert model_of(model).describe().merges
    return rows, parameters, answers(model, rows[-100:])


def test_any_split_into_calls(case):
    rows, parameters, expected = case
    model, rng, start = StarELMClassifier(**parameters), random.Random(0), 0
    while part := rows[start : (start := start + rng.choice([1, 2, 31, 257, 1500]))]:
        learn(model, part)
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
            model_of(model).describe()
        model.learn_one(x, y)
    assert answers(model, rows[-100:]) == expected


def test_an_answer_lends_its_columns_only_while_the_tables_stand_still():
    rows, model = events(2500), StarELMClassifier(n_hidden=48, seed=3)
    rows = [({k: v for k, v in x.items() if isinstance(v, str | float)}, y) for x, y in rows]
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)
        model.learn_one(x, y)
    twice = trained([row for row in rows for _ in range(2)], n_hidden=48, seed=3)
    assert answers(model, rows[-100:]) == answers(twice, rows[-100:])


@pytest.mark.parametrize(
    "copy_of",
    [
        reloaded,
        lambda m: pickle.loads(pickle.dumps(m)),
        copy.deepcopy,
    ],
    ids=["file", "pickle", "deepcopy"],
)
def test_a_copy_at_any_row(case, copy_of):
    rows, parameters, expected = case
    stops = {*range(8), *random.Random(0).sample(range(len(rows)), 10)}
    model = StarELMClassifier(**parameters)
    for n, (x, y) in enumerate(rows):
        model = copy_of(model) if n in stops else model
        model.learn_one(x, y)
    assert answers(model, rows[-100:]) == expected


def test_any_split_of_the_observed_rows(case):
    rows, parameters, _ = case
    models = trained(rows[:700], **parameters), trained(rows[:700], **parameters)
    observe(models[0], rows[700:2000])
    for x, _ in rows[700:2000]:
        models[1].observe_one(x)
    assert model_of(models[0]).changes() == model_of(models[1]).changes()
    assert answers(models[0], rows[-100:]) == answers(models[1], rows[-100:])


def test_a_snapshot_answers_as_its_model(case):
    rows, parameters, _ = case
    model, probes = trained(rows[:2000], **parameters), [x for x, _ in rows[2000:2400]]
    scorer = serving.load_snapshot(serving.dump_snapshot(model_of(model).scorer()))
    found = scorer.answer(scorer.reader.rows(probes))
    assert found.decisions == [model.predict_one(x) for x in probes]
    assert found.probabilities.tolist() == [
        list(model.calibrated_proba_one(x).values()) for x in probes
    ]
