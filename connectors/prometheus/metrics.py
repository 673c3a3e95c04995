"""The service's metrics, read off one status. Their names and labels are public."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from prometheus_client.metrics_core import Metric

from connectors.pipeline.counts import Counts
from connectors.pipeline.monitors.early_recall import EarlyRecall
from connectors.pipeline.monitors.report import Fleet, Report
from connectors.pipeline.monitors.status import Learning, Status
from connectors.prometheus.densities import binned
from connectors.prometheus.families import counter, gauge, histogram
from connectors.prometheus.labels import label_value, shown_attributes, shown_classes

if TYPE_CHECKING:
    from stream_elm.serving import Description

Shown = Mapping[str, Hashable]


def families(status: Status) -> Iterator[Metric]:
    yield from _service(status)
    yield from _messages(status.counts)
    if learning := status.learning:
        classes = shown_classes(learning)
        attributes = shown_attributes(learning)
        yield from _learning(learning, status.counts)
        yield from _quality(learning.monitors, classes)
        yield from _ranking(learning.monitors)
        yield from _early_recall(learning.monitors.early_recall)
        yield from _fleet(learning.monitors.fleet)
        yield from _drift(learning.monitors, attributes)
        if learning.model:
            yield from _model(learning.model, classes)
            yield from _schema(learning.model, attributes)
            yield from _guard(learning.model, attributes, status.counts)


def unsaved_families(status: Status) -> Iterator[Metric]:
    """Those whose counters start at zero in each run, since no checkpoint holds them."""
    unreadable = {label_value(name): count for name, count in status.unreadable.items()}
    yield counter("attribute_unreadable_total", "Values left unread.", unreadable, "attribute")
    yield counter("http_requests_total", "Requests to /predict.", status.http_requests, "code")
    yield histogram("http_latency_seconds", "Time to answer a request.", status.http_latency)


def _service(status: Status) -> Iterator[Metric]:
    yield gauge("info", "Always 1; names the role.", {status.role: 1}, "role")
    yield gauge("model_version", "The version of the model that answers.", status.model_version)
    yield gauge("consumer_lag_messages", "Messages not yet processed.", status.lag, "topic")
    yield histogram("latency_seconds", "From an event's timestamp to its answer.", status.latency)
    yield histogram("batch_duration_seconds", "Time to process one batch.", status.batches)
    yield gauge("snapshot_age_seconds", "Age of the latest snapshot.", _age(status.snapshot_at))
    yield gauge("following_snapshots", "1 while new snapshots reach a scorer.", status.following)


def _messages(counts: Counts) -> Iterator[Metric]:
    yield counter("events_total", "Events read.", counts.events)
    yield counter("answered_total", "Events answered.", counts.answered)
    yield counter("rejected_total", "Unreadable messages.", sum(counts.rejected.values()))
    yield counter("rejected_by_reason_total", "Unreadable messages.", counts.rejected, "reason")
    yield counter("skipped_total", "Messages passed over.", counts.skipped, "reason")
    yield counter("dropped_fields_total", "Unusable fields left out.", counts.dropped_fields)


def _learning(learning: Learning, counts: Counts) -> Iterator[Metric]:
    yield counter("learned_total", "Rows learned.", counts.learned)
    yield counter("labels_total", "Labels read from their topic.", counts.labels)
    yield counter("labels_held_total", "Labels held until their wait ends.", counts.held_labels)
    yield counter("drifts_total", "Times that the model's error rose.", counts.drifts)
    yield counter("schema_merges_total", "Merges caused by a lost attribute.", counts.merges)
    yield gauge("frozen", "1 while learning is frozen.", learning.frozen)
    yield gauge("pending_joins", "Events waiting for a label.", learning.pending)
    yield gauge("pending_labels", "Labels waiting for their event.", learning.early_labels)
    yield counter("joins_total", "What became of events and labels.", counts.join, "outcome")
    yield histogram("checkpoint_duration_seconds", "Time to checkpoint.", learning.checkpoints)
    yield gauge(
        "checkpoint_age_seconds", "Age of the latest checkpoint.", _age(learning.checkpointed_at)
    )


def _quality(report: Report, classes: Shown) -> Iterator[Metric]:
    recent = report.recent
    overall = report.overall.classes
    yield gauge("accuracy", "Share of the recent labels predicted rightly.", recent.accuracy)
    yield gauge("balanced_accuracy", "Mean recall on the recent labels.", recent.balanced_accuracy)
    yield gauge(
        "baseline_accuracy", "Accuracy of repeating the last known label.", report.baseline_accuracy
    )
    precision = _pick(classes, recent.classes, lambda each: each.precision)
    yield gauge("precision", "Precision on the recent labels.", precision, "class")
    recall = _pick(classes, recent.classes, lambda each: each.recall)
    yield gauge("recall", "Recall on the recent labels.", recall, "class")
    yield counter("predictions_total", "Answers.", _pick(classes, report.predictions), "class")
    labelled = _pick(classes, overall, lambda each: each.labelled)
    yield counter("scored_total", "Labels scored against an answer.", labelled, "class")
    right = _pick(classes, overall, lambda each: each.correct)
    yield counter("true_positives_total", "Answers that their label confirmed.", right, "class")
    wrong = _pick(classes, overall, lambda each: each.predicted - each.correct)
    yield counter("false_positives_total", "Answers that their label refuted.", wrong, "class")


def _ranking(report: Report) -> Iterator[Metric]:
    figure = (vars(report.ranking) if report.ranking else {}).get
    yield gauge("roc_auc", "Chance that a positive outranks a negative.", figure("roc_auc"))
    yield gauge("average_precision", "Mean precision over recalls.", figure("average_precision"))
    yield gauge("predicted_positive_rate", "Mean probability given.", figure("predicted_rate"))
    yield gauge("observed_positive_rate", "Share of positive labels.", figure("observed_rate"))
    yield gauge("alert_rate", "Share of recent answers that are positive.", report.alert_rate)


def _early_recall(figures: EarlyRecall | None) -> Iterator[Metric]:
    share, _, labels, alerted = figures or (None, 0, 0, 0)
    yield gauge("early_recall", "Share of arriving positive labels that were alerted on.", share)
    yield counter("positive_labels_total", "Positive labels that met an answered event.", labels)
    yield counter("positive_labels_alerted_total", "Those whose event was an alert.", alerted)


def _fleet(fleet: Fleet | None) -> Iterator[Metric]:
    entities, totals, listed = fleet or (None, None, ())
    faults = {tuple(map(label_value, fault)): 1.0 for fault in listed}
    yield gauge("entity_fault", "1 for each current fault.", faults, "entity", "attribute", "kind")
    yield gauge("entity_faults", "Current faults, named or not.", totals, "kind")
    yield gauge("entities_watched", "Entities with a past on record.", entities)


def _drift(report: Report, attributes: Shown) -> Iterator[Metric]:
    answers = report.prediction_drift
    drifts = report.attribute_drift
    yield gauge("prediction_drift_score", "Change in the classes answered, 0 to 1.", answers.score)
    yield gauge("prediction_drifting", "1 while that change is unusual.", answers.drifting)
    yield counter("prediction_drifts_total", "Times that it became unusual.", answers.alarms)
    scores = _pick(attributes, drifts, lambda each: each.score)
    yield gauge("attribute_drift_score", "Change in the values, 0 to 1.", scores, "attribute")
    drifting = _pick(attributes, drifts, lambda each: each.drifting)
    yield gauge("attribute_drifting", "1 while that change is unusual.", drifting, "attribute")
    alarms = _pick(attributes, drifts, lambda each: each.alarms)
    yield counter("attribute_drifts_total", "Times that it became unusual.", alarms, "attribute")
    stuck = _pick(attributes, {name: name in report.stuck for name in drifts})
    yield gauge("attribute_stuck", "1 while stuck at one value.", stuck, "attribute")


def _model(model: Description, classes: Shown) -> Iterator[Metric]:
    yield gauge("label_delay_rows", "Rows learned while a label is awaited.", model.label_delay)
    thresholds = _pick(classes, model.thresholds)
    yield gauge("threshold", "The cut on the calibrated probability.", thresholds, "class")
    shares = binned(model.densities) if model.densities else {}
    yield gauge(
        "score_density", "Share of scores in a bin; the cut is at 0.", shares, "class", "bin"
    )


def _schema(model: Description, attributes: Shown) -> Iterator[Metric]:
    yield gauge("attributes_active", "Attributes that the model uses.", len(model.importances))
    presence = _pick(attributes, model.presence)
    yield gauge("attribute_presence", "Share of recent rows holding it.", presence, "attribute")
    active = _pick(attributes, dict.fromkeys(model.retired, 0.0) | model.importances)
    yield gauge("attribute_importance", "Loss without it; mean 1.", active, "attribute")
    lost = _pick(attributes, model.retired)
    yield gauge("attribute_lost_importance", "Importance when it vanished.", lost, "attribute")


def _guard(model: Description, attributes: Shown, counts: Counts) -> Iterator[Metric]:
    guard = model.guard
    yield gauge("guard_acts", "1 if the guard mends rows, and 0 if it only reports.", guard.acts)
    yield counter("guard_actions_total", "What the guard has done.", counts.guard, "kind")
    in_quarantine = {*guard.quarantined, *guard.quarantined_for}
    quarantined = {label: float(name in in_quarantine) for label, name in attributes.items()}
    yield gauge("attribute_quarantined", "1 while read as missing.", quarantined, "attribute")
    entities = _pick(attributes, guard.quarantined_for, len)
    yield gauge("attribute_quarantined_entities", "If only for some.", entities, "attribute")
    ways = {
        "renamed": guard.renamed.values(),
        "rescaled": guard.rescaled,
        "afresh": guard.restarted,
    }
    mended = {
        (label, way): 1.0
        for way, names in ways.items()
        for label, name in attributes.items()
        if name in names
    }
    yield gauge("attribute_mended", "1 while the guard mends it.", mended, "attribute", "way")


def _pick(
    shown: Shown, source: Mapping[Any, Any], read: Callable[[Any], float | None] = float
) -> dict[str, float | None]:
    return {label: read(source[name]) for label, name in shown.items() if name in source}


def _age(moment: float | None) -> float | None:
    return None if moment is None else max(0.0, time.time() - moment)
