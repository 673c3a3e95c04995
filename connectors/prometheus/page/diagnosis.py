"""Is the service working, and if not, what should be done?"""

import time
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from connectors.pipeline.monitors.report import FIRST_WAIT_ADVICE
from connectors.pipeline.monitors.status import Learning, Status
from connectors.prometheus.labels import label_value
from connectors.prometheus.page.history import Moment, TimelineEntry
from stream_elm.serving import GuardSummary

# These five are the limits of the alerts in deploy/prometheus/alerts.yml.
STALE_CHECKPOINT_SECONDS = 300
LARGE_LAG = 1000
LEAST_LABELS = 10
IMPORTANT = 0.25
LOSS_SHOWN_SECONDS = 3600
# A warning that still holds is repeated well within this time.
FRESH_WARNING_SECONDS = 120
# After a start, events get this long to come before their absence is named.
QUIET_SECONDS = 60
MOST_SHOWN = 8  # of the guard's findings of one kind, and of one attribute's entities
_MET_OUTCOMES = ("joined", "duplicate", "conflict", "corrected", "withdrawn")


class Finding(NamedTuple):
    level: str
    """`bad`, `warn` or `wait`; only a verdict can be `good`."""
    title: str
    advice: str


def findings(
    status: Status, now: float, before: Moment, entries: Sequence[TimelineEntry]
) -> list[Finding]:
    """What is amiss, worst first. `before` is the service some minutes ago."""
    found = list(_flow(status, before, long_ago=now - before.at > QUIET_SECONDS))
    if status.learning:
        found += [*_labels(status.learning, status, before), *_sensors(status.learning)]
    if all(each.level == "wait" for each in found):  # or the log would only say it again
        since = time.time() - FRESH_WARNING_SECONDS
        fresh = [each for each in entries if each.kind == "warning" and each.at > since]
        found += [Finding("warn", "From the log", _sentence(each.text)) for each in fresh[-2:]]
    return sorted(found, key=lambda each: ("bad", "warn", "wait").index(each.level))


def verdict(status: Status | None, problem: str | None, found: Sequence[Finding]) -> Finding:
    if status is None:
        return Finding(
            "wait",
            "Starting",
            "It is opening its state. A first start also compiles the learner, which can take a "
            "minute.",
        )
    if problem:
        advice = "Remove the cause, and it goes on by itself. A restart is safe at any moment."
        return Finding("bad", "Not working", f"{_sentence(problem)} {advice}")
    level = found[0].level if found else "good"
    titles = {
        "bad": "Running, but not doing its job",
        "warn": "Working, but needs a look",
        "wait": "Ready",
        "good": "Working",
    }
    return Finding(level, titles[level], "" if found else "No action is needed.")


def _flow(status: Status, before: Moment, long_ago: bool) -> Iterator[Finding]:
    now = status.counts
    then = before.counts
    rejected = {reason: n - then.rejected.get(reason, 0) for reason, n in now.rejected.items()}
    if count := sum(rejected.values()):
        most = count > now.events + now.labels - then.events - then.labels
        yield Finding(
            "bad" if most else "warn",
            "Most messages are rejected" if most else "Some messages are rejected",
            f"{count:,} lately, mostly as {max(rejected, key=rejected.__getitem__)}. The log and "
            "the dead-letter topic have samples. Try the format settings with --dry-run 5.",
        )
    elif now.events == then.events and (long_ago or not now.events):
        advice = "If events are being sent, check --events-topic and --start-from."
        yield Finding(
            "wait", "No event lately" if now.events else "Waiting for the first event", advice
        )
    if (lag := sum(status.lag.values())) > max(LARGE_LAG, before.lag):
        advice = f"{lag:,} messages wait. Use --client librdkafka, or answer with more scorers."
        yield Finding("warn", "Falling behind", advice)
    if unread := [k for k, n in status.unreadable.items() if n > before.unreadable.get(k, 0)]:
        advice = "The log has a sample, and the setting that helps."
        yield Finding("warn", f"Values could not be read in {names(unread)}", advice)
    if status.following is False:
        advice = "It answers with the last one that it had. The log says why."
        yield Finding("bad", "New models no longer reach this scorer", advice)
    elif status.role == "scorer" and status.snapshot_at is None:
        advice = "Answers are null until a learner publishes one. Check --model-topic on both."
        yield Finding("wait", "Waiting for the first model", advice)


