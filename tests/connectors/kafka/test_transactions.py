"""Input that is written in transactions, on Apache Kafka."""

import json
import time

import pytest
from confluent_kafka import Producer

from connectors.kafka.clients.interface import Partition
from tests.support.kafka import wait_until
from tests.support.traffic import events_only, traffic

FAST = "--checkpoint-interval=0.2s"


@pytest.fixture
def producer(real_cluster):
    settings = {"transactional.id": real_cluster.group, "transaction.timeout.ms": 300_000}
    producer = Producer({"bootstrap.servers": real_cluster.address, "log_level": 0, **settings})
    producer.init_transactions()
    return producer


def begin(producer, records):
    producer.begin_transaction()
    for record in records:
        producer.produce(record.topic, json.dumps(record.value), record.key)
    producer.flush()


@pytest.mark.parametrize("role", ["all", "scorer"])
def test_aborted_events_are_passed_over_and_the_lag_reaches_zero(
    real_cluster, producer, serve, client_name, role
):
    cluster, topics = real_cluster.create(), real_cluster.topics
    for first, commit in [(0, True), (10, False), (20, True), (30, False)]:
        begin(producer, events_only(topics, range(first, first + 10)))
        producer.commit_transaction() if commit else producer.abort_transaction()
    service = serve(cluster, f"--role={role}", FAST, client=client_name)
    ends = {Partition(topics.events, 0): 44}
    wait_until(lambda: cluster.committed(cluster.group, ends) == ends, "the group's offsets")
    service.wait_until(lambda: service.metric("consumer_lag_messages") == 0, "no lag")
    assert service.metric("skipped_total", reason="deleted_unread") == 0
    assert [int(answer["id"]) for answer in cluster.predictions(20)] == [*range(10), *range(20, 30)]


def test_an_open_transaction_holds_the_clock_and_shows_as_lag(
    real_cluster, producer, serve, client_name
):
    cluster, topics = real_cluster.create(), real_cluster.topics
    records = traffic(topics, range(100))
    begin(producer, records[100:])
    cluster.send(records[:100])
    service = serve(cluster, "--default-label=down", "--label-wait=2s", client=client_name)
    service.wait_for_metric("events_total", 100)
    time.sleep(4)  # past the wait
    assert service.metric("joins_total", outcome="defaulted") == 0
    assert service.metric("consumer_lag_messages", topic=topics.labels) == 100

    producer.commit_transaction()
    assert service.wait_for_metric("joins_total", 100, outcome="joined") == 100
    service.wait_until(lambda: service.metric("consumer_lag_messages") == 0, "no lag")


def test_time_passes_for_a_producer_that_always_has_a_transaction_open(
    real_cluster, producer, serve
):
    cluster, topics = real_cluster.create(), real_cluster.topics
    service = serve(cluster, "--default-label=down", "--label-wait=1s").wait_until_ready()
    label = traffic(topics, [99])[1:]
    begin(producer, label)
    cluster.send(events_only(topics, range(10)))

    def all_defaulted():
        with service.suspended():  # so that it never sees the topic between two transactions
            producer.commit_transaction()
            begin(producer, label)
        time.sleep(0.5)
        return service.metric("joins_total", outcome="defaulted") == 10

    service.wait_until(all_defaulted, "the default labels")
