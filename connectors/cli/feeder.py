"""Send a file's rows to the topics, as the producers of events and of labels would."""

import time
import uuid
from contextlib import closing

import msgspec

from connectors.errors import UserError
from connectors.files.examples import Example
from connectors.files.schedule import LabelNews, Step
from connectors.files.settings import FileSettings
from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import Client, KafkaFault, ProducerRecord
from connectors.kafka.outbox import Outbox
from connectors.kafka.outputs import MAX_RECORD_BYTES, size
from connectors.kafka.settings import Connection, Topics
from connectors.kafka.topics import OutputTopic
from connectors.pipeline.classes import class_key
from connectors.pipeline.join.rules import id_text

MAX_UNCONFIRMED = 10_000  # Bounds memory when the file is faster than the brokers.
CONFIRM_SECONDS = 5.0  # At a low rate, an outage would otherwise go unnoticed for long.
PATIENCE_SECONDS = 60.0  # Outlasts a broker's restart.
MIN_SLEEP_SECONDS = 0.005  # Waking for each row would cost more than sending it.
CATCH_UP_SECONDS = 0.25  # After a longer pause the rate resumes, with no burst to make up for it.


class Undeliverable(UserError):
    """The brokers have stopped taking messages."""


def as_sent(step: Step, file: FileSettings) -> Step:
    """Keep the news that makes a message: each label as it arrives, and the default for none."""

    def is_sent(news: LabelNews) -> bool:
        if file.labels_constant is not None:  # The service would read any message as that class.
            return news.arrives and class_key(str(news.label)) == class_key(file.labels_constant)
        return news.arrives or news.example.label is None

    return Step(list(filter(is_sent, step.labels)), step.event)


class Feeder:
    """`own_ids` keys each event by its row's id. Other keys are new with every run."""

    def __init__(
        self, connection: Connection, topics: Topics, rate: float | None, own_ids: bool
    ) -> None:
        self.events = self.labels = 0
        self._topics = topics
        self._interval = 1 / rate if rate else 0.0
        self._own_ids = own_ids
        self._run = uuid.uuid4().hex[:8]
        client = open_client(connection)
        _create_topics(client, topics, connection.bootstrap_servers)
        self._outbox = Outbox(client)
        self._due = self._confirmed_at = time.monotonic()

    def send(self, step: Step) -> None:
        records = [
            self._record(self._topics.labels, outcome.example, {"label": outcome.label})
            for outcome in step.labels
            if self._topics.labels
        ]
        self.labels += len(records)
        if step.event:
            records.append(self._record(self._topics.events, step.event, step.event.attributes))
            self._keep_pace()
            self.events += 1
        self._outbox.send(records)
        overdue = time.monotonic() - self._confirmed_at > CONFIRM_SECONDS
        if overdue or self._outbox.unconfirmed >= MAX_UNCONFIRMED:
            self.confirm()

    def confirm(self) -> None:
        """Wait until the brokers have everything that was sent."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._outbox.deliver():
            if time.monotonic() > deadline:
                raise Undeliverable(
                    f"{self._outbox.problem or 'no broker answers'}; stopped at row "
                    f"{self.events:,}, with {self._outbox.unconfirmed:,} messages unconfirmed"
                )
        self._confirmed_at = time.monotonic()

    def close(self) -> None:
        self._outbox.close()

    def _keep_pace(self) -> None:
        now = time.monotonic()
        if self._due > now + MIN_SLEEP_SECONDS:
            time.sleep(self._due - now)
        self._due = max(self._due, now - CATCH_UP_SECONDS) + self._interval

    def _record(self, topic: str, example: Example, value: object) -> ProducerRecord:
        own = self._own_ids and example.id not in (None, "")
        key = id_text(example.id) if own else f"{self._run}-{example.row}"
        record = ProducerRecord(topic, key.encode(), msgspec.json.encode(value))
        if size(record) > MAX_RECORD_BYTES:
            raise UserError(
                f"row {example.row:,} is over {MAX_RECORD_BYTES:,} bytes as JSON; "
                "shorten it, or --drop a column"
            )
        return record


def _create_topics(client: Client, topics: Topics, servers: str) -> None:
    wanted = [OutputTopic(topics.events, "--events-topic")]
    if topics.labels:
        wanted.append(OutputTopic(topics.labels, "--labels-topic"))
    try:
        with closing(client.admin()) as admin:
            present = admin.topics([topic.name for topic in wanted])
            for topic in wanted:
                if topic.name not in present and not topic.create(admin):
                    raise UserError(topic.complaint())
    except KafkaFault as fault:
        raise UserError(f"cannot reach Kafka at {servers}: {fault}") from None
