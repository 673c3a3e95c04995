"""The kinds of condition that a service can be in. Their names are public, as a metric's labels."""

from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

from connectors.prometheus.labels import label_value

Level = Literal["bad", "warn", "wait", "note"]
"""It does not do its job; it needs a look; it waits, as expected; it is old news."""

LEVELS: tuple[Level, ...] = ("bad", "warn", "wait", "note")
HOUR = 3600
MOST_NAMED = 8  # in a title; the detail names the rest


class ConditionKind(NamedTuple):
    level: Level
    alert: str | None = None
    """The rule in deploy/prometheus/alerts.yml that reads it."""
    fades_after: float | None = None
    """For what may last for good: the seconds after which it is only a note."""


KINDS = {
    # The service
    "stalled": ConditionKind("bad", "StreamElmLoopStalled"),
    "not_ready": ConditionKind("bad", "StreamElmNotReady"),
    "not_saving": ConditionKind("bad", "StreamElmCheckpointStale"),
    "most_rejected": ConditionKind("bad", "StreamElmMostRejected"),
    "rejecting": ConditionKind("warn", "StreamElmDeadLetters"),
    "falling_behind": ConditionKind("warn", "StreamElmLagGrows"),
    "not_following": ConditionKind("warn", "StreamElmScorerNotFollowing"),
    "model_stale": ConditionKind("warn", "StreamElmSnapshotStale"),
    "logged_warning": ConditionKind("warn"),
    "starting": ConditionKind("wait"),
    "catching_up": ConditionKind("wait"),
    "no_events": ConditionKind("wait"),
    "no_model": ConditionKind("wait"),
    # The labels
    "nothing_joins": ConditionKind("bad", "StreamElmNothingJoins"),
    "labels_unmatched": ConditionKind("warn", "StreamElmLabelsUnmatched"),
    "labels_lost": ConditionKind("warn", "StreamElmJoinsDropped"),
    "labels_stopped": ConditionKind("warn", "StreamElmLabelsStopped"),
    "no_better_than_chance": ConditionKind("warn", "StreamElmNoBetterThanChance"),
    "first_wait": ConditionKind("wait"),
    "no_labels": ConditionKind("wait"),
    "frozen": ConditionKind("wait"),
    # The attributes
    "attribute_lost": ConditionKind("warn", "StreamElmImportantAttributeVanished", HOUR),
    "attribute_stuck": ConditionKind("warn", "StreamElmSensorStuck"),
    "attribute_drift": ConditionKind("warn", "StreamElmAttributeDrift"),
    "attribute_unreadable": ConditionKind("warn", "StreamElmAttributeUnreadable"),
    "attribute_quarantined": ConditionKind("warn", "StreamElmAttributeQuarantined"),
    "attribute_mended": ConditionKind("warn", "StreamElmAttributeMended", 4 * HOUR),
    "entity_fault": ConditionKind("warn", "StreamElmEntityFault", 4 * HOUR),
    "prediction_drift": ConditionKind("warn", "StreamElmPredictionDrift"),
}


class Condition(NamedTuple):
    """Something that holds at this moment. No field may quote an attribute's value."""

    kind: str
    title: str
    remedy: str
    case: str = ""
    """Tells apart the conditions of one kind that can hold together."""
    subjects: tuple[str, ...] = ()
    """The attributes or entities that it is about. A new one keeps it from fading."""
    detail: str = ""
    """What is too long or too raw for the title."""


def about(
    kind: str, words: str, subjects: Iterable[Hashable], remedy: str, case: str = ""
) -> list[Condition]:
    """Return the condition that holds for these subjects, or none if there are none.

    Its title is `words`, and then their names.
    """
    names = tuple(map(label_value, subjects))
    if not names:
        return []
    detail = ", ".join(names) if len(names) > MOST_NAMED else ""
    return [Condition(kind, f"{words} {listed(names)}", remedy, case, names, detail)]


def listed(subjects: Iterable[Hashable]) -> str:
    """Name the first few, and count the rest."""
    names = list(subjects)
    rest = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(label_value, names[:MOST_NAMED])) + rest


def capitalised(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}"


def duration(seconds: float) -> str:
    """Say a length of time in its largest unit of which there are two."""
    for unit, length in ("d", 24 * HOUR), ("h", HOUR), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
