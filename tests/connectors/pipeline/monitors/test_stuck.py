import numpy as np
import pytest

from connectors.pipeline.monitors.stuck import StuckDetector

rng = np.random.default_rng(0)
HEALTHY = {
    "constant": np.full(5000, 7.0),
    "rare flag": (rng.random(100_000) < 0.002).astype(float),
    "zero every night": np.where(np.arange(20_000) % 2000 < 1000, 0, rng.random(20_000)),
    "changed once": np.repeat([1.0, 2.0], [10, 5000]),
}


def test_a_frozen_sensor_is_flagged_until_it_moves():
    detector = StuckDetector()
    detector.update(np.arange(500.0))
    detector.update(np.full(99, 3.0))
    assert not detector.stuck
    detector.update(np.array([3.0]))
    assert detector.stuck
    detector.update(np.array([4.0]))
    assert not detector.stuck


@pytest.mark.parametrize("values", HEALTHY.values(), ids=HEALTHY)
def test_runs_that_are_usual_for_an_attribute_are_not_flagged(values):
    detector = StuckDetector()
    for block in np.split(values, range(100, len(values), 100)):
        detector.update(block)
        assert not detector.stuck


def test_an_outage_long_ago_does_not_excuse_the_next():
    detector = StuckDetector()
    for values in (np.arange(500.0), np.zeros(1000), np.arange(2.0), np.arange(1e6), np.ones(100)):
        detector.update(values)
    assert detector.stuck
