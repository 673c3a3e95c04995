"""The rows of the page's tables: attributes, history, and what happened lately."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from connectors.errors import printable
from connectors.pipeline.history_report import history_in_words, report_history
from connectors.pipeline.monitors.status import Learning
from connectors.prometheus.health.conditions import duration, listed
from connectors.prometheus.health.log import MOST_ENTRIES, TimelineEntry
from connectors.prometheus.health.watch import Spell
from connectors.prometheus.labels import guarded_attributes, label_value, shown_attributes
from stream_elm.serving import Change


class Attribute(NamedTuple):
    name: str
    kind: str | None
    presence: float | None
    importance: float | None
    drift: float | None
    troubles: list[str]


class HistoryInUse(NamedTuple):
    sentence: str
    groups: list[str]
    events: int


def attributes(learning: Learning) -> list[Attribute]:
    """Those in trouble, and then the most important."""
    report = learning.monitors
    model = learning.model
    kinds, presence = (model.kinds, model.presence) if model else ({}, {})
    active, lost = (model.importances, model.retired) if model else ({}, {})
    faults = Counter(fault[1:] for fault in (report.fleet.faults if report.fleet else ()))
    guarded = guarded_attributes(model.guard) if model and model.guard.acts else {}
    rows = []
    for label, name in shown_attributes(learning, limit=None).items():
        drift = report.attribute_drift.get(name)  # type: ignore[call-overload]
        states = {
            "lost": name in lost and name not in guarded,
            "drifting": drift and drift.drifting,
            "stuck": name in report.stuck,
        }
        troubles = [state for state, holds in states.items() if holds]
        troubles += guarded.get(name, [])
        troubles += [f"{n} {kind}" for (each, kind), n in faults.items() if each == name]
        importance = lost.get(name, active.get(name))
        score = drift and drift.score
        rows.append(
            Attribute(label, kinds.get(name), presence.get(name), importance, score, troubles)
        )
    return sorted(rows, key=lambda row: not row.troubles)


def history_in_use(learning: Learning) -> HistoryInUse | None:
    """What the model uses of its keys' history. None for a classifier other than Star-ELM."""
    if learning.model is None:
        return None
    report = report_history(learning.model.history, learning.keeps_history)
    groups = [printable(title) for title in report["used"]]
    return HistoryInUse(history_in_words(report), groups, report["events"])


def timeline(
    learning: Learning | None, logged: Sequence[TimelineEntry], ended: Sequence[Spell], now: float
) -> list[TimelineEntry]:
    """The log's findings, the conditions that have ended and the model's changes, latest first."""
    # The loop's problems are logged in a client's raw words, and are conditions too.
    entries = [entry for entry in logged if entry.logger != "connectors.service.reporter"]
    for spell in ended:
        ended_at = spell.ended_at or now
        text = f"{spell.condition.title}. It lasted {duration(ended_at - spell.started_at)}"
        entries.append(TimelineEntry(time.time() - (now - ended_at), "ended", text))
    for at, change in learning.changes if learning else ():
        if change.detail:
            entries.append(TimelineEntry(at, change.kind, _guard_action(change)))
            continue
        text = {
            "merge": f"rebuilt the model without {listed(change.attributes)}",
            "growth": f"took up {listed(change.attributes)}",
            "drift": "the model's errors rose, so it turned to the recent rows",
        }[change.kind]
        entries.append(
            TimelineEntry(at, change.kind, f"{text}, after {change.learned:,} rows learned")
        )
    return sorted(entries, reverse=True)[:MOST_ENTRIES]


def _guard_action(change: Change) -> str:
    """Say what the guard did. Its evidence quotes values, which only the log may show."""
    subject = listed(change.attributes)
    if change.kind == "rename":
        subject = " continues as ".join(map(label_value, change.attributes))
    where = f" on {label_value(change.entity)}" if change.entity else ""
    return f"{subject}{where}, after {change.row:,} events"
