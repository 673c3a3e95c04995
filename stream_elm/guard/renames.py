"""Weighs the evidence that a new attribute is an old one under another name.

The new one must have taken the old one's place, and have its values. Where the old one went with
the other numbers of its row, or with its key's own past, the new one must do so too.
"""

from typing import NamedTuple

import numpy as np

from stream_elm.features.history.planning import repeats
from stream_elm.guard import cells, lines, samples
from stream_elm.guard.watch import NO_KEY, StreamWatch
from stream_elm.kernels.arrays import Floats, Ints, Mask
from stream_elm.rows.forms import FORM, LEVEL, NUMBER

LEAST_OLD_VALUES = 256  # that the old attribute must have had in all
LEAST_RECENT_VALUES = 32  # and among the latest rows
MOST_CANDIDATES = 32  # the nearest in value, that are judged further
USUAL_SHARE = 0.8  # of some rows: an attribute that is in this many belongs in such rows
# A succession is a key's next message, after one with the new name. This share of them must have
# the new name again, and there must be enough: more if the stream has messages of other sensors.
SUCCESSION_SHARE = 0.95
LEAST_SUCCESSIONS = 8
LEAST_SUCCESSIONS_AMONG_OTHERS = 64
LONG_ABSENCE = 512  # values of the new name with none of the old, which need no successions

# Each kind of evidence gives a misfit, which is about 0 for a rename and over 1 for a stranger.
FARTHEST = 0.5  # the distance between the two samples that gives 1
LEAST_CORRELATION = 0.4  # with the other numbers, for that to count
MOST_PREDICTORS = 16
KEY_NOISES = 3.0  # the median distance from a key's own level that gives 1
LEAST_KEYS = 8
CLEAR_LEAD = 0.25  # in total misfit, of the best candidate over the next


class Rename(NamedTuple):
    old_line: int
    evidence: list[str]  # in words: what the two have in common
    n_owners: int  # that have sent the new name


def find_rename(watch: StreamWatch, line: int) -> Rename | None:
    """Return the old attribute that a new one continues, if that is clear."""
    places = watch.places()
    columns = watch.recent[places].T
    owners = watch.owners[places]
    present = ~np.isnan(columns)

    is_candidate = (watch.features & FORM == watch.form(line)) & ~(present & present[line]).any(1)
    is_candidate &= watch.counts[:, lines.N_VALUES] >= LEAST_OLD_VALUES
    is_candidate &= watch.counts[:, lines.BORN] < watch.counts[line, lines.BORN]
    is_candidate &= present.sum(axis=1) >= LEAST_RECENT_VALUES
    if present[line].sum() < LEAST_RECENT_VALUES:
        return None
    by_values = {
        old: _misfit_of_values(watch.form(line), columns[old], columns[line])
        for old in np.flatnonzero(is_candidate).tolist()
    }

    misfits: dict[int, dict[str, float]] = {}
    for old in sorted(by_values, key=by_values.__getitem__)[:MOST_CANDIDATES]:
        if by_values[old] <= 1 and _has_taken_over(watch, present, owners, old, line):
            found = {"the same values": by_values[old]}
            if watch.form(line) == NUMBER:
                found |= _misfit_of_relation(watch, columns, old, line)
                found |= _misfit_of_keys(watch, owners, columns[line], old)
            if max(found.values()) <= 1:
                misfits[old] = found

    totals = {old: sum(found.values()) for old, found in misfits.items()}
    ranked = sorted(totals, key=totals.__getitem__)
    if not ranked or (len(ranked) > 1 and totals[ranked[1]] - totals[ranked[0]] < CLEAR_LEAD):
        return None
    senders = owners[present[line] & ~np.isnan(owners)]
    return Rename(ranked[0], list(misfits[ranked[0]]), len(np.unique(senders)))


def _has_taken_over(watch: StreamWatch, present: Mask, owners: Floats, old: int, new: int) -> bool:
    """Return whether the rows with the new attribute are ones that would have had the old.

    `present` is lines × rows. A row's other numbers may show that. Where each message has one
    sensor they do not, and the keys that send the new name must have stopped sending the old.
    """
    companions = present[:, present[new]].mean(axis=1) >= USUAL_SHARE
    companions &= present[:, present[old]].any(axis=1)
    like_rows = present[companions].all(axis=0) & ~present[new]
    old_belongs = like_rows.any() and present[old, like_rows].mean() >= USUAL_SHARE
    if old_belongs and (watch.features[companions] & FORM == NUMBER).any():
        return True
    if present[new].sum() >= LONG_ABSENCE and not present[old, present[new].argmax() :].any():
        return True

    is_new = np.where(present[new], 1.0, np.where(present[old], 0.0, np.nan))
    later, earlier = repeats(np.nan_to_num(owners), is_new)
    after_new = is_new[later[is_new[earlier] == 1]]
    least = LEAST_SUCCESSIONS if old_belongs else LEAST_SUCCESSIONS_AMONG_OTHERS
    return bool(len(after_new) >= least and after_new.mean() >= SUCCESSION_SHARE)


