"""The figures of a ranking, beside scikit-learn's on all the rows."""

import pickle

import numpy as np
import pytest
from sklearn import metrics

from connectors.evaluation import ranking
from connectors.evaluation.ranking import ALERT_RATES, ScoreRanking
from connectors.evaluation.scores import RankedAnswers


def rows(count, share=0.05):
    """Labels, and calibrated probabilities of them."""
    rng = np.random.default_rng(1)
    labels = rng.random(count) < share
    odds = share / (1 - share) * np.exp(2 * rng.normal(2.0 * labels) - 2)
    return labels, odds / (1 + odds)


def ranked(labels, scores):
    found = ScoreRanking()
    for label, score in zip(labels.tolist(), scores.tolist(), strict=True):
        found.add(score, label)
    return found


@pytest.mark.parametrize(
    "scale", [lambda p: p, lambda p: p * 1e-20, lambda p: p.round(1), lambda p: 1e6 - 1 / p]
)
def test_the_figures_are_exact_on_any_scale_and_with_ties(scale):
    labels, scores = rows(3_000)
    scores = scale(scores)
    found = ranked(labels, scores)
    tally = found.tally()
    assert tally.roc_auc() == pytest.approx(metrics.roc_auc_score(labels, scores))
    precision = metrics.average_precision_score(labels, scores)
    assert tally.average_precision() == pytest.approx(precision)
    loss = pytest.approx(metrics.log_loss(labels, scores)) if scores.max() <= 1 else None
    assert found.log_loss() == loss

    for rate in ALERT_RATES:
        point = tally.at_alert_rate(rate)
        cuts = [cut for cut in set(scores) if np.mean(scores >= cut) <= rate]
        assert point["cut"] == min(cuts, default=None)
        if cuts:
            flagged = scores >= point["cut"]
            assert point["alerts"] == flagged.sum()
            assert point["precision"] == metrics.precision_score(labels, flagged)
            assert point["recall"] == metrics.recall_score(labels, flagged)


@pytest.mark.parametrize("order", [lambda scores: slice(None), np.argsort])
def test_a_long_stream_is_scored_closely_in_flat_memory(order):
    labels, scores = rows(6 * ranking.EXACT_SCORES, share=0.002)
    found = ranked(labels[order(scores)], scores[order(scores)])
    tally = found.tally()
    assert len(pickle.dumps(found)) < 33 * ranking.EXACT_SCORES
    assert tally.roc_auc() == pytest.approx(metrics.roc_auc_score(labels, scores), abs=1e-4)
    precision = metrics.average_precision_score(labels, scores)
    assert tally.average_precision() == pytest.approx(precision, abs=1e-4)
    for point in map(tally.at_alert_rate, ALERT_RATES):
        assert point["alerts"] == np.sum(scores >= point["cut"])
        assert point["alerts"] == pytest.approx(point["rate"] * len(labels), rel=0.01)
    predicted, observed = tally.calibration(least=50)
    assert len(predicted) > 3
    assert observed == pytest.approx(predicted, rel=0.3)


def test_a_band_that_cries_wolf_is_not_left_out():
    found = ranked(np.arange(100) == 0, np.where(np.arange(100) < 50, 0.001, 0.5))
    assert np.concatenate(found.tally().calibration(least=5)) == pytest.approx([0.5, 0.01])


def test_one_class_alone_has_no_ranking():
    assert ranked(np.ones(5, bool), np.arange(5.0)).tally() is None


@pytest.mark.parametrize(("classes", "named"), [("ab", None), ("abc", "c")])
def test_any_class_may_be_the_positive_one(classes, named):
    rng = np.random.default_rng(1)
    shares = rng.dirichlet(np.ones(len(classes)), 500)
    labels = [str(rng.choice(list(classes), p=row)) for row in shares]
    odds = RankedAnswers(named)
    for label, row in zip(labels, shares.tolist(), strict=True):
        odds.add(label, dict(zip(classes, row, strict=True)))
    assert odds.log_loss() == pytest.approx(metrics.log_loss(labels, shares))
    for positive in named or classes:
        truth, own = np.equal(labels, positive), shares[:, classes.index(positive)]
        expected = metrics.average_precision_score(truth, own)
        assert odds.ranking(positive).tally().average_precision() == pytest.approx(expected)
