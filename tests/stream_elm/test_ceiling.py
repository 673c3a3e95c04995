"""The ceiling on alerts holds from the latest events, and drops the least risky first."""

import pickle

import numpy as np
import pandas as pd
import pytest

from stream_elm import StarELMClassifier, serving
from stream_elm.decision.ceiling import LEAST_CREDIT, Ceiling
from stream_elm.serving import model_of

RATE = 0.02


def alerts_of(margins, rate=RATE):
    logits = np.column_stack([np.zeros(len(margins)), margins])
    ceiling = Ceiling.new(rate, positive=1)
    return (margins > ceiling.hold(logits, np.zeros(2))) & (margins > 0), ceiling


def stream(count, centre=0.0, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(centre, 1, count), "z": rng.normal(size=count)})
    return frame, frame.x + rng.normal(0, 0.5, count) > 1.2


@pytest.fixture
def model():
    model = StarELMClassifier(n_hidden=16, seed=1, positive_class=True, max_alert_rate=RATE)
    model.learn_many(*stream(3000))
    return model


def decisions(model, frame):
    given = []
    for x in frame.to_dict("records"):
        model.observe_one(x)
        given.append(model.predict_one(x))
    return np.array(given)


@pytest.mark.parametrize(
    "margins",
    [
        np.linspace(1, 9, 5000),
        np.full(5000, 3.0),
        np.random.default_rng(0).normal(0, 1, 5000) + 20 * (np.arange(5000) > 2500),
    ],
    ids=["rising", "equal", "sudden"],
)
def test_no_span_of_events_has_more_alerts_than_its_share_and_the_credit(margins):
    alerts, _ = alerts_of(margins)

    for span in (50, 1000):
        assert np.convolve(alerts, np.ones(span)).max() <= RATE * span + LEAST_CREDIT
    assert alerts.mean() > 0.9 * RATE


def test_the_window_is_that_of_a_plain_sort():
    margins = np.random.default_rng(0).normal(size=2345).round(1)

    _, ceiling = alerts_of(margins)

    np.testing.assert_array_equal(ceiling.ranked, np.sort(margins[-1000:]))


@pytest.mark.parametrize("rate", [0.002, RATE, 0.3])
def test_the_least_risky_are_dropped_first(rate):
    margins = np.random.default_rng(0).uniform(1, 2, 100_000)

    alerts, _ = alerts_of(margins, rate)

    assert alerts.mean() == pytest.approx(rate, rel=0.05)
    assert alerts[margins > 2 - rate / 2].mean() > 0.95
    assert alerts[margins < 2 - 2.5 * rate].mean() < 0.001


def test_it_holds_when_the_risks_rise_and_no_label_comes(model):
    flood, _ = stream(2000, centre=1.0, seed=1)
    assert model.predict_many(flood).mean() > 4 * RATE  # as held from labelled rows

    alerts = decisions(model, flood)

    assert 0.7 * RATE < alerts.mean() <= RATE + LEAST_CREDIT / 2000
    assert flood.x[alerts].median() > flood.x.quantile(0.95)


def test_it_adds_no_alert_that_the_objective_would_not_give(model):
    frame, _ = stream(3000, centre=-0.7, seed=1)
    assert not decisions(model, frame[frame.x.between(-1, -0.4) & (frame.z.abs() < 1)]).any()


def test_a_frame_gets_the_decisions_that_its_rows_would_get(model):
    flood, _ = stream(1500, centre=1.0, seed=1)
    twin = pickle.loads(pickle.dumps(model))

    twin.observe_many(flood)

    assert twin.predict_many(flood).tolist() == decisions(model, flood).tolist()


def test_the_decision_is_the_largest_probability_over_its_threshold(model):
    for x in stream(300, centre=1.0, seed=1)[0].to_dict("records"):
        model.observe_one(x)
        calibrated = model.calibrated_proba_one(x)
        best = max(calibrated, key=lambda label: calibrated[label] / model.thresholds[label])
        shifted = model.predict_proba_one(x)
        assert model.predict_one(x) == best == max(shifted, key=shifted.get)


def test_a_saved_model_goes_on_alike(model):
    flood, _ = stream(2400, centre=1.0, seed=1)
    decisions(model, flood[:1200])
    twin = pickle.loads(pickle.dumps(model))

    assert decisions(twin, flood[1200:]).tolist() == decisions(model, flood[1200:]).tolist()


def test_a_snapshot_reads_the_cut_and_does_not_move_it(model):
    flood, _ = stream(3000, centre=1.0, seed=1)
    model.observe_many(flood[:1500])
    scorer = serving.load_snapshot(serving.dump_snapshot(model_of(model).scorer()))
    batch = scorer.reader.frame(flood[1500:])

    first = scorer.answer(batch).decisions

    assert np.mean(first) == pytest.approx(RATE, abs=0.01)
    assert scorer.answer(batch).decisions == first


def test_a_caller_that_stops_observing_goes_back_to_the_labelled_rows(model):
    model.observe_many(stream(1100, centre=3.0, seed=1)[0])
    calm, labels = stream(6000, seed=2)
    assert model.predict_many(calm).mean() < RATE / 4

    model.learn_many(calm, labels)

    assert model.predict_many(calm).mean() == pytest.approx(RATE, abs=0.01)
