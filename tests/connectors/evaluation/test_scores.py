import numpy as np
import pytest

from connectors.evaluation.scores import CURVE_BINS, AccuracyCurve


def test_the_curve_keeps_its_shape_as_its_bins_widen():
    curve = AccuracyCurve()
    for row in range(1, 20_001):
        curve.add(row, row <= 12_000 or row % 2 == 0)
    rows, shares = curve.rolling(1_600)
    assert len(rows) <= CURVE_BINS
    assert np.interp([6_000, 12_000, 12_800, 19_000], rows, shares) == pytest.approx(
        [1, 1, 0.75, 0.5]
    )
