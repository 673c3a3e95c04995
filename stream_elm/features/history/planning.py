"""Plans which groups to keep, from a sample of the latest events. It needs no labels.

A group is likely to tell something if its key has many levels that repeat, and if a key's last
partner or last value says more of its next than a stranger's would.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_elm.features.history.groups import PACE, PAIR, SPAN, TREND, Group, TrendScaling
from stream_elm.features.history.plan import MOST_PARTNERS, HistoryPlan, PlannedGroup
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.rows.batch import Entries
from stream_elm.rows.forms import ATTRIBUTE, FORM, LEVEL, MOMENT, NUMBER
from stream_elm.rows.survey import FEW_LEVELS

MOST_GROUPS = {PACE: 8, PAIR: 32, TREND: 48, SPAN: 6}  # that are kept, of each family
MOST_CONSIDERED = {LEVEL: 24, NUMBER: 128, MOMENT: 4}  # attributes of each form, the commonest

YOUNG_EVENTS = 256  # with fewer, there is too little evidence to leave anything out
EVENTS_PER_REPEAT = 1024  # a key's levels must repeat once in this many events
ALWAYS_KEYS = 2  # the attributes with the most levels count as keys, however few those are
# How likely a group is, from 0 to 1. A true key's start at `BASE_LIKELIHOOD`, and rise with the
# evidence. Another category's have only the evidence, and need `LEAST_LIKELIHOOD` of it.
BASE_LIKELIHOOD = 0.3
LEAST_LIKELIHOOD = 0.2
FIXED_LIKELIHOOD = 0.25  # of a partner or number that never changes within a key

# Of a time's moves, the share that must be forward for it to become the clock, and to stay that.
FORWARD_TO_ADOPT = 0.9
FORWARD_TO_KEEP = 0.7
SKEW = 2.0  # a number is logged if its upper tail is this many times as long as its lower


class Repeats(NamedTuple):
    """The events of a sample whose key has had an earlier one there, and that earlier one."""

    later: Ints
    earlier: Ints


def next_plan(
    old: HistoryPlan, sample: Entries, names: Mapping[int, Hashable], named_clock: int
) -> HistoryPlan:
    """Return the old plan with the groups that the sample calls for added after its own.

    `named_clock` is the attribute that the user named as the clock, or 0. An old group goes only
    when the room is needed, and the sample lacks one of its attributes.
    """
    columns = {form: _columns(sample, form) for form in MOST_CONSIDERED}
    likelihoods = dict(_candidates(columns[LEVEL], columns[NUMBER], sample.size))
    for first, second in itertools.combinations(sorted(columns[MOMENT]), 2):
        likelihoods[Group(SPAN, first, second)] = 1.0

    present = {attribute for by_attribute in columns.values() for attribute in by_attribute}
    planned = list(old.planned)
    for group in sorted(likelihoods, key=lambda group: (-likelihoods[group], group)):
        if group.feature not in old.groups:
            _add_if_room(planned, group, present, columns[NUMBER])

    clock = named_clock or _choose_clock(columns[MOMENT], old.clock)
    needed = {clock, *(each for planned_group in planned for each in planned_group.group[1:])}
    all_names = {**old.names, **names}
    own_names = {each: all_names[each] for each in sorted(needed) if each in all_names}
    return HistoryPlan(planned, clock, own_names)


def _columns(sample: Entries, form: int) -> dict[int, Floats]:
    """Return each event's value, or NaN, for the commonest attributes of a form."""
    _, features, values = sample.trimmed()
    chosen = np.flatnonzero((features & FORM == form) & np.isfinite(values))
    attributes, indexes, counts = np.unique(
        features[chosen] & ATTRIBUTE, return_inverse=True, return_counts=True
    )
    commonest = np.argsort(-counts, kind="stable")[: MOST_CONSIDERED[form]]
    line_of = np.full(len(attributes), len(commonest))  # the rest go to a spare line
    line_of[commonest] = np.arange(len(commonest))
    table = np.full((len(commonest) + 1, sample.size), np.nan)
    table[line_of[indexes], sample.row_of_each()[chosen]] = values[chosen]
    return dict(zip(attributes[commonest].tolist(), table, strict=False))


