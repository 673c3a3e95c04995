import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from connectors.pipeline.monitors.monitors import Monitors
from connectors.pipeline.monitors.ranking import BLOCK_LABELS, BLOCKS, LEAST_LABELS
from tests.support.metrics import answer


def stream(seed, count, centre=-6.0):
    """Calibrated probabilities, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    chances = expit(rng.normal(centre, 2, count))
    return chances, rng.random(count) < chances


def feed(monitors, chances, labels, weights=None, classes=(False, True)):
    for start in range(0, len(labels), 500):
        part = slice(start, start + 500)
        decisions, marks = answer(monitors, [{}] * len(labels[part]), chances[part], None, classes)
        named = [classes[label] for label in labels[part].tolist()]
        monitors.scored(named, decisions, named, marks, 1 if weights is None else weights[part])
    return monitors.report()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_equal_scikit_learns(seed, weighted):
    chances, labels = stream(seed, 20_000)
    weights = np.random.default_rng(seed).integers(0, 10, len(labels)) if weighted else None
    ranking = feed(Monitors(True), chances, labels, weights).ranking

    expected = {"y_true": labels, "y_score": chances, "sample_weight": weights}
    assert ranking.roc_auc == pytest.approx(roc_auc_score(**expected), abs=2e-4)
    assert ranking.average_precision == pytest.approx(average_precision_score(**expected), abs=3e-3)
    assert ranking.predicted_rate == pytest.approx(np.average(chances, weights=weights))
    assert ranking.observed_rate == pytest.approx(np.average(labels, weights=weights))


def test_ties_and_certainties_are_scored_as_scikit_learn_scores_them():
    chances, labels = stream(0, 2000, centre=-2)
    chances = chances.round(1)
    ranking = feed(Monitors(True), chances, labels).ranking
    assert ranking.roc_auc == pytest.approx(roc_auc_score(labels, chances))
    assert ranking.average_precision == pytest.approx(average_precision_score(labels, chances))


def test_the_window_holds_enough_positives_in_fixed_memory_and_forgets():
    monitors = Monitors(True)
    good = feed(monitors, *stream(0, 60_000)).ranking
    size = len(monitors.dump()["monitors"])
    chances, labels = stream(1, 60_000)
    broken = feed(monitors, chances[::-1], labels).ranking

    assert good.roc_auc > 0.85
    assert broken.roc_auc == pytest.approx(0.5, abs=0.05)
    assert 1 <= broken.positives / (BLOCKS * BLOCK_LABELS) < 1.25
    assert len(monitors.dump()["monitors"]) < 1.05 * size


def test_too_few_positives_give_no_figure_but_the_alert_rate_needs_no_label():
    labels = np.arange(1000) < LEAST_LABELS - 1
    report = feed(Monitors("true"), labels * 0.9, labels)
    assert report.ranking is None
    assert (report.positive_class, report.alert_rate) == (True, pytest.approx(labels.mean()))

    monitors = Monitors("fraud")
    answer(monitors, [{}] * 4, [0, 0, 0, 1], classes=("fair", "fraud"))
    assert monitors.report().alert_rate == 0.25


@pytest.mark.parametrize("rare_first", [False, True])
def test_with_none_named_the_rarer_class_is_the_positive(rare_first):
    chances, labels = stream(0, 5000, centre=-4)
    if rare_first:
        report = feed(Monitors(), 1 - chances, ~labels, classes=("rare", "usual"))
    else:
        report = feed(Monitors(), chances, labels, classes=("usual", "rare"))
    assert report.positive_class == "rare"
    expected = average_precision_score(labels, chances)
    assert report.ranking.average_precision == pytest.approx(expected, abs=3e-3)


def test_naming_the_other_class_at_a_restart_turns_the_window_and_the_pending_marks():
    chances, labels = stream(0, 3000, centre=-3)
    before = Monitors(False)
    feed(before, chances[:2000], labels[:2000])
    decisions, marks = answer(before, [{}] * 1000, chances[2000:])

    after = Monitors.restore(before.dump().get, positive_class=True)
    after.scored(labels[2000:].tolist(), decisions, decisions, marks)
    ranking = after.report().ranking
    expected = average_precision_score(labels, chances)
    assert ranking.average_precision == pytest.approx(expected, abs=3e-3)
    assert ranking.predicted_rate == pytest.approx(chances.mean())
