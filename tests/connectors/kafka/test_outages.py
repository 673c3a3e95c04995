"""Brokers and topics that are absent, go away or change under a running service."""

import time

import pytest

from connectors.kafka.clients.interface import ProducerRecord
from connectors.kafka.outbox import MAX_UNCONFIRMED
from connectors.kafka.sources import BATCH_MESSAGES
from tests.support.traffic import events_only, traffic

UNKNOWN_TOPIC, TOO_LARGE, NOT_ENOUGH_REPLICAS, NOT_AUTHORIZED, INVALID_RECORD = 3, 10, 19, 29, 87


def answered_ids(cluster, at_least):
    return sorted(int(answer["id"]) for answer in cluster.predictions(at_least))


def wait_for_outage(service):
    service.wait_until(lambda: "cannot reach Kafka" in service.get("/readyz")[1], "the outage")
    assert service.get("/readyz")[0] == 503
    assert service.get("/healthz")[0] == 200


@pytest.mark.slow
def test_a_broker_that_is_absent_at_the_start_and_goes_away_later(
    embedded_cluster, serve, client_name
):
    cluster = embedded_cluster.create()
    cluster.send(traffic(cluster.topics, range(6000)))
    cluster.broker.go_down()
    service = serve(cluster, "--checkpoint-interval=0.5s", client=client_name)
    wait_for_outage(service)
    service.wait_for_log(f"cannot reach Kafka at {cluster.address}")

    cluster.broker.fail_writes([NOT_ENOUGH_REPLICAS] * 5)  # so that answers are under way below
    cluster.broker.come_up()
    service.wait_for_metric("events_total", 1)
    cluster.broker.go_down()
    wait_for_outage(service)
    spent = service.metric("process_cpu_seconds_total") or 0  # only Linux has it
    time.sleep(2)
    assert (service.metric("process_cpu_seconds_total") or 0) - spent < 1, "it spins"

    cluster.broker.come_up()
    assert service.wait_for_metric("learned_total", 6000) == 6000
    service.wait_until_ready().stop()
    assert set(answered_ids(cluster, 6000)) == set(range(6000))


@pytest.mark.slow
def test_sigterm_in_an_outage_does_not_hang_or_skip_an_answer(embedded_cluster, serve):
    cluster = embedded_cluster.create()
    cluster.send(traffic(cluster.topics, range(100)))
    cluster.broker.fail_writes([NOT_ENOUGH_REPLICAS] * 40)
    service = serve(cluster, "--checkpoint-interval=1h")
    service.wait_for_metric("learned_total", 100)
    cluster.broker.go_down()
    service.stop()
    assert "100 messages unconfirmed" in service.log

    cluster.broker.come_up()
    assert serve(cluster).wait_for_metric("learned_total", 100) == 100
    assert answered_ids(cluster, 100) == list(range(100))


@pytest.mark.slow
def test_reading_stops_while_too_many_answers_are_unconfirmed(embedded_cluster, serve):
    cluster = embedded_cluster.create()
    service = serve(cluster, "--checkpoint-interval=1h")
    service.wait_for_metric("checkpoint_duration_seconds_count", 1)
    with service.suspended():
        cluster.send_to(cluster.topics.events, [(None, {})] * (MAX_UNCONFIRMED + 5000))
        cluster.broker.fail_writes([NOT_ENOUGH_REPLICAS] * 5000)
    service.wait_for_metric("events_total", MAX_UNCONFIRMED)
    time.sleep(1.5)  # for the rest, were it still reading
    assert service.metric("events_total") < MAX_UNCONFIRMED + BATCH_MESSAGES


@pytest.mark.slow
def test_defaulting_waits_for_a_labels_topic_and_for_the_broker(embedded_cluster, serve):
    cluster, topics = embedded_cluster, embedded_cluster.topics
    cluster.create(topics.events)
    cluster.send(events_only(topics, range(10)))
    service = serve(cluster, "--default-label=down", "--label-wait=1s")
    service.wait_for_metric("events_total", 10)
    cluster.broker.go_down()
    wait_for_outage(service)
    time.sleep(2)  # past the wait
    assert service.metric("learned_total") == 0

    cluster.broker.come_up()
    with service.suspended():
        cluster.create(topics.labels)
        cluster.send_to(topics.labels, [("3", "up")])
    service.wait_for_metric("learned_total", 10)
    assert service.metric("joins_total", outcome="defaulted") == 9


