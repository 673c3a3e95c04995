import numpy as np
import pytest
from scipy import signal, stats

from connectors.pipeline.monitors.distance import FIRST_LEVEL, distance, sample_of
from connectors.pipeline.monitors.drift import WINDOW, DriftDetector
from stream_elm.serving import Reader


def encode(values):
    return sample_of(Reader().rows([{"x": value} for value in values]).columns()["x"])


def gaussian(mean=0, spread=1):
    return lambda rng, n: rng.normal(mean, spread, n)


def categories(*shares, prefix="c"):
    codes = encode([f"{prefix}{number}" for number in range(len(shares))])
    return lambda rng, n: rng.choice(codes, n, p=np.divide(shares, sum(shares)))


def wandering(rng, n):
    return 50 + signal.lfilter([0.14], [1, -0.99], rng.normal(size=n))


def unique_ids(rng, n):
    return encode([f"id-{number}" for number in rng.integers(2**62, size=n)])


def bursts(reading):
    """200 machines, each of which uploads 40 readings at once."""
    return lambda rng, n: reading(rng, np.repeat(rng.integers(200, size=n // 40), 40))


STATIONARY = {
    "types in bursts": bursts(lambda rng, machine: encode(list("abc"))[machine % 3]),
    "ids in bursts": bursts(lambda rng, machine: encode([f"m{n}" for n in range(200)])[machine]),
    "sensors in bursts": bursts(lambda rng, machine: rng.normal(3 * np.sin(machine))),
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
    number, level = encode(["3.5", "red", "N/A", *missing])
    assert number == 3.5
    assert level == encode(["red"]) >= FIRST_LEVEL


@pytest.mark.parametrize("source", STATIONARY.values(), ids=STATIONARY)
def test_a_stationary_stream_raises_no_alarm(source):
    detector = DriftDetector()
    detector.update(source(np.random.default_rng(1), 50_000))
    assert detector.alarms == 0
    assert 0 <= detector.score <= 1


@pytest.mark.parametrize(("before", "after"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_flagged_within_two_windows(before, after):
    rng, detector = np.random.default_rng(2), DriftDetector()
    detector.update(before(rng, 10_300))
    assert not detector.drifting
    detector.update(after(rng, 2 * WINDOW))
    assert (detector.drifting, detector.alarms) == (True, 1)


def test_values_that_come_in_clumps_need_two_odd_windows_in_a_row():
    rng, detector = np.random.default_rng(4), DriftDetector()
    usual = STATIONARY["sensors in bursts"]
    detector.update(usual(rng, 50_000))
    for values in (rng.normal(9, 1, WINDOW), usual(rng, 2000), rng.normal(9, 1, WINDOW)):
        detector.update(values)
        assert not detector.alarms
    detector.update(rng.normal(9, 1, WINDOW))
    assert detector.alarms == 1


@pytest.mark.parametrize(("size", "pace", "comparisons"), [(4000, 1, 45), (500, 4, 64)])
def test_a_calm_stream_is_sampled_and_a_change_is_still_seen(size, pace, comparisons):
    rng, detector = np.random.default_rng(5), DriftDetector()
    for _ in range(100_000 // size):
        detector.update(rng.normal(0, 1, size), pace)
    assert (detector.comparisons, detector.alarms) == (comparisons, 0)
    detector.update(rng.normal(0.7, 1, 2000), pace)
    assert detector.drifting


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