def _labels(learning: Learning, status: Status, before: Moment) -> Iterator[Finding]:
    now = status.counts
    then = before.counts
    if time.time() - (learning.checkpointed_at or time.time()) > STALE_CHECKPOINT_SECONDS:
        advice = "Check the state folder's disk, and the right to write to the output topics."
        yield Finding("bad", "The state is not being saved", advice)
    met = sum(now.join[each] - then.join[each] for each in _MET_OUTCOMES)
    met += now.held_labels - then.held_labels
    if first_wait := learning.monitors.first_wait:
        yield Finding("wait", _sentence(first_wait.beginning()).rstrip("."), FIRST_WAIT_ADVICE)
    if now.labels - then.labels >= LEAST_LABELS and not met:
        yield Finding(
            "bad",
            "Labels find no event",
            "Compare the two topics' ids with --dry-run 5, and check --events-id-field, "
            "--labels-id-field and --label-wait.",
        )
    elif learning.frozen:
        yield Finding("wait", "Learning is frozen", "Restart without --freeze to learn again.")
    elif now.events and not (now.learned or now.held_labels or first_wait):
        advice = "It learns when a label meets its event. If labels are sent, check --labels-topic."
        yield Finding("wait", "Waiting for the first label", advice)


def _sensors(learning: Learning) -> Iterator[Finding]:
    report = learning.monitors
    model = learning.model
    since = time.time() - LOSS_SHOWN_SECONDS
    retired = model.retired if model else {}
    changed = {name for at, change in learning.changes if at > since for name in change.attributes}
    guard = model.guard if model else GuardSummary(acts=False)
    yield from _guard(guard, changed)
    important = [name for name in retired if retired[name] >= IMPORTANT]
    if lost := [name for name in important if name in changed and name not in guard.quarantined]:
        advice = "The model goes on without. Ask the producer; after a renaming, use --rename."
        yield Finding("warn", f"No longer arriving: {names(lost)}", advice)
    if stuck := sorted(report.stuck.difference(guard.quarantined)):
        advice = "It may be at rest, so the model reads it. If it is broken, --ignore it."
        yield Finding("warn", f"Stuck at one value: {names(stuck)}", advice)
    if drifting := [name for name, drift in report.attribute_drift.items() if drift.drifting]:
        advice = "Rule out new units or defaults upstream. The model follows a real change."
        yield Finding("warn", f"Drifting: {names(drifting)}", advice)
    if report.fleet and (count := sum(report.fleet.totals.values())):
        advice = f"{count:,} in all. The metric stream_elm_entity_fault names the entities."
        yield Finding("warn", "Single entities have missing or stuck sensors", advice)


def _guard(guard: GuardSummary, changed: Collection[Hashable]) -> Iterator[Finding]:
    """Quarantines while they last. The other actions last for good, and are shown while new."""

    def finding(title: str, done: str, remedy: str) -> Finding:
        action = done if guard.acts else "The guard is off, so the model reads it as it comes."
        return Finding("warn", title, f"{action} {remedy} The log has the evidence.")

    if guard.quarantined:
        remedy = "Repair the source; --ignore or --missing would make that permanent."
        title = f"In quarantine: {names(guard.quarantined)}"
        yield finding(title, "The model reads it as missing until it is healthy.", remedy)
    for name, entities in list(guard.quarantined_for.items())[:MOST_SHOWN]:
        title = f"In quarantine: {label_value(name)} on {names(entities, most=MOST_SHOWN)}"
        yield finding(title, "The model reads it as missing there.", "Repair those sensors.")
    for old, new in [pair for pair in guard.renamed.items() if pair[1] in changed][:MOST_SHOWN]:
        title = f"Renamed: {label_value(old)} continues as {label_value(new)}"
        remedy = f"--rename {label_value(new)}={label_value(old)} would make that permanent."
        yield finding(title, "The model reads the two as one.", remedy)
    if rescaled := [name for name in guard.rescaled if name in changed]:
        done = "The model maps it back to the old one."
        yield finding(f"In a new unit: {names(rescaled)}", done, "Check that the change was meant.")
    if restarted := [name for name in guard.restarted if name in changed]:
        done = "No map back was clear, so the model learns it afresh."
        yield finding(f"On a new scale: {names(restarted)}", done, "Ask the producer what changed.")


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def names(attributes: Iterable[Hashable], most: int = 4) -> str:
    listed = list(attributes)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(label_value, listed[:most])) + rest
