"""From a model's answers to the predictions that go out. Scorers need nothing else."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from connectors.pipeline.classes import class_name
from connectors.pipeline.counts import Counts
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.records import Event, Prediction

if TYPE_CHECKING:
    from stream_elm.serving import Answers


def predictions_for(
    events: Sequence[Event],
    answers: "Answers",
    model_version: int,
    counts: Counts,
    max_answer_age: float | None = None,
) -> list[Prediction]:
    """One prediction for each event that is not too old to answer."""
    names = [class_name(label) for label in answers.classes]
    decisions: list[Any] = answers.decisions
    predictions = [
        Prediction(event, decision, dict(zip(names, shares, strict=True)), model_version)
        for event, decision, shares in zip(
            events, decisions, answers.probabilities.tolist(), strict=True
        )
    ]
    if max_answer_age is not None:
        oldest = wall_time() - max_answer_age * 1000
        predictions = [p for p in predictions if not 0 <= p.event.timestamp < oldest]
    counts.events += len(events)
    counts.answered += len(predictions)
    counts.skipped["too_old"] += len(events) - len(predictions)
    return predictions
