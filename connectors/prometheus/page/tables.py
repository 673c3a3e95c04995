"""The rows of the page's tables: quality against baselines, attributes, history, late events."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from connectors.errors import printable
from connectors.pipeline.history_report import history_in_words, report_history
from connectors.pipeline.monitors.report import Report
from connectors.pipeline.monitors.status import Learning
from connectors.prometheus.labels import guarded_attributes, label_value, shown_attributes
from connectors.prometheus.page.diagnosis import names
from connectors.prometheus.page.history import MOST_ENTRIES, TimelineEntry
from stream_elm.serving import Change

# Below this share of positives, accuracy says little, and the ranking takes its place.
RARE = 0.1


class Measure(NamedTuple):
    name: str
    value: float
    baseline: float
    baseline_name: str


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


def measures(report: Report) -> list[Measure]:
    """The most telling first."""
    recent = report.recent
    ranking = report.ranking
    rare = ranking is not None and ranking.observed_rate < RARE
    found = []
    if recent.accuracy is not None and report.baseline_accuracy is not None and not rare:
        found.append(Measure("Accuracy", recent.accuracy, report.baseline_accuracy, "last label"))
    if recent.balanced_accuracy is not None:
        classes = sum(each.labelled > 0 for each in recent.classes.values())
        found.append(Measure("Balanced accuracy", recent.balanced_accuracy, 1 / classes, "chance"))
    if ranking is None:
        return found
    ranks = [
        Measure("Average precision", ranking.average_precision, ranking.observed_rate, "chance"),
        Measure("ROC AUC", ranking.roc_auc, 0.5, "chance"),
    ]
    return ranks + found if rare else found + ranks


def attributes(learning: Learning) -> list[Attribute]:
    """Those in trouble, and then the most important."""
    report = learning.monitors
    model = learning.model
    kinds, presence = (model.kinds, model.presence) if model else ({}, {})
    active, lost = (model.importances, model.retired) if model else ({}, {})
    faults = Counter(fault[1:] for fault in (report.fleet.faults if report.fleet else ()))
    guarded = guarded_attributes(model.guard) if model and model.guard.acts else {}
    rows = []
    for label, name in shown_attributes(learning).items():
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


def timeline(learning: Learning | None, logged: Sequence[TimelineEntry]) -> list[TimelineEntry]:
    """The model's changes among the log's findings, the latest first."""
    entries = list(logged)
    for at, change in learning.changes if learning else ():
        if change.detail:
            entries.append(TimelineEntry(at, change.kind, _guard_action(change)))
            continue
        text = {
            "merge": f"rebuilt the model without {names(change.attributes)}",
            "growth": f"took up {names(change.attributes)}",
            "drift": "the model's errors rose, so it turned to the recent rows",
        }[change.kind]
        entries.append(
            TimelineEntry(at, change.kind, f"{text}, after {change.learned:,} rows learned")
        )
    return sorted(entries, reverse=True)[:MOST_ENTRIES]


def _guard_action(change: Change) -> str:
    """Say what the guard did. Its evidence quotes values, which only the log may show."""
    subject = names(change.attributes)
    if change.kind == "rename":
        subject = " continues as ".join(map(label_value, change.attributes))
    where = f" on {label_value(change.entity)}" if change.entity else ""
    return f"{subject}{where}, after {change.row:,} events"
