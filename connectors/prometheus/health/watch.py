"""Runs every check on each status, and notes when each condition starts and ends.

Times are in seconds, on the exporter's clock.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from connectors.pipeline.monitors.status import Status
from connectors.prometheus.health import attribute_checks, label_checks, service_checks
from connectors.prometheus.health.conditions import KINDS, LEVELS, Condition, Level
from connectors.prometheus.health.log import MOST_ENTRIES, TimelineEntry
from connectors.prometheus.health.past import LATELY, Moment, Past
from connectors.prometheus.health.service_checks import STALLED, STALLED_SECONDS


class Spell(NamedTuple):
    """One condition, from its start to its end."""

    condition: Condition
    level: Level
    started_at: float
    grew_at: float  # when it last took in a new subject
    ended_at: float | None = None


class Health(NamedTuple):
    """What holds and what has ended, as one immutable value for other threads."""

    at: float
    holding: tuple[Spell, ...] = ()  # worst first
    ended: tuple[Spell, ...] = ()  # oldest first
    moments: tuple[Moment, ...] = ()  # of the last minutes

    def as_of(self, now: float) -> "Health":
        """Add the one condition that the loop cannot report: that it has stopped reporting."""
        if now - self.at <= STALLED_SECONDS:
            return self
        stall = Spell(STALLED, KINDS[STALLED.kind].level, self.at, self.at)
        return self._replace(holding=(stall, *self.holding))

    def by_kind(self) -> dict[str, bool]:
        """Return whether each kind of condition holds. One that has faded to a note does not."""
        holding = {spell.condition.kind for spell in self.holding if spell.level != "note"}
        return {kind: kind in holding for kind in KINDS}


class HealthWatch:
    """One thread calls `review`. `topics` has the topics' names, by their purposes."""

    def __init__(self, topics: Mapping[str, str]) -> None:
        self._topics = topics
        self._past: Past | None = None
        self._health: Health | None = None

    def review(self, status: Status, logged: Sequence[TimelineEntry], now: float) -> Health:
        self._past = self._past or Past(status, now)
        past = self._past
        past.note(status, now)
        before = self._health.as_of(now) if self._health else Health(now)

        earlier = {_identity(spell.condition): spell for spell in before.holding}
        holding = [
            _continued(earlier.pop(_identity(condition), None), condition, now)
            for condition in _conditions(status, past, logged, self._topics)
        ]
        holding.sort(key=lambda spell: LEVELS.index(spell.level))
        # A wait that ends is no news, and the log's warnings are in the timeline already.
        ended = [
            spell._replace(ended_at=now)
            for spell in earlier.values()
            if spell.level != "wait" and spell.condition.kind != "logged_warning"
        ]
        latest_ended = (*before.ended, *ended)[-MOST_ENTRIES:]
        self._health = Health(now, tuple(holding), latest_ended, tuple(past.within(LATELY)))
        return self._health


def _conditions(
    status: Status, past: Past, logged: Sequence[TimelineEntry], topics: Mapping[str, str]
) -> Iterator[Condition]:
    learning = status.learning
    yield from service_checks.readiness(status, past)
    yield from service_checks.saving(status)
    yield from service_checks.rejections(past)
    yield from attribute_checks.unreadable(past)
    if learning:
        yield from label_checks.joins(past)
        yield from label_checks.quality(learning.monitors)
        yield from attribute_checks.faults(learning)
        yield from attribute_checks.drifts(learning, past)
    yield from service_checks.logged_warnings(logged, past)

    # What arrives can be judged only while the service can read.
    if status.problem:
        return
    yield from service_checks.events(past, topics)
    yield from service_checks.backlog(past)
    if learning:
        yield from label_checks.arrivals(status, past, topics)
        yield from label_checks.waits(learning, past, topics)
    if status.role == "scorer":
        yield from service_checks.snapshots(status, past, topics)


def _identity(condition: Condition) -> tuple[str, str]:
    return condition.kind, condition.case


def _continued(earlier: Spell | None, condition: Condition, now: float) -> Spell:
    kind = KINDS[condition.kind]
    if earlier is None:
        return Spell(condition, kind.level, now, now)
    has_grown = not set(condition.subjects) <= set(earlier.condition.subjects)
    grew_at = now if has_grown else earlier.grew_at
    has_faded = kind.fades_after is not None and now - grew_at > kind.fades_after
    return Spell(condition, "note" if has_faded else kind.level, earlier.started_at, grew_at)
