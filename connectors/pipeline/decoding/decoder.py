"""From raw messages to events and labels. A message that cannot be read costs only itself."""

import functools
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, TypeVar

from connectors.errors import printable
from connectors.pipeline.classes import read_label
from connectors.pipeline.counts import Counts
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.decoding.layout import ABSENT, Layout, Skip, look_up
from connectors.pipeline.decoding.parsing import parse_json
from connectors.pipeline.records import Event, Label, Message, Rejected, Unreadable
from connectors.pipeline.settings import DecodingSettings, RegistrySettings, TopicFormat
from stream_elm.serving import MAX_WEIGHT

T = TypeVar("T")


class Decoder:
    def __init__(self, settings: DecodingSettings, counts: Counts) -> None:
        self._counts = counts
        self._rules = AttributeRules(settings.attributes, counts)
        avro = functools.cache(lambda: _avro_parser(settings.registry))

        def layout(topic: TopicFormat) -> Layout:
            return Layout(topic, avro() if topic.format == "avro" else parse_json)

        self._events = layout(settings.events_format)
        self._labels = layout(settings.labels_format)

    def decode(
        self, events: Iterable[Message], labels: Iterable[Message] = ()
    ) -> tuple[list[Event], list[Label], list[Rejected]]:
        """Decode both topics' messages.

        Raises RegistryUnavailable having counted nothing, so the same call can be made again.
        """
        rejected: list[Rejected] = []
        skipped: list[str] = []
        dropped_before = self._counts.dropped_fields
        try:
            good_events = _each(events, self._event, rejected, skipped)
            good_labels = _each(labels, self._label, rejected, skipped)
        except BaseException:
            self._counts.dropped_fields = dropped_before
            raise
        for rejection in rejected:
            self._counts.rejected[rejection.reason] += 1
        for reason in skipped:
            self._counts.skipped[reason] += 1
        return good_events, good_labels, rejected

    def _event(self, message: Message) -> Event:
        event_id, payload, inline = self._events.unwrap(message.key, message.value)
        if type(payload) is not dict:
            detail = f"an event is an object of attributes, not {printable(payload, 40)}"
            raise Unreadable("not_an_object", detail)
        event = Event(event_id, self._rules.apply(payload), message.timestamp, None, message)
        if inline is not ABSENT:
            try:
                event.label = read_label(inline)
            except Unreadable as error:
                self._rules.drop(self._events.settings.label_field or "label", str(error))
        return event

    def _label(self, message: Message) -> Label:
        settings = self._labels.settings
        label_id, payload, value = self._labels.unwrap(message.key, message.value)
        if settings.constant is not None:
            value = settings.constant
        elif value is ABSENT:
            if type(payload) is dict:
                raise Unreadable("bad_label", f"no field '{settings.label_field or 'label'}'")
            value = payload
        label = read_label(value)
        if label is None:
            raise Skip("null_label")
        if label_id is None:
            raise Unreadable("bad_id", f"no key and no field '{settings.id_field or 'id'}'")
        weight = look_up(payload, settings.weight_field) if settings.weight_field else None
        weight = 1.0 if weight is ABSENT or weight is None else _read_weight(weight)
        return Label(label_id, label, message.timestamp, weight, message)


def _each(
    messages: Iterable[Message],
    read: Callable[[Message], T],
    rejected: list[Rejected],
    skipped: list[str],
) -> list[T]:
    records = []
    for message in messages:
        try:
            records.append(read(message))
        except Unreadable as error:
            rejected.append(Rejected(message, error.reason, str(error)))
        except Skip as skip:
            skipped.append(skip.args[0])
    return records


def _read_weight(value: Any) -> float:
    if type(value) in (int, float, Decimal) and 0 <= value <= MAX_WEIGHT:
        return float(value)
    detail = f"a weight is a number from 0 to {MAX_WEIGHT:,.0f}, not {printable(repr(value), 40)}"
    raise Unreadable("bad_weight", detail)


def _avro_parser(settings: RegistrySettings) -> Callable[[bytes], Any]:
    # Imported here so that JSON topics pay for neither fastavro nor TLS.
    from connectors.pipeline.decoding.avro import AvroParser
    from connectors.pipeline.decoding.registry import Registry

    return AvroParser(Registry(settings)).parse
