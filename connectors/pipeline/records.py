"""What flows through the pipeline. Timestamps are epoch milliseconds."""

from collections.abc import Sequence
from typing import Any

import msgspec

from connectors.pipeline.settings import Class

Id = str | int | float
Row = dict[str, Any]


class Message(msgspec.Struct, gc=False):
    """A record as it came from a topic."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()
    fault: str | None = None  # why the client could not parse it; key and value are then None


class Event(msgspec.Struct, gc=False):
    """A row to answer."""

    id: Id | None
    attributes: Row
    timestamp: int = 0
    label: Class | None = None
    source: Message | None = None
    entity: str | None = None  # the text of its --entity-field


class Label(msgspec.Struct, gc=False):
    """The true class of the event with the same id."""

    id: Id
    label: Class
    timestamp: int = 0
    weight: float = 1.0
    source: Message | None = None


class SentReason(msgspec.Struct, gc=False, omit_defaults=True):
    """An attribute's push towards the predicted class, in log odds, as a message has it."""

    attribute: Any
    value: Any
    effect: float
    because: str | None = None  # what history saw, if that is behind much of the push


class Prediction(msgspec.Struct, gc=False):
    """The answer to one event. `probabilities` is keyed by `classes.class_name`."""

    event: Event
    prediction: Class | None
    probabilities: dict[str, float]
    model_version: int
    reasons: list[SentReason] | None = None

    @property
    def key(self) -> bytes | None:
        return self.event.source.key if self.event.source else None

    def encode(self) -> bytes:
        """The value of the message on the predictions topic."""
        event = self.event
        return _encode(
            _PredictionMessage(
                event.id,
                self.prediction,
                self.probabilities,
                self.model_version,
                event.timestamp,
                self.reasons,
            )
        )


class _PredictionMessage(msgspec.Struct, gc=False, omit_defaults=True):
    id: Id | None
    prediction: Class | None
    probabilities: dict[str, float]
    model_version: int
    timestamp: int
    reasons: list[SentReason] | None = None


_encode = msgspec.json.Encoder().encode


class Joined(msgspec.Struct, gc=False):
    """An event's label, with what was kept of the event while the label was still unknown."""

    id: str | None
    served: Any
    label: Class
    weight: float = 1.0
    source: Message | None = None  # the label's message, unless the label had to wait
    withdraws: bool = False  # whether the label is the unknown one, and so no class


class Rejected(msgspec.Struct, gc=False):
    """A dead letter. `reason` is one of `counts.REJECTIONS`; `detail` is a printable line."""

    source: Message | None
    reason: str
    detail: str


class Unreadable(Exception):
    """Raised for a message that can only become a dead letter."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
