"""The conditions of learning: do labels come, do they join, and does the model gain by them?"""

from collections.abc import Iterator, Mapping

from connectors.pipeline.monitors.report import FIRST_WAIT_ADVICE, Report
from connectors.pipeline.monitors.status import Learning, Status
from connectors.prometheus.health.conditions import HOUR, Condition, capitalised, duration
from connectors.prometheus.health.measures import measures
from connectors.prometheus.health.past import LATELY, QUARTER_HOUR, Past, n_labels_seen
from connectors.prometheus.health.service_checks import topic

LEAST_LABELS = 10  # that found no event, before the ids are suspected
STRAY_SECONDS = 30  # for which labels may be read ahead of their events
LOST_SHARE = 0.01
JUDGED_AFTER = 1000  # scored labels, until which a model may still be finding its way
JUDGED_POSITIVES = 100
_LOSSES = {
    "late": "They came after their event's wait had ended: raise --label-wait.",
    "orphaned": "Their events never came: compare the two topics' ids with --dry-run 5.",
    "overflow": "The join is full: raise --max-pending, or shorten --label-wait.",
}
_CHECK_IDS = (
    "Compare the two topics' ids with --dry-run 5, and check --events-id-field, "
    "--labels-id-field and --label-wait."
)


def waits(learning: Learning, past: Past, topics: Mapping[str, str]) -> Iterator[Condition]:
    """Say why nothing is being learned, where that is as it should be."""
    counts = past.present.counts
    if first_wait := learning.monitors.first_wait:
        yield Condition("first_wait", capitalised(first_wait.beginning()), FIRST_WAIT_ADVICE)
    if learning.frozen:
        yield Condition("frozen", "Learning is frozen", "Restart without --freeze to learn again.")
    elif not (counts.learned or counts.labels or counts.held_labels):
        remedy = f"It learns from labels inside events, and from {topic(topics, 'labels')}."
        yield Condition("no_labels", "Waiting for the first label", remedy)


def arrivals(status: Status, past: Past, topics: Mapping[str, str]) -> Iterator[Condition]:
    silence = past.labels.silence(past.now)
    has_events = past.events.silence(past.now) < silence / 2
    if n_labels_seen(status) and has_events and silence > past.labels.patience(past.now):
        yield Condition(
            "labels_stopped",
            f"Events arrive, but no label has for {duration(silence)}",
            f"Check the labels' producer, {topic(topics, 'labels')} and --labels-filter. With "
            "--default-label, restart with --freeze before the wait runs out.",
        )


def joins(past: Past) -> Iterator[Condition]:
    present = past.present
    labels = present.counts.labels

    meeting = past.last_meeting
    n_strays = labels - max(meeting.n_labels, past.ago(LATELY).counts.labels)
    if n_strays >= LEAST_LABELS and past.now - meeting.at > STRAY_SECONDS:
        yield Condition("nothing_joins", "Labels find no event", _CHECK_IDS)

    before = past.ago(HOUR)
    n_read = labels - before.counts.labels
    n_waiting = present.early_labels - before.early_labels
    if n_read >= LEAST_LABELS and n_waiting > n_read / 2 and past.now - before.at > STRAY_SECONDS:
        title = "Most of the last hour's labels still wait for their event"
        yield Condition("labels_unmatched", title, _CHECK_IDS)

    then = past.ago(QUARTER_HOUR).counts
    for outcome, remedy in _LOSSES.items():
        n_lost = present.counts.join[outcome] - then.join[outcome]
        if n_lost > LOST_SHARE * (labels - then.labels):
            title = f"Labels are lost in the join ({outcome})"
            yield Condition("labels_lost", title, remedy, outcome)


def quality(report: Report) -> Iterator[Condition]:
    """Warn of a model that no measure can tell from its baseline, given the labels to tell by."""
    found = measures(report)
    recent = report.recent
    counts = sorted(each.labelled for each in recent.classes.values())
    n_rarer = report.ranking.positives if report.ranking else sum(counts[:-1])
    has_enough = report.overall.rows >= JUDGED_AFTER and n_rarer >= JUDGED_POSITIVES
    if found and has_enough and not any(each.is_better for each in found):
        yield Condition(
            "no_better_than_chance",
            "The answers are no better than chance",
            "Check with --dry-run 5 that the labels belong to their events, and that the "
            "attributes that could tell the classes apart are read.",
        )
