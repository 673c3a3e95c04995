"""`serve --dry-run`: what the topics' messages decode to. Nothing is written anywhere."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from connectors.errors import UserError
from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import Client, KafkaFault
from connectors.kafka.settings import EARLIEST, LATEST, ServiceSettings
from connectors.kafka.sources import PATIENCE_SECONDS, POLL_SECONDS
from connectors.kafka.topics import offsets_at
from connectors.pipeline.counts import Counts
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.records import Message
from connectors.pipeline.settings import DecodingSettings, ModelSettings
from stream_elm.serving import Reader, kinds_of


def dry_run(
    settings: ServiceSettings, decoding: DecodingSettings, count: int, model: ModelSettings
) -> Iterator[dict[str, Any]]:
    """Describe up to `count` messages of each input topic."""
    client = open_client(settings.connection)
    counts = Counts()
    decoder = Decoder(decoding, counts)
    for topic in settings.inputs:
        try:
            messages = _sample(client, topic, settings.start_from, count)
        except KafkaFault as fault:
            servers = settings.connection.bootstrap_servers
            raise UserError(f"cannot read {topic} from Kafka at {servers}: {fault}") from None
        if messages is None and topic == settings.topics.events:
            raise UserError(f"the topic {topic} does not exist")
        if not messages:
            yield {"topic": topic, "note": "no messages" if messages == [] else "no such topic"}
        is_event = topic == settings.topics.events
        lines = [
            {"topic": topic, "partition": message.partition, "offset": message.offset}
            | _decoded(decoder, counts, message, is_event)
            for message in messages or ()
        ]
        yield from _with_kinds(lines, model)


def _with_kinds(lines: list[dict[str, Any]], model: ModelSettings) -> list[dict[str, Any]]:
    """As a new model would read them. Only many events can tell a key from a category."""
    events = [line for line in lines if "attributes" in line]
    nominal = frozenset(model.nominal_attributes)
    times = frozenset(model.time_attributes)
    reader = Reader(nominal, times, clock=model.clock, time_format=model.time_format)
    kinds = kinds_of(reader.rows([event["attributes"] for event in events])) if events else {}
    for event in events:
        event["kinds"] = {name: kinds.get(name, "unused") for name in event["attributes"]}
    return lines


def _sample(client: Client, topic: str, start_from: int, count: int) -> list[Message] | None:
    """The first messages from a time on, or the last ones for `LATEST`."""
    with closing(client.admin()) as admin:
        if not (topics := admin.topics([topic])):
            return None
        ends = offsets_at(admin, topics, LATEST)
        starts = offsets_at(admin, topics, EARLIEST if start_from == LATEST else start_from)
    if start_from == LATEST:
        starts = {p: max(start, ends[p] - count) for p, start in starts.items()}
    ends = {
        p: min(end, starts[p] + count) if start_from != LATEST else end for p, end in ends.items()
    }
    messages: list[Message] = []
    unread = {partition for partition, start in starts.items() if start < ends[partition]}
    deadline = time.monotonic() + PATIENCE_SECONDS
    with closing(client.reader(starts)) as reader:
        while unread and time.monotonic() < deadline:
            reader.pause(starts.keys() - unread)
            messages += [m for part in reader.poll(POLL_SECONDS).values() for m in part[:count]]
            unread = {p for p in unread if (reader.position(p) or 0) < ends[p]}
    messages.sort(key=lambda message: message.timestamp)
    return messages[-count:] if start_from == LATEST else messages[:count]


def _decoded(decoder: Decoder, counts: Counts, message: Message, is_event: bool) -> dict[str, Any]:
    skipped = dict(counts.skipped)
    dropped = counts.dropped_fields
    events, labels, rejected = decoder.decode(*(([message], []) if is_event else ([], [message])))
    if rejected:
        return {"rejected": rejected[0].reason, "detail": rejected[0].detail}
    if labels:
        return {"id": labels[0].id, "label": labels[0].label, "weight": labels[0].weight}
    if events:
        event = events[0]
        found = {"id": event.id, "label": event.label, "attributes": event.attributes}
        return found | {"dropped_fields": counts.dropped_fields - dropped}
    return {"skipped": next(why for why, n in counts.skipped.items() if n > skipped[why])}
