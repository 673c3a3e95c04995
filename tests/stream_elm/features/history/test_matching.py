"""Which history a row gets in Python, where it is observed, predicted and learned by value."""

import random
import warnings

import numpy as np
import pandas as pd
import pytest

from stream_elm.features import observed as held
from stream_elm.serving import FORM, HISTORY, model_of
from tests.support.keyed import new_model, observed, payments, run
from tests.support.rows import reloaded, saved, stream

pytestmark = pytest.mark.lengthy

ROWS = payments(1500, cards=60)
XS = [x for x, _ in ROWS]


def n_events(model):
    return model_of(model).describe().history.events


def history_entries(entries):
    _, features, values = entries.trimmed()
    is_history = features & FORM == HISTORY
    return features[is_history].tolist(), values[is_history].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_no_entry_depends_on_a_later_event(seed):
    rng = random.Random(seed)
    cut = rng.choice([5, 100, 300, 700, 1100])
    other_future = [x for x, _ in payments(300, seed=seed + 1, cards=rng.choice([3, 500]))]

    def entries_of_the_past(future):
        model = model_of(new_model())
        answered = model.observe(model.reader.rows(XS[:cut] + future))
        return history_entries(answered.entries.part(0, cut))

    assert entries_of_the_past(XS[cut:]) == entries_of_the_past(other_future)
    assert entries_of_the_past([])[0]


def test_a_row_is_the_same_before_and_after_it_is_observed_until_it_is_learned():
    model = observed(XS[:300])
    x, y = ROWS[300]
    before = model.describe_one(x)
    for each in XS[300:400]:
        model.observe_one(each)
    assert model.describe_one(dict(reversed(x.items()))) == before
    model.learn_one(x, y)
    assert model.describe_one(x) != before
    assert n_events(model) == 400


def test_of_equal_rows_the_latest_is_answered_and_the_oldest_is_learned():
    x = {"card": "c1"}
    model = observed([x] * 300)
    live = model_of(model)
    answered = []
    for _ in range(3):
        model.observe_one(x | {"n": 1})
        answered.append(history_entries(live.derive(live.reader.rows([x | {"n": 1}])).entries))
    assert answered[0] != answered[1] != answered[2]
    for expected in answered:
        model.learn_one(x | {"n": 1}, True)
        assert history_entries(live.trainer.window.log.latest(1).entries) == expected
    assert n_events(model) == 303


def test_a_row_that_was_not_observed_counts_once_and_is_learned_without_a_past():
    model = new_model()
    run(model, ROWS[:600], delay=0, observes=False)
    assert model.describe_one(XS[600]) == observed(XS[:600]).describe_one(XS[600])
    assert history_entries(model_of(model).trainer.window.log.all().entries) == ([], [])


@pytest.mark.parametrize("parameters", [{"label_delay": 100}, {"label_delay": "auto"}])
def test_frames_rows_and_a_save_at_any_point_give_the_same_model(parameters):
    rng = random.Random(0)
    by_row, by_frame = new_model(**parameters), new_model(**parameters)
    frame, labels = pd.DataFrame(XS), [y for _, y in ROWS]
    n_observed = n_learned = 0
    while n_observed < len(ROWS):
        new = slice(n_observed, n_observed + rng.choice([1, 7, 300]))
        due = slice(n_learned, max(0, new.stop - 100))
        for x in XS[new]:
            by_row.observe_one(x)
        by_frame.observe_many(frame[new])
        if n_learned > 1:
            found = by_frame.calibrated_proba_many(frame[new])[False].tolist()
            assert found == [by_row.calibrated_proba_one(x)[False] for x in XS[new]]
        for x, y in ROWS[due]:
            by_row.learn_one(x, y)
        by_frame.learn_many(frame[due], labels[due])
        by_frame = reloaded(by_frame)
        n_observed, n_learned = new.stop, due.stop
    assert saved(by_frame) == saved(by_row)


def test_predicting_changes_nothing():
    model = new_model(label_delay=50)
    run(model, ROWS[:600], delay=50)
    before = saved(model)
    for x in XS[500:700]:
        model.debug_one(x), model.predict_one(x), model.describe_one(x)
    assert saved(model) == before


@pytest.mark.parametrize("rows", [ROWS[:900], stream(900)], ids=["keys", "numbers"])
def test_observing_on_predict_counts_equal_calls_once(rows):
    explicit = new_model(label_delay="auto", observe_on_predict=True)
    implicit = explicit.clone()
    run(explicit, rows, delay=200)
    for n, (x, _) in enumerate(rows):
        implicit.predict_one(x), implicit.predict_proba_one(x), implicit.explain_one(x)
        if n >= 200:
            implicit.learn_one(*rows[n - 200])
    assert saved(implicit) == saved(explicit)
    assert model_of(implicit).trainer.schedule.observed == 900
    assert (implicit.label_delay, model_of(implicit).label_delay) == ("auto", 200)


def test_a_row_that_comes_again_after_it_was_learned_is_a_new_event():
    model = new_model(observe_on_predict=True)
    for _ in range(5):
        model.predict_one({"card": "c1"})
        model.learn_one({"card": "c1"}, True)
    assert n_events(model) == 5


@pytest.mark.parametrize("rows", [ROWS[:500], stream(500)], ids=["keys", "numbers"])
@pytest.mark.parametrize(
    ("label_delay", "delay", "n_warnings"), [(0, 50, 1), (0, 0, 0), (50, 50, 0), ("auto", 50, 0)]
)
def test_it_warns_once_if_rows_come_back_late_unannounced(rows, label_delay, delay, n_warnings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(new_model(label_delay=label_delay), rows, delay)
    assert ["50 rows late, but label_delay is 0" in str(w.message) for w in caught] == [
        True
    ] * n_warnings


def test_rows_that_never_come_back_take_bounded_room(monkeypatch):
    monkeypatch.setattr(held, "MOST_ROWS", 500)
    monkeypatch.setattr(held, "MOST_ENTRIES", 3000)
    monkeypatch.setattr(held, "LEAST_ROOM", 64)
    rows = model_of(observed(XS)).features.observed
    assert len(rows.waiting.lines) == 500
    assert 2900 < len(rows.waiting.values) <= 3000
    assert len(rows._arrays.lines) < 800
    assert np.diff(rows.waiting.starts)[[0, -1]].astype(bool).tolist() == [False, True]