def _misfit_of_values(form: int, old_column: Floats, new_column: Floats) -> float:
    old = old_column[~np.isnan(old_column)]
    new = new_column[~np.isnan(new_column)]
    if form == LEVEL:
        return _misfit_of_levels(old, new)
    if np.ptp(old) == 0:  # one constant is as good as another
        return np.inf
    misfit = samples.distance(old, new) / FARTHEST
    before = old_column[: (~np.isnan(new_column)).argmax()]
    before = before[~np.isnan(before)]
    if len(before) >= LEAST_RECENT_VALUES and samples.carries_on(before, new):
        return min(misfit, 0.5)
    return misfit


def _misfit_of_levels(old: Floats, new: Floats) -> float:
    """Compare how common the new levels were among the old, with how common its own latest were."""
    n_held_out = min(len(new), len(old) // 2)
    levels, counts = np.unique(old[:-n_held_out], return_counts=True)
    if len(levels) < 2:
        return np.inf
    n_seen = dict(zip(levels.tolist(), counts.tolist(), strict=True))

    def familiarity(sample: Floats) -> float:
        return float(np.mean([np.log1p(n_seen.get(level, 0)) for level in sample.tolist()]))

    usual = familiarity(old[-n_held_out:])
    if not (usual and np.isin(new, old).sum() >= LEAST_KEYS):
        return np.inf
    # Where most levels are new anyway, the few that are known give only a rough figure.
    return max(0.0, 1 - familiarity(new) / usual) / (0.25 if usual > 1 else 0.75)


def _misfit_of_relation(
    watch: StreamWatch, columns: Floats, old: int, new: int
) -> dict[str, float]:
    """Foretell the old number from the others of its row, and try that on the new."""
    old_rows = ~np.isnan(columns[old])
    new_rows = ~np.isnan(columns[new])
    is_predictor = (watch.features & FORM == NUMBER) & ~np.isnan(columns[:, old_rows]).all(axis=1)
    is_predictor &= ~np.isnan(columns[:, new_rows]).all(axis=1)
    if not is_predictor.any():
        return {}
    inputs = _standardised(columns[is_predictor]).T
    target = _standardised(np.fmax(columns[old], columns[new])[None])[0]

    strongest: Ints = np.argsort(-np.abs(target[old_rows] @ inputs[old_rows]), kind="stable")
    inputs = inputs[:, strongest[: min(MOST_PREDICTORS, old_rows.sum() // 16)]]
    known = inputs[old_rows]
    gram = known.T @ known + 0.01 * len(known) * np.eye(known.shape[1])
    foretold = inputs @ np.linalg.solve(gram, known.T @ target[old_rows])

    usual = _correlation(foretold[old_rows], target[old_rows])
    if usual < LEAST_CORRELATION:
        return {}
    now = _correlation(foretold[new_rows], target[new_rows])
    return {"the same relation to the other numbers": max(0.0, 2 * (1 - now / usual))}


def _misfit_of_keys(
    watch: StreamWatch, owners: Floats, new_column: Floats, old: int
) -> dict[str, float]:
    """Compare the new values with the level that each one's key had under the old name."""
    rows = np.flatnonzero(~np.isnan(owners) & (np.abs(new_column) > 0))
    if watch.key == NO_KEY or len(rows) < LEAST_KEYS:
        return {}
    past = watch.read_cells(int(watch.features[old]), owners[rows])
    is_known = (past[:, cells.N_CHANGES] >= 4) & (past[:, cells.NOISE] > 0)
    if is_known.sum() < LEAST_KEYS:
        return {}
    distances = np.abs(np.log(np.abs(new_column[rows])) - past[:, cells.LEVEL])
    in_noises = np.median(distances[is_known] / past[is_known, cells.NOISE])
    return {"each key's own level": float(in_noises / KEY_NOISES)}


def _standardised(columns: Floats) -> Floats:
    """Return columns × rows with a spread near 1, short tails, and 0 for a missing value."""
    centred = columns - np.nanmedian(columns, axis=1, keepdims=True)
    spread = np.nanmean(np.abs(centred), axis=1, keepdims=True)
    codes = np.arcsinh(centred / np.where(spread > 0, spread, 1))
    return np.asarray(np.nan_to_num(codes - np.nanmean(codes, axis=1, keepdims=True)))


def _correlation(first: Floats, second: Floats) -> float:
    spreads = first.std() * second.std()
    return float(np.mean((first - first.mean()) * second) / spreads) if spreads else 0.0
