"""A test's own topics on a broker, and plain ways to fill and read them."""

import json
import time
import uuid
from contextlib import closing, suppress

from kafka import KafkaAdminClient, TopicPartition

from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import KafkaFault, ProducerRecord
from connectors.kafka.outbox import Outbox
from connectors.kafka.settings import EARLIEST, LATEST, Connection, Topics
from connectors.kafka.topics import offsets_at

DEADLINE_SECONDS = 120


def wait_until(condition, what="the condition", seconds=DEADLINE_SECONDS):
    """Poll `condition` until it returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


class Cluster:
    """Five uniquely named topics, which exist only once `create` has been called for them.

    `broker` is the FaultyBroker, or None on a real cluster.
    """

    def __init__(self, address, broker=None):
        self.address = address
        self.broker = broker
        self.group = f"test-{uuid.uuid4().hex[:12]}"
        self.topics = Topics(**{p: f"{self.group}-{name}" for p, name in vars(Topics()).items()})
        self.client = open_client(self.connection("librdkafka"))
        self._outbox = Outbox(self.client)

    def connection(self, client="kafka-python"):
        return self.broker.connection(client) if self.broker else Connection(self.address, client)

    def connection_flags(self, client="kafka-python"):
        options = [f"--kafka={key}={value}" for key, value in self.connection(client).kafka.items()]
        return [f"--bootstrap-servers={self.address}", f"--client={client}", *options]

    def flags(self, client="kafka-python"):
        """The flags that point `serve` at these topics."""
        topics = [f"--{p.replace('_', '-')}-topic={name}" for p, name in vars(self.topics).items()]
        return [*self.connection_flags(client), *topics, f"--group-id={self.group}"]

    def create(self, *topics, partitions=1, config=None):
        """Create the topics named, or else all but the model's. Only Kafka heeds `config`."""
        t = self.topics
        for topic in topics or (t.events, t.labels, t.predictions, t.dead_letter):
            if self.broker:
                self.broker.create_topic(topic, partitions)
                continue
            with closing(self.client.admin()) as admin:
                admin.topics([topic])
                admin.create(topic, {"retention.ms": "-1", **(config or {})}, partitions)
            wait_until(lambda topic=topic: self.offsets(topic), f"the topic {topic}")
        return self

    def delete(self, topic):
        if self.broker:
            self.broker.delete_topic(topic)
        else:
            with closing(self._real_admin()) as admin:
                admin.delete_topics([topic])
        wait_until(lambda: not self.offsets(topic), f"the end of the topic {topic}")
        self._outbox.close()  # its producer would carry its sequence numbers over to a new topic

    def delete_records(self, topic, before):
        """From the first partition, as retention would."""
        if self.broker:
            self.broker.delete_records(topic, 0, before)
        else:
            with closing(self._real_admin()) as admin:
                admin.delete_records({TopicPartition(topic, 0): before})

    def grow(self, topic, partitions):
        """Add partitions. The embedded broker cannot, so there the topic is rebuilt as it was."""
        if self.broker:
            old = self.read(topic)
            self.delete(topic)
            self.create(topic, partitions=partitions)
            self.send(
                ProducerRecord(topic, m.key, m.value, (), m.partition, m.timestamp) for m in old
            )
        else:
            with closing(self._real_admin()) as admin:
                admin.create_partitions({topic: partitions})
            wait_until(lambda: len(self.offsets(topic)) == partitions, "the new partitions")
            self._outbox.close()  # its producer knows only the old ones

    def _real_admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def offsets(self, topic, time=LATEST):
        """By partition; empty while the topic is missing or has no leader."""
        try:
            with closing(self.client.admin()) as admin:
                return offsets_at(admin, admin.topics([topic]), time)
        except KafkaFault:
            return {}

    def committed(self, group, partitions):
        """None while a new cluster sets up its group coordinator."""
        with suppress(KafkaFault), closing(self.client.admin()) as admin:
            return admin.committed(group, partitions)

    def count(self, topic):
        return sum(self.offsets(topic).values())

    def send(self, records):
        """Deliver Records. Keys may be text, and values anything that JSON can spell."""
        self._outbox.send([_as_bytes(record) for record in records])
        wait_until(self._outbox.deliver, "delivery")

    def send_to(self, topic, pairs):
        """Deliver (key, value) pairs."""
        self.send(ProducerRecord(topic, key, value) for key, value in pairs)

    def read(self, topic, at_least=0):
        """Every Message in the topic, once it has had `at_least` that many."""
        wait_until(lambda: self.count(topic) >= at_least, f"{at_least} messages in {topic}")
        starts = wait_until(lambda: self.offsets(topic, EARLIEST), f"the start of {topic}")
        ends = wait_until(lambda: self.offsets(topic), f"the end of {topic}")
        messages = []

        def finished():
            while fetched := reader.poll(0.05):
                messages.extend(message for part in fetched.values() for message in part)
            return all((reader.position(p) or starts[p]) >= end for p, end in ends.items())

        with closing(self.client.reader(starts)) as reader:
            wait_until(finished, f"the end of {topic}")
        return messages

    def predictions(self, at_least=0):
        return [json.loads(m.value) for m in self.read(self.topics.predictions, at_least)]

    def close(self):
        self._outbox.close()


def _as_bytes(record):
    key, value = record.key, record.value
    if isinstance(key, str):
        key = key.encode()
    if not isinstance(value, bytes | None):
        value = json.dumps(value).encode()
    return record._replace(key=key, value=value)
