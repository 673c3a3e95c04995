"""The yardstick for `serve`: consume both topics, decode, produce, and nothing else.

    python -m benchmarks.service_bare HOST:PORT CLIENT

Each library has the settings that `serve` gives it, which make it faster than its defaults do.
"""

import json
import sys


def answer(key: bytes) -> bytes:
    shares = {"0": 0.25, "1": 0.75}
    fields = {"prediction": 1, "probabilities": shares, "model_version": 1, "timestamp": 0}
    return json.dumps({"id": key.decode(), **fields}).encode()


def with_kafka_python(address: str) -> None:
    from kafka import KafkaConsumer, KafkaProducer

    common = {"bootstrap_servers": address, "api_version": (2, 3), "metrics_enabled": False}
    producer = KafkaProducer(linger_ms=5, batch_size=256 * 1024, **common)
    consumer = KafkaConsumer(
        "events",
        "labels",
        auto_offset_reset="earliest",
        max_poll_records=50_000,
        fetch_max_wait_ms=5,
        **common,
    )
    while True:
        for records in consumer.poll(timeout_ms=200).values():
            for record in records:
                json.loads(record.value)
                if record.topic == "events":
                    producer.send("predictions", answer(record.key), record.key)


def with_librdkafka(address: str) -> None:
    from confluent_kafka import Consumer, Producer, TopicPartition

    producer = Producer({"bootstrap.servers": address, "enable.idempotence": True})
    waits = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": address, "group.id": "bare", **waits})
    topics = consumer.list_topics().topics
    consumer.assign(
        [TopicPartition(t, p, 0) for t in ("events", "labels") for p in topics[t].partitions]
    )
    while True:
        for message in consumer.consume(1000, 0.01):
            json.loads(message.value())
            if message.topic() == "events":
                producer.produce("predictions", answer(message.key()), message.key())
        producer.poll(0)


if __name__ == "__main__":
    {"kafka-python": with_kafka_python, "librdkafka": with_librdkafka}[sys.argv[2]](sys.argv[1])
