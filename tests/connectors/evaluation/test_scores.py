import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from connectors.evaluation.scores import CURVE_BINS, Curve, Ranking


@pytest.mark.parametrize("scale", [1, 1e-6])
@pytest.mark.parametrize("positive", [True, False])
def test_average_precision_is_scikit_learns(positive, scale):
    rng = np.random.default_rng(1)
    labels = rng.random(3_000) < 0.05
    shares = scale / (1 + np.exp(-rng.normal(2.0 * labels - 2)))
    ranking = Ranking()
    for label, share in zip(labels.tolist(), shares.tolist(), strict=True):
        ranking.add(label, {"true": share, "false": 1 - share})
    expected = average_precision_score(labels == positive, shares if positive else -shares)
    assert ranking.average_precision(positive) == pytest.approx(expected, abs=1e-3)


def test_the_curve_keeps_its_shape_as_its_bins_widen():
    curve = Curve()
    for row in range(1, 20_001):
        curve.add(row, row <= 12_000 or row % 2 == 0)
    rows, shares = curve.rolling(1_600)
    assert len(rows) <= CURVE_BINS
    assert np.interp([6_000, 12_000, 12_800, 19_000], rows, shares) == pytest.approx(
        [1, 1, 0.75, 0.5]
    )