def _candidates(
    levels: dict[int, Floats], numbers: dict[int, Floats], n_events: int
) -> Iterator[tuple[Group, float]]:
    """Yield the groups of pace, pairs and trends that are worth keeping, with their likelihoods."""
    level_counts = {key: _level_counts(column) for key, column in levels.items()}
    least_repeats = 0 if n_events < YOUNG_EVENTS else max(1, n_events // EVENTS_PER_REPEAT)
    repeating = [
        key for key, counts in level_counts.items() if counts.sum() - len(counts) >= least_repeats
    ]
    repeating.sort(key=lambda key: (-len(level_counts[key]), key))

    for rank, key in enumerate(repeating[: MOST_GROUPS[PACE]]):
        is_true_key = rank < ALWAYS_KEYS or len(level_counts[key]) > FEW_LEVELS
        evidence = {}
        for partner in repeating:
            if partner != key:
                counts = level_counts[partner]
                evidence[Group(PAIR, key, partner)] = _loyalty(levels[key], levels[partner], counts)
        for number, column in numbers.items():
            may_vary = n_events < YOUNG_EVENTS or np.nanmin(column) < np.nanmax(column)
            if may_vary and number != key:  # one attribute can hold both numbers and levels
                evidence[Group(TREND, key, number)] = persistence(levels[key], column)

        likely = {group: _likelihood(each, is_true_key) for group, each in evidence.items()}
        likely = {group: each for group, each in likely.items() if each >= LEAST_LIKELIHOOD}
        if likely or is_true_key:
            yield Group(PACE, key, key), 2.0 - rank / len(repeating)  # before all that need it
            yield from likely.items()


def _level_counts(column: Floats) -> Ints:
    return np.unique(column[~np.isnan(column)], return_counts=True)[1]


def _likelihood(evidence: float, is_true_key: bool) -> float:
    if evidence >= 1:
        return FIXED_LIKELIHOOD if is_true_key else 0.0
    return BASE_LIKELIHOOD + (1 - BASE_LIKELIHOOD) * evidence if is_true_key else evidence


def repeats(key: Floats, other: Floats) -> Repeats:
    """Pair each event that has both attributes with the last such event of the same key."""
    events = np.flatnonzero(~np.isnan(key) & ~np.isnan(other))
    events = events[np.argsort(key[events], kind="stable")]
    is_repeat = key[events[1:]] == key[events[:-1]]
    return Repeats(events[1:][is_repeat], events[:-1][is_repeat])


def _loyalty(key: Floats, partner: Floats, partner_counts: Ints) -> float:
    """Return how much more often than by chance a key has its last partner again, from 0 to 1."""
    later, earlier = repeats(key, partner)
    if len(later) < FEW_LEVELS:
        return 0.0
    by_chance = float(np.square(partner_counts / partner_counts.sum()).sum())
    again = float(np.mean(partner[later] == partner[earlier]))
    return 1.0 if again == 1 else max(0.0, (again - by_chance) / (1 - by_chance))


def persistence(key: Floats, number: Floats) -> float:
    """Return how much nearer a key's last value is to its next than a stranger's, from 0 to 1."""
    later, earlier = repeats(key, number)
    if len(later) < FEW_LEVELS:
        return 0.0
    own = np.abs(number[later] - number[earlier]).mean()
    strangers = np.abs(number[later] - np.roll(number[earlier], len(later) // 2)).mean()
    if not strangers:
        return 0.0
    return float(max(0.0, 1 - min(own / strangers, 1) ** 2))


def _add_if_room(
    planned: list[PlannedGroup], group: Group, present: set[int], numbers: dict[int, Floats]
) -> None:
    """Append a group to the plan, unless its family is full or it cannot be told from another."""
    groups = [each.group for each in planned]
    lacks_pace = group.family in (PAIR, TREND) and Group(PACE, group.key, group.key) not in groups
    if lacks_pace or any(each.feature == group.feature for each in groups):
        return
    if Counter(each.family for each in groups)[group.family] == MOST_GROUPS[group.family]:
        same_family = [each for each in groups if each.family == group.family]
        absent = [each for each in same_family if not {each.key, each.other} <= present]
        if not absent:
            return
        _remove(planned, absent[0])

    if group.family == TREND:
        planned.append(PlannedGroup(group, scaling=_scaling(numbers[group.other])))
    elif group.family == PAIR:
        taken = {each.partner_place for each in planned if each.group[:2] == group[:2]}
        if free := set(range(MOST_PARTNERS)) - taken:
            planned.append(PlannedGroup(group, partner_place=min(free)))
    else:
        planned.append(PlannedGroup(group))


def _remove(planned: list[PlannedGroup], group: Group) -> None:
    """Take a group out of the plan. With a key's pace go all of that key's groups."""
    planned[:] = [
        each
        for each in planned
        if each.group != group and not (group.family == PACE and each.group.key == group.key)
    ]


def _scaling(column: Floats) -> TrendScaling:
    """Centre and scale a number. One that is positive and skewed, as amounts are, is logged."""
    values = column[~np.isnan(column)]
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    log_unit = 0.0
    if low >= 0 and middle > 1e-100 and high - middle > SKEW * (middle - low):
        log_unit = float(middle) / 16  # arcsinh is a log from about here up, and is finite at 0
        low, middle, high = np.arcsinh(np.array([low, middle, high]) / log_unit)
    scale = float(high - low) / 3.3 or float(np.ptp(values)) or abs(float(middle)) or 1.0
    return TrendScaling(float(middle), max(scale, 1e-100), log_unit)


def _choose_clock(times: dict[int, Floats], old: int) -> int:
    """Return the attribute whose times move forward with the stream, or 0 if none does."""
    forward = {attribute: _forwardness(column) for attribute, column in times.items()}
    if old in forward and forward[old][0] >= FORWARD_TO_KEEP:
        return old
    best = max(sorted(forward), key=forward.__getitem__, default=0)
    if best and forward[best][0] >= FORWARD_TO_ADOPT:
        return best
    return 0 if old in forward else old  # one that is only absent may come back


def _forwardness(column: Floats) -> tuple[float, int]:
    """Return the share of a time's moves that are forward, and their number.

    Moves are taken from each event to the next, which suits a file that is sorted by key, and to
    one much later, which suits a stream that is a little out of order. The better counts.
    """
    times = column[~np.isnan(column)]
    results = []
    for lag in (1, max(1, len(times) // 8)):
        moves = times[lag:] - times[:-lag]
        n_forward = int(np.count_nonzero(moves > 0))
        results.append(((n_forward + 1) / (np.count_nonzero(moves) + 1), n_forward))
    return max(results)
