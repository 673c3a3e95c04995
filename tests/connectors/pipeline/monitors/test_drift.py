import numpy as np
import pytest
from scipy import signal, stats

from connectors.pipeline.monitors.distance import distance, encode, level
from connectors.pipeline.monitors.drift import WINDOW, DriftDetector


def gaussian(mean=0, spread=1):
    return lambda rng, n: rng.normal(mean, spread, n)


def categories(*shares, prefix="c"):
    codes = encode([f"{prefix}{number}" for number in range(len(shares))])
    return lambda rng, n: rng.choice(codes, n, p=np.divide(shares, sum(shares)))


def wandering(rng, n):
    return 50 + signal.lfilter([0.14], [1, -0.99], rng.normal(size=n))


def unique_ids(rng, n):
    return encode([f"id-{number}" for number in rng.integers(2**62, size=n)])


STATIONARY = {
    "gaussian": gaussian(),
    "counts": lambda rng, n: rng.poisson(1, n).astype(float),
    "constant": lambda rng, n: np.ones(n),
    "categories": categories(5, 3, 1),
    "many categories": categories(*1 / np.arange(1, 1000)),
    "unique ids": unique_ids,
    "wandering": wandering,
    "epoch seconds": lambda rng, n: 1.7e9 + rng.random(n).cumsum(),
}
CHANGES = {
    "mean": (gaussian(), gaussian(mean=0.7)),
    "spread": (gaussian(), gaussian(spread=2)),
    "share": (categories(1, 1), categories(3, 1)),
    "rare share": (categories(99, 1), categories(88, 12)),
    "renamed": (categories(*[1] * 100), categories(*[1] * 100, prefix="new")),
    "numbers to text": (gaussian(), categories(1, 1)),
    "text to numbers": (categories(1, 1), gaussian()),
    "units of a wandering value": (wandering, lambda rng, n: 1000 * wandering(rng, n)),
}


@pytest.mark.parametrize("seed", range(10))
def test_the_distance_between_numbers_is_kuipers_statistic(seed):
    rng = np.random.default_rng(seed)
    recent, reference = (np.sort(rng.normal(rng.normal(), size=n).round(1)) for n in (50, 120))
    sides = [stats.ks_2samp(recent, reference, side).statistic for side in ("less", "greater")]
    assert distance(recent, reference) == pytest.approx(sum(sides))


def test_missing_values_are_left_out_and_text_that_spells_a_number_is_one():
    missing = [None, float("nan"), float("inf"), "-inf"]
    assert encode(["3.5", True, *missing]).tolist() == [3.5, 1]
    assert encode(["3.5", "red", "N/A", *missing]).tolist() == [3.5, level("red")]


@pytest.mark.parametrize("source", STATIONARY.values(), ids=STATIONARY)
def test_a_stationary_stream_raises_no_alarm(source):
    detector = DriftDetector()
    detector.update(source(np.random.default_rng(1), 30_000))
    assert detector.alarms == 0
    assert 0 <= detector.score <= 1


@pytest.mark.parametrize(("before", "after"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_flagged_within_two_windows(before, after):
    rng, detector = np.random.default_rng(2), DriftDetector()
    detector.update(before(rng, 10_300))
    assert not detector.drifting
    detector.update(after(rng, 2 * WINDOW))
    assert (detector.drifting, detector.alarms) == (True, 1)


def test_a_lasting_change_becomes_the_new_normal_and_the_next_is_seen_too():
    rng, detector = np.random.default_rng(3), DriftDetector()
    detector.update(rng.normal(0, 1, 10_000))
    detector.update(rng.normal(5, 1, 3000))
    assert detector.drifting
    assert detector.score > 0.5
    detector.update(rng.normal(5, 1, 10_000))
    assert (detector.drifting, detector.alarms) == (False, 1)
    detector.update(rng.normal(6, 1, 1000))
    assert (detector.drifting, detector.alarms) == (True, 2)


def test_extreme_values_leave_the_score_finite():
    detector = DriftDetector()
    with np.errstate(all="raise"):
        detector.update(encode([1.7e308, -(10**400), 0] * 2000))
    assert detector.score < 0.05
