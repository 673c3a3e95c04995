"""From a model's answers to the predictions that go out. Scorers need nothing else."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from connectors.pipeline.classes import class_name, find_class
from connectors.pipeline.counts import Counts
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.records import Event, Prediction, SentReason
from connectors.pipeline.repeats import RecentEvents
from connectors.pipeline.settings import Class, PipelineSettings
from stream_elm.serving import Answers, Batch, MendingRules, Reason, Scorer, Timestamp, renamed

Explain = Callable[[Batch, Sequence[Event]], list[list[Reason]]]

# A reason shows no more of a text or a list, so a prediction is small whatever its event holds.
_SHOWN_CHARACTERS = 256
_SHOWN_ITEMS = 16


def entities_of(events: Sequence[Event], settings: PipelineSettings) -> list[str | None] | None:
    """Return each event's entity, or None if the settings name no field for that."""
    return [event.entity for event in events] if settings.entity_field else None


def explainer(reasons: Callable[[Batch], list[list[Reason]]], rules: MendingRules) -> Explain:
    """Return what gives answered rows their reasons, by the names that their events have."""

    def explain(rows: Batch, events: Sequence[Event]) -> list[list[Reason]]:
        pairs = zip(reasons(rows), events, strict=True)
        return [renamed(own, rules, event.attributes) for own, event in pairs]

    return explain


def predict(
    scorer: Scorer,
    events: Sequence[Event],
    model_version: int,
    counts: Counts,
    settings: PipelineSettings,
    positive_class: Class | None = None,
    recent: RecentEvents | None = None,
) -> list[Prediction]:
    """Answer events with a scorer, each as if it came next. It keeps nothing of them.

    Those that are among the `recent` events get the history that they had when they were counted.
    """
    rows = scorer.reader.rows([event.attributes for event in events])
    rows = rows._replace(entities=entities_of(events, settings))
    if recent and rows.keyed and scorer.history:
        rows = recent.derive(rows, [event.id for event in events], scorer.derive)
    answers = scorer.answer(rows)
    explain = explainer(scorer.reasons, scorer.rules)
    return predictions_for(
        events, answers, model_version, counts, settings, explain, positive_class
    )


def predictions_for(
    events: Sequence[Event],
    answers: Answers,
    model_version: int,
    counts: Counts,
    settings: PipelineSettings,
    explain: Explain | None,
    positive_class: Class | None = None,
) -> list[Prediction]:
    """Make a prediction for each event that is not too old to answer, and count the events.

    With --reasons, `explain` gives them for the answers of the positive class, or for all answers
    if no class is named.
    """
    decisions: list[Any] = answers.decisions
    versions = itertools.repeat(model_version)
    predictions = list(map(Prediction, events, decisions, _by_name(answers), versions))
    kept: Sequence[int] = range(len(events))
    if settings.max_answer_age is not None:
        oldest = wall_time() - settings.max_answer_age * 1000
        kept = [at for at in kept if not 0 <= events[at].timestamp < oldest]
    if settings.reasons and explain and answers.batch is not None:
        classes: list[Any] = answers.classes
        if positive_class is not None:
            positive = find_class(positive_class, classes)
            classes = [] if positive is None else [positive]
        if chosen := [at for at in kept if decisions[at] in classes]:
            reasons = explain(answers.batch.take(chosen), [events[at] for at in chosen])
            for at, pushes in zip(chosen, reasons, strict=True):
                predictions[at].reasons = _reasons(events[at], pushes[: settings.reasons])
    counts.events += len(events)
    counts.answered += len(kept)
    counts.skipped["too_old"] += len(events) - len(kept)
    return predictions if len(kept) == len(events) else [predictions[at] for at in kept]


def _by_name(answers: Answers) -> list[dict[str, float]]:
    """Each row's probabilities, by the names of the classes."""
    names = list(map(class_name, answers.classes))
    rows = answers.probabilities.tolist()
    if len(names) == 2:  # the usual case, and four times as quick
        first, second = names
        return [{first: one, second: other} for one, other in rows]
    return [dict(zip(names, shares, strict=True)) for shares in rows]


def _reasons(event: Event, pushes: Sequence[Reason]) -> list[SentReason]:
    attributes: dict[Any, Any] = event.attributes
    return [
        SentReason(name, _shown(attributes.get(name)), float(push), because)
        for name, push, because in pushes
    ]


def _shown(value: Any) -> Any:
    if isinstance(value, Timestamp):
        return value.moment
    if isinstance(value, str) and len(value) > _SHOWN_CHARACTERS:
        return value[: _SHOWN_CHARACTERS - 1] + "…"
    return list(map(_shown, value[:_SHOWN_ITEMS])) if isinstance(value, list) else value
