"""Compares two samples of a number, and finds the linear map from one to the other."""

import numpy as np

from stream_elm.guard.rules import LinearMap
from stream_elm.kernels.arrays import Floats

SHARES = np.linspace(0.05, 0.95, 19)  # at which two samples' quantiles are compared
END_VALUES = 8  # that give a sample's level at its start or its end

# Distances, in spreads. A map must leave the samples this close, and each sample must be steady:
# its two halves must be this close.
CLOSE = 0.25
STEADY = 0.4
STEEPEST = 1e15  # no two units are further apart
SLOPE_NOISE = 1.15  # two estimates of a slope agree if their ratio is within this


def distance(old: Floats, new: Floats) -> float:
    """Return the mean gap between two samples' quantiles, in units of the old one's spread."""
    of_old = np.quantile(old, SHARES)
    gap = np.abs(np.quantile(new, SHARES) - of_old).mean()
    spread = of_old.std() or old.std()
    return float(gap / spread) if spread else (np.inf if gap else 0.0)


def is_steady(sample: Floats) -> bool:
    half = len(sample) // 2
    return distance(sample[:half], sample[half:]) <= STEADY


def usual_step(sample: Floats) -> float:
    """Return the mean distance from one value to the next."""
    return float(np.abs(np.diff(sample)).mean())


def carries_on(old: Floats, new: Floats) -> bool:
    """Return whether a number that moves in small steps goes on as it was, in the new sample."""
    step = usual_step(old[-len(new) :])
    moves_slowly = 4 * step < np.ptp(np.quantile(old, SHARES))
    gap = abs(np.median(new[:END_VALUES]) - np.median(old[-END_VALUES:]))
    has_like_steps = step / 2 <= usual_step(new) <= 2 * step
    return bool(moves_slowly and has_like_steps and gap <= 2 * END_VALUES * step)


def fits(old: Floats, new: Floats, linear_map: LinearMap) -> bool:
    """Return whether a map makes the new sample like the old, or a sequel to it."""
    if not 1 / STEEPEST < linear_map.slope < STEEPEST:
        return False
    mapped = linear_map.slope * new + linear_map.intercept
    return distance(old, mapped) <= CLOSE or carries_on(old, mapped)


def map_back(old: Floats, new: Floats) -> LinearMap | None:
    """Return the map that takes the new sample to the scale of the old, if one is clear."""
    if is_steady(old) and is_steady(new):
        candidates = _maps_between_quantiles(old, new)
        return next((each for each in candidates if fits(old, new, each)), None)

    # A number that wanders has no usual values. But it cannot have gone far in one step.
    first = np.median(new[:END_VALUES])
    if not first:
        return None
    ratio = LinearMap(float(np.median(old[-END_VALUES:]) / first))
    return ratio if fits(old, new, ratio) else None


def _maps_between_quantiles(old: Floats, new: Floats) -> list[LinearMap]:
    """Return the maps that could match two samples, the simplest first."""
    of_old = np.quantile(old, SHARES)
    of_new = np.quantile(new, SHARES)
    if not (of_old.std() and of_new.std()):
        return []
    slope = float(of_old.std() / of_new.std())
    intercept = float(of_old.mean() - slope * of_new.mean())
    ratio = float(np.exp(_mean_log_size(old) - _mean_log_size(new)))

    maps = []
    if _agree(slope, ratio) or abs(intercept) <= CLOSE * of_old.std():
        maps.append(LinearMap(ratio))
    if _agree(slope, 1):
        maps.append(LinearMap(1.0, float(of_old.mean() - of_new.mean())))
    return [*maps, LinearMap(slope, intercept)]


def _mean_log_size(sample: Floats) -> float:
    return float(np.log(np.quantile(np.abs(sample[sample != 0]), SHARES)).mean())


def _agree(slope: float, other: float) -> bool:
    return 1 / SLOPE_NOISE <= slope / other <= SLOPE_NOISE
