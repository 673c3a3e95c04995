"""The conditions of the service itself: can it work, and does it keep up?"""

import time
from collections.abc import Iterator, Mapping, Sequence

from connectors.pipeline.monitors.status import USUAL_WAITS, Status
from connectors.prometheus.health.conditions import Condition, capitalised, duration
from connectors.prometheus.health.log import TimelineEntry, without_figures
from connectors.prometheus.health.past import LATELY, Past

STALLED_SECONDS = 60
STALE_CHECKPOINT_SECONDS = 300
LARGE_LAG = 1000
START_SECONDS = 30  # for which the waits that every start has are no fault
TREND_SECONDS = 10  # of a large lag, before it is said to rise or to fall
FRESH_WARNING_SECONDS = 120  # a warning that still holds is repeated well within this time
# What these loggers warn of has a condition of its own.
_COVERED_LOGGERS = (
    "connectors.kafka.follower",
    "connectors.service.rejections",
    "connectors.service.reporter",
)

STALLED = Condition(
    "stalled",
    "The loop has stalled",
    "Look for a hung disk or a starved processor. A restart is safe at any moment.",
)


def topic(topics: Mapping[str, str], purpose: str) -> str:
    """Name a topic, with the flag that sets it."""
    flag = f"--{purpose}-topic"
    return f"the topic {topics[purpose]} ({flag})" if topics.get(purpose) else flag


def readiness(status: Status, past: Past) -> Iterator[Condition]:
    if not (problem := status.problem):
        return
    is_new = not past.has_been_ready and past.now - past.started_at < START_SECONDS
    if is_new and problem.startswith(USUAL_WAITS):
        yield Condition("starting", capitalised(problem), "Every start has this wait.")
        return
    # After "cannot ...:" come a client library's own words.
    summary = problem.partition(": ")[0] if problem.startswith("cannot") else problem
    cause = problem.removeprefix(summary).removeprefix(": ")
    remedy = "Remove the cause, and it goes on by itself. A restart is safe at any moment."
    yield Condition("not_ready", capitalised(summary), remedy, detail=cause)


def saving(status: Status) -> Iterator[Condition]:
    saved_at = status.learning and status.learning.checkpointed_at
    if saved_at and time.time() - saved_at > STALE_CHECKPOINT_SECONDS:
        remedy = "Check the state folder's disk, and the right to write to the output topics."
        yield Condition("not_saving", "The state is not being saved", remedy)


def rejections(past: Past) -> Iterator[Condition]:
    now = past.present.counts
    then = past.ago(LATELY).counts
    rejected = {reason: n - then.rejected.get(reason, 0) for reason, n in now.rejected.items()}
    count = sum(rejected.values())
    if count <= 0:
        return
    yield Condition(
        "rejecting",
        "Some messages are rejected",
        f"{count:,} lately, mostly as {max(rejected, key=rejected.__getitem__)}. The log and the "
        "dead-letter topic have samples.",
    )
    if count > now.events + now.labels - then.events - then.labels:
        remedy = "A format has probably changed. Try the format settings with --dry-run 5."
        yield Condition("most_rejected", "Most messages are rejected", remedy)


def events(past: Past, topics: Mapping[str, str]) -> Iterator[Condition]:
    remedy = f"It reads {topic(topics, 'events')}. If events are being sent, check --start-from."
    silence = past.events.silence(past.now)
    if not past.present.counts.events:
        yield Condition("no_events", "Waiting for the first event", remedy)
    elif silence > past.events.patience(past.now):
        yield Condition("no_events", f"No event for {duration(silence)}", remedy)


def backlog(past: Past) -> Iterator[Condition]:
    """Judge a large lag by how it has moved since it became large, and since any outage."""
    present = past.present
    if present.lag <= LARGE_LAG:
        return
    first = present
    for moment in reversed(past.within(LATELY)):
        if moment.lag <= LARGE_LAG or moment.at <= past.unready_at:
            break
        first = moment

    waiting = f"{present.lag:,} messages wait."
    span = present.at - first.at
    if span < TREND_SECONDS:
        yield Condition("catching_up", "Working through a backlog", waiting)
    elif present.lag < first.lag:
        left = duration(present.lag * span / (first.lag - present.lag))
        yield Condition("catching_up", "Catching up", f"{waiting} That should take about {left}.")
    else:
        remedy = f"{waiting} Use --client librdkafka, or answer with more scorers."
        yield Condition("falling_behind", "Falling behind", remedy)


def snapshots(status: Status, past: Past, topics: Mapping[str, str]) -> Iterator[Condition]:
    """Check that a scorer gets models."""
    source = topic(topics, "model")
    if status.following is False:
        remedy = "It answers with the last one that it had. The log says why."
        yield Condition("not_following", "New models no longer reach this scorer", remedy)
    if status.snapshot_at is None:
        remedy = f"Answers are null until a learner publishes one on {source}."
        yield Condition("no_model", "Waiting for the first model", remedy)
        return
    age = time.time() - status.snapshot_at
    has_events = past.events.silence(past.now) < age / 2
    has_settled = past.now - past.unready_at > START_SECONDS  # a learner needs time to return too
    if age > past.snapshots.patience(past.now) and has_events and has_settled:
        remedy = f"Its learner is down, cannot write to {source}, or has had nothing to learn."
        yield Condition("model_stale", f"No new model for {duration(age)}", remedy)


def logged_warnings(entries: Sequence[TimelineEntry], past: Past) -> Iterator[Condition]:
    """Show the log's fresh warnings. Those that came during an outage end with it."""
    fresh_seconds = min(FRESH_WARNING_SECONDS, past.now - past.outage_at)
    for entry in entries:
        is_fresh = time.time() - entry.at < fresh_seconds
        if entry.kind == "warning" and is_fresh and entry.logger not in _COVERED_LOGGERS:
            text = f"{capitalised(entry.text).rstrip('.')}."
            yield Condition("logged_warning", "From the log", text, without_figures(entry.text))
