"""Says in words what history's groups and entries are, and what an entry shows of one row."""

import math

from stream_elm.features.history import groups
from stream_elm.features.history.groups import (
    DAY,
    HOUR,
    MEANINGS,
    MINUTE,
    NEW_PARTNER_HALF_LIFE,
    PACE_HALF_LIVES,
    PLACE,
    TREND,
    Group,
)
from stream_elm.features.history.pace import LONGEST_GAP
from stream_elm.features.history.pairs import OLDEST
from stream_elm.features.history.stage import History
from stream_elm.features.history.timing import SECONDS_PER_ROW
from stream_elm.rows.forms import FORM, HISTORY, LEVEL

Row = dict[int, float]  # one row's values by feature

_TITLES = (
    "pace of {key}",
    "{key} with {other}",
    "trend of {other} by {key}",
    "span from {key} to {other}",
)
_UNITS = (("day", DAY), ("hour", HOUR), ("minute", MINUTE), ("second", 1.0))
# At a steady pace, a decayed count equals the count of events within this many half-lives.
_HALF_LIVES_SPANNED = 1 / math.log(2)
_LEAST_BURST = 1.25  # earlier events; of fewer, the time since the last says more
_PLAINLY_UNUSUAL = (
    3.0  # spreads; a value that is so far out is the plainest thing to say of a trend
)
_AT_LIMIT = 0.98  # of a capped time; rounding can leave it this far below the cap


class Wording:
    """Puts one history's entries into words. Features that its plan lacks are passed over."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._plan = history.plan

    def title(self, group: Group) -> str:
        """Return a group's name, such as "trend of amount by card"."""
        return _TITLES[group.family].format(**self._names(group))

    def values(self, row: Row) -> dict[str, float]:
        """Return a row's history entries by name, in their natural units."""
        unit = "seconds" if self._plan.clock else "rows"
        values = {}
        for feature in row:
            if feature & FORM != HISTORY or not (group := self._plan.groups.get(feature & ~PLACE)):
                continue
            meaning = MEANINGS[group.family][feature & PLACE]
            time = self._duration(meaning.half_life)
            name = meaning.name.format(**self._names(group), unit=unit, time=time)
            value = self._natural(row, group, feature & PLACE)
            is_in_rows = "{unit}" in meaning.name and not self._plan.clock
            values[name] = value / SECONDS_PER_ROW if is_in_rows else value
        return values

    def sentence(self, row: Row, feature: int) -> str | None:
        """Return what one of a row's history entries shows, or None if the plan lacks its group."""
        group = self._plan.groups.get(feature & ~PLACE)
        if not group:
            return None
        say = (self._of_pace, self._of_pair, self._of_trend, self._of_span)[group.family]
        return say(row, group, feature & PLACE, **self._names(group))

    def _of_pace(self, row: Row, group: Group, place: int, key: str, other: str) -> str:
        gap = self._natural(row, group, groups.GAP)
        if gap >= _AT_LIMIT * LONGEST_GAP:
            return f"the first event of this {key} in {self._duration(LONGEST_GAP)} or more"
        counts = [
            self._natural(row, group, groups.FIRST_COUNT + index)
            for index in range(len(PACE_HALF_LIVES))
        ]
        telling_count = counts[max(0, place - groups.FIRST_COUNT)]
        if telling_count < _LEAST_BURST:
            return f"{self._duration(gap)} after this {key}'s last event"

        # Speak of the shortest time that holds most of those events.
        index = next(index for index, count in enumerate(counts) if count >= telling_count / 2)
        half_life = PACE_HALF_LIVES[index]
        span = self._duration(_HALF_LIVES_SPANNED * half_life)
        seen = f"about {counts[index] + 1:.0f} events of this {key} in the last {span}"
        if half_life == PACE_HALF_LIVES[-1]:
            return seen
        usual = max(0.0, counts[-1] - telling_count) * half_life / PACE_HALF_LIVES[-1]
        return f"{seen}; usually {usual:.1f}"

    def _of_pair(self, row: Row, group: Group, place: int, key: str, other: str) -> str:
        age = self._natural(row, group, groups.PAIR_AGE)
        n_new = self._natural(row, group, groups.NEW_PARTNERS) + (age == 0)
        if place == groups.NEW_PARTNERS and n_new >= 1.5:
            span = self._duration(_HALF_LIVES_SPANNED * NEW_PARTNER_HALF_LIFE)
            return f"about {n_new:.0f} new values of {other} for this {key} in the last {span}"
        if age == 0:
            article = "an" if other[:1].lower() in "aeiou" else "a"
            return f"{article} {other} that this {key} has not used"
        if place == groups.PAIR_SHARE or age >= _AT_LIMIT * OLDEST:
            share = self._natural(row, group, groups.PAIR_SHARE)
            return f"this {other} is in about {share:.0%} of this {key}'s events"
        return f"this {key} first used this {other} {self._duration(age)} ago"

    def _of_trend(self, row: Row, group: Group, place: int, key: str, other: str) -> str:
        has_value = group.feature + groups.VALUE_EXCESS in row
        if has_value and abs(self._natural(row, group, groups.VALUE_EXCESS)) >= _PLAINLY_UNUSUAL:
            place = groups.VALUE_EXCESS
        if place == groups.RECENT_MEAN:
            return f"this {key}'s recent {other} is about {self._natural(row, group, place):.4g}"
        value = self._natural(row, group, place)
        if place == groups.VARIANCE_RATIO:
            return f"this {key}'s {other} has lately had {value:.1f} times its usual variance"
        if place == groups.RISE:
            verb = "risen" if value >= 0 else "fallen"
            return f"this {key}'s {other} has lately {verb} by {abs(value):.1f} spreads"

        usual = self._history.usual_value(group.feature, row[group.key | LEVEL])
        side = "above" if value >= 0 else "below"
        seen = f"{abs(value):.1f} spreads {side} this {key}'s usual {other}"
        if usual is not None:
            seen += f" of {usual:.4g}"
        return seen if place == groups.VALUE_EXCESS else f"lately {seen}"

    def _of_span(self, row: Row, group: Group, place: int, key: str, other: str) -> str:
        seconds = self._natural(row, group, place) * DAY
        order = "after" if seconds >= 0 else "before"
        return f"{other} is {_in_units(abs(seconds))} {order} {key}"

    def _natural(self, row: Row, group: Group, place: int) -> float:
        """Return one of a row's entries in its natural unit. Times are in seconds."""
        value = MEANINGS[group.family][place].unsquash(row[group.feature + place])
        if group.family == TREND and place == groups.RECENT_MEAN:
            return self._plan.scaling_of(group).undo(value)
        return value

    def _names(self, group: Group) -> dict[str, str]:
        names = self._plan.names
        return {"key": str(names.get(group.key)), "other": str(names.get(group.other))}

    def _duration(self, seconds: float) -> str:
        if self._plan.clock:
            return _in_units(seconds)
        return _counted(seconds / SECONDS_PER_ROW, "row")


def _in_units(seconds: float) -> str:
    """Return a time in the largest unit of which it has nearly two."""
    unit, size = next((each for each in _UNITS if seconds >= 1.9 * each[1]), _UNITS[-1])
    return _counted(seconds / size, unit)


def _counted(count: float, unit: str) -> str:
    return f"1 {unit}" if round(count) == 1 else f"{count:,.0f} {unit}s"
