"""The operating point, of the Star-ELM and of any wrapped classifier."""

import numpy as np
import pytest
from river import forest, linear_model, naive_bayes, optim
from sklearn.metrics import balanced_accuracy_score, f1_score

from stream_elm import KDEThreshold, StarELMClassifier
from tests.support.rows import prequential

pytestmark = pytest.mark.lengthy

MAKERS = {
    "star": lambda **goal: StarELMClassifier(seed=1, **goal),
    "wrapped": lambda **goal: KDEThreshold(naive_bayes.GaussianNB(), **goal),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def overlapping(shares, count=6000):
    """Class `k` is a unit Gaussian at `1.5·k`."""
    rng = np.random.default_rng(0)
    labels = rng.choice(len(shares), count, p=shares).tolist()
    return [({"a": 1.5 * y + rng.normal(), "b": rng.normal()}, y) for y in labels]


def outcome(model, rows):
    return [y for _, y in rows[2000:]], prequential(model, rows)[2000:]


@pytest.mark.parametrize("shares", [(0.95, 0.05), (0.85, 0.12, 0.03)])
@pytest.mark.slow
def test_each_objective_wins_on_its_own_measure(make, shares):
    rows = overlapping(shares)
    runs = {name: outcome(make(objective=name), rows) for name in ("accuracy", "balanced", "f1")}
    balanced = {name: balanced_accuracy_score(*run) for name, run in runs.items()}
    f1 = {name: f1_score(*run, average="macro") for name, run in runs.items()}
    plain = {name: np.mean(np.equal(*run)) for name, run in runs.items()}
    assert balanced["balanced"] > balanced["accuracy"] + 0.05
    assert f1["f1"] > max(f1["accuracy"], f1["balanced"])
    assert plain["accuracy"] == max(plain.values())


def test_on_even_classes_the_default_costs_under_half_a_point():
    rows = overlapping((0.5, 0.5), 12_000)
    hits = [
        np.mean(np.equal(*outcome(MAKERS["star"](objective=o), rows)))
        for o in ("balanced", "accuracy")
    ]
    assert hits[0] > hits[1] - 0.005


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.7, 0.2, 0.1)])
def test_the_decision_is_the_largest_probability_over_its_threshold(make, shares):
    model, rows = make(), overlapping(shares, 1500)
    prequential(model, rows)
    assert sum(model.thresholds.values()) == pytest.approx(1)
    assert model.thresholds[len(shares) - 1] < model.thresholds[0]
    for x, _ in rows[:300]:
        chances = model.calibrated_proba_one(x)
        assert model.predict_one(x) == max(chances, key=lambda y: chances[y] / model.thresholds[y])


def test_the_probabilities_are_calibrated():
    model, rows = MAKERS["star"](), overlapping((0.9, 0.1), 10_000)
    prequential(model, rows[:6000])
    chances = np.array([model.calibrated_proba_one(x)[1] for x, _ in rows[6000:]])
    labels = np.array([y for _, y in rows[6000:]])
    for low, high in [(0, 0.1), (0.1, 0.4), (0.4, 1)]:
        band = (low <= chances) & (chances < high)
        assert chances[band].mean() == pytest.approx(labels[band].mean(), abs=0.1)


def test_a_fixed_cut_can_be_moved_at_any_time(make):
    model = make(positive_class=1, cut=0.3)
    prequential(model, overlapping((0.9, 0.1), 500))
    assert model.thresholds[1] == pytest.approx(0.3)
    model.cut = 0.8
    assert model.thresholds[1] == pytest.approx(0.8)
    with pytest.raises(ValueError, match="cut must"):
        model.cut = 2
    assert model.cut == 0.8


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.6, 0.3, 0.1)])
def test_a_ceiling_holds_the_share_of_alerts(make, shares):
    _, predictions = outcome(make(positive_class=1, max_alert_rate=0.05), overlapping(shares))
    assert 0.02 < predictions.count(1) / len(predictions) < 0.06


def test_f1_can_be_about_the_common_class(make):
    rows = overlapping((0.2, 0.8))
    named, default = (outcome(make(objective="f1", positive_class=p), rows) for p in (1, None))
    assert f1_score(*named, pos_label=1) > f1_score(*default, pos_label=1)
    assert f1_score(*named, pos_label=0) < f1_score(*default, pos_label=0)


@pytest.mark.parametrize(
    "plain",
    [forest.ARFClassifier(5, seed=1), linear_model.LogisticRegression(optim.SGD(0.05))],
    ids=["forest", "linear"],
)
def test_the_wrapper_lifts_a_rare_class_and_leaves_the_learning_alone(plain):
    rows = [(x, bool(y)) for x, y in overlapping((0.95, 0.05), 4000)]
    wrapped = KDEThreshold(plain.clone())
    scores = [balanced_accuracy_score(*outcome(model, rows)) for model in (plain, wrapped)]
    assert scores[1] > scores[0] + 0.1
    assert wrapped.calibrated_proba_one(rows[0][0]) == plain.predict_proba_one(rows[0][0])
