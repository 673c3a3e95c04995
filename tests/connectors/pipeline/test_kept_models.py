"""Kept models share their tables, and each still comes back whole."""

import random

import pytest

from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event
from connectors.pipeline.settings import ModelSettings
from connectors.pipeline.state import models
from connectors.pipeline.state.rollback import roll_back
from connectors.pipeline.state.saved_learner import kept_model
from connectors.pipeline.state.store import StateStore
from stream_elm import serving
from tests.support.streams import feed

pytestmark = pytest.mark.lengthy

MODEL = ModelSettings(n_hidden=8, seed=0)


def keyed(keys, flipped=False):
    return [Event(None, {"card": f"card-{k}"}, 0, (k % 5 == 0) != flipped) for k in keys]


def risks(model):
    rows = [event.attributes for event in keyed(range(0, 3000, 7))]
    model = model.without_history()  # which is kept apart, and is never rolled back
    return model.answer(model.reader.rows(rows)).probabilities.tolist()


def stored_bytes(store, table):
    return store.db.execute(f"SELECT sum(length(data)) FROM {table}").fetchone()[0]


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    monkeypatch.setattr(models, "wall_time", lambda: now[0])
    return now


def test_every_kept_model_has_its_own_profiles_through_thinning_and_rollbacks(tmp_path, clock):
    rng, expected = random.Random(0), {}
    for run in range(3):
        with StateStore(tmp_path) as store:
            running = Pipeline(MODEL, store=store)
            for _ in range(9):
                clock[0] += rng.choice([300, 5000, 70_000])
                feed(running, keyed(rng.choices(range(3000), k=400), flipped=run == 1), batch=400)
                running.checkpoint({})
                expected[clock[0]] = risks(running.learner.model)
            kept = [each for each in store.kept_models() if each.time in expected]
        clock[0] += 100_000
        chosen, _ = roll_back(tmp_path, kept[len(kept) // 2].time)
        expected[clock[0]] = expected[chosen.time]
    with StateStore(tmp_path) as store:
        kept = [each for each in store.kept_models() if each.time in expected]
        assert 10 < len(kept) < 27
        for each in kept:
            assert risks(kept_model(store, each)) == expected[each.time]


def test_a_checkpoint_costs_the_keys_that_changed(tmp_path, clock):
    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, store=store)
        feed(running, keyed([*range(1000)] * 3 + [*range(20_000)]), batch=4000)
        running.checkpoint({})
        whole = stored_bytes(store, "changes")
        for start in range(0, 500, 100):
            feed(running, keyed(range(start, start + 100)))
            running.checkpoint({})
        _, base, *changes = store.model()
        assert len(base) == whole
        assert 0 < sum(map(len, changes)) < whole / 10


def test_large_models_are_thinned_to_under_three_times_one(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(models, "_ROOM", 0)
    rng = random.Random(0)
    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, store=store)
        feed(running, keyed([*range(1000)] * 3 + [*range(20_000)]), batch=4000)
        for _ in range(12):
            clock[0] += 3_600_000
            feed(running, keyed(rng.sample(range(20_000), 1000)), batch=1000)
            running.checkpoint({})
            total = stored_bytes(store, "changes") + stored_bytes(store, "models")
            assert total < 3 * len(serving.dumps(running.learner.model))
        assert len(store.kept_models()) > 1
        assert risks(kept_model(store)) == risks(running.learner.model)