@pytest.mark.kafka
def test_missing_inputs_are_waited_for_and_missing_outputs_are_created(cluster, serve, client_name):
    topics = cluster.topics
    service = serve(cluster, "--start-from=latest", client=client_name)
    service.wait_for_log(f"the topic {topics.events} does not exist")
    service.wait_until(lambda: topics.events in service.get("/readyz")[1], "the reason")
    assert not cluster.offsets(topics.events)

    records = traffic(topics, range(50))
    cluster.create(topics.events).send(records[:50])
    assert answered_ids(cluster, 50) == list(range(50))
    service.wait_until_ready().wait_for_log(f"the topic {topics.labels} does not exist")
    assert not cluster.offsets(topics.labels)
    assert cluster.offsets(topics.dead_letter)

    cluster.create(topics.labels).send(records[50:])
    assert service.wait_for_metric("learned_total", 50) == 50


@pytest.mark.slow
def test_an_output_topic_that_cannot_be_created_is_named_and_waited_for(embedded_cluster, serve):
    cluster = embedded_cluster.create()
    cluster.send(events_only(cluster.topics, range(5)))
    cluster.broker.fail_topic(cluster.topics.dead_letter, UNKNOWN_TOPIC)
    service = serve(cluster)
    service.wait_until(lambda: "--dead-letter-topic" in service.get("/readyz")[1], "the reason")
    cluster.broker.fail_topic(cluster.topics.dead_letter, 0)
    assert answered_ids(cluster, 5) == list(range(5))


@pytest.mark.kafka
@pytest.mark.slow
def test_added_partitions_are_read_from_their_start(cluster, serve):
    topics = cluster.create().topics
    service = serve(cluster, "--start-from=latest").wait_until_ready()
    cluster.send(events_only(topics, range(5)))
    service.wait_for_metric("events_total", 5)
    with service.suspended():
        cluster.grow(topics.events, 3)
        cluster.send(
            ProducerRecord(topics.events, str(n), {"a": 1}, partition=n % 3) for n in range(5, 11)
        )
    assert answered_ids(cluster, 11) == list(range(11))


@pytest.mark.kafka
@pytest.mark.slow
def test_offsets_that_are_gone_and_a_topic_that_is_recreated(cluster, serve, client_name):
    topics = cluster.create().topics
    cluster.send(events_only(topics, range(10)))
    service = serve(cluster, client=client_name)
    service.wait_for_metric("events_total", 10)
    service.stop()

    cluster.send(events_only(topics, range(10, 20)))
    cluster.send(events_only(topics, range(20, 30)))
    cluster.delete_records(topics.events, before=20)
    service = serve(cluster, client=client_name)
    service.wait_for_log(r"no longer holds offsets 10 to 19")
    assert service.wait_for_metric("skipped_total", 10, reason="deleted_unread") == 10
    service.wait_for_metric("events_total", 20)

    cluster.delete(topics.events)
    cluster.create(topics.events).send(events_only(topics, range(30, 33)))
    service.wait_for_log(f"the topic {topics.events} has been recreated")
    assert answered_ids(cluster, 23) == [*range(10), *range(20, 33)]


@pytest.mark.parametrize("error", [TOO_LARGE, INVALID_RECORD])
def test_a_refused_write_does_not_break_later_ones(embedded_cluster, serve, client_name, error):
    cluster, topics = embedded_cluster.create(), embedded_cluster.topics
    cluster.send_to(topics.events, [("bad", b"x" * 5000)])
    cluster.broker.fail_writes([error])
    serve(cluster, "--checkpoint-interval=0.2s", client=client_name)
    [letter] = cluster.read(topics.dead_letter, 1)
    assert ("truncated" in dict(letter.headers)) == (error == TOO_LARGE)
    cluster.send(events_only(topics, range(5)))
    assert answered_ids(cluster, 5) == list(range(5))


def test_a_write_that_is_denied_stops_the_service_before_its_checkpoint(embedded_cluster, serve):
    cluster = embedded_cluster.create()
    cluster.send(events_only(cluster.topics, range(5)))
    cluster.broker.fail_writes([NOT_AUTHORIZED])
    service = serve(cluster, "--checkpoint-interval=0.2s")
    assert service.exit_code() == 1
    assert "denied access" in service.log.splitlines()[-1]
    serve(cluster)
    assert answered_ids(cluster, 5) == list(range(5))
