"""Output topics that refuse what the service writes, and records that a client cannot read."""

import json
from contextlib import closing
from unittest import mock

import pytest

from connectors.errors import UserError
from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import KafkaFault, ProducerRecord
from connectors.kafka.outbox import MAX_UNCONFIRMED_BYTES, Outbox
from connectors.kafka.outputs import STUB_BYTES
from connectors.kafka.topics import OutputTopic
from tests.support import raw
from tests.support.kafka import wait_until
from tests.support.traffic import events_only

FAST = "--checkpoint-interval=0.2s"
NOT_ENOUGH_REPLICAS = 19


@pytest.mark.kafka
def test_a_header_name_that_is_not_utf8_is_answered(cluster, serve, client_name):
    topics = cluster.create().topics
    for key, value in [(b"1", b'{"a": 1}'), (b"2", b"{")]:
        raw.produce(cluster.address, topics.events, raw.with_latin1_headers(key, value))
    cluster.send_to(topics.events, [("3", {"a": 1})])
    serve(cluster, client=client_name)
    assert [answer["id"] for answer in cluster.predictions(2)] == ["1", "3"]
    assert [letter.key for letter in cluster.read(topics.dead_letter, 1)] == [b"2"]


def test_a_damaged_batch_becomes_dead_letters(embedded_cluster, serve, client_name):
    cluster, topics = embedded_cluster.create(), embedded_cluster.topics
    batch = raw.batch([(1000, b"lost", b"{}", [])] * 2)
    raw.produce(cluster.address, topics.events, batch.replace(b"lost", b"LOST"))
    cluster.send(events_only(topics, range(3)))
    service = serve(cluster, client=client_name)
    assert len(cluster.predictions(3)) == 3
    letters = [dict(letter.headers) for letter in cluster.read(topics.dead_letter, 2)]
    assert [(h["reason"], h["offset"]) for h in letters] == [
        (b"bad_record", n) for n in (b"0", b"1")
    ]
    assert service.wait_for_metric("rejected_by_reason_total", 2, reason="bad_record") == 2


def test_a_backlog_fits_through_topics_with_a_small_limit(real_cluster, serve, client_name):
    cluster, topics = real_cluster, real_cluster.topics
    cluster.create(topics.events, topics.labels)
    cluster.create(topics.predictions, topics.dead_letter, config={"max.message.bytes": "20000"})
    cluster.send(events_only(topics, range(5000)))
    cluster.send_to(topics.events, [("bad", b"x" * size) for size in [5000] * 30 + [50_000] * 3])
    service = serve(cluster, FAST, client=client_name)
    service.wait_until(lambda: cluster.count(topics.dead_letter) >= 33, "the dead letters")
    assert {int(answer["id"]) for answer in cluster.predictions(5000)} == set(range(5000))
    sizes = {dict(m.headers)["offset"]: len(m.value) for m in cluster.read(topics.dead_letter)}
    assert sorted(sizes.values()) == [STUB_BYTES] * 3 + [5000] * 30
    service.wait_until_ready().stop()


def test_keyless_messages_get_keys_for_compacted_topics(real_cluster, serve, client_name):
    cluster, topics = real_cluster, real_cluster.topics
    cluster.create(topics.events, topics.labels)
    cluster.create(topics.predictions, topics.dead_letter, config={"cleanup.policy": "compact"})
    events = [("k", {"a": 1}), (None, {"id": 7}), (None, {"a": 1}), (None, {"a": 1}), (None, b"{")]
    cluster.send_to(topics.events, events)
    service = serve(cluster, FAST, client=client_name)
    answers = {m.key: json.loads(m.value)["id"] for m in cluster.read(topics.predictions, 4)}
    assert (answers[b"k"], answers[b"7"], len(answers)) == ("k", 7, 4)
    assert [letter.value for letter in cluster.read(topics.dead_letter, 1)] == [b"{"]
    service.wait_for_log(f"{topics.predictions} refused a message with no key")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"message.timestamp.before.max.ms": "1000"}, "(?i)timestamp"),
        ({"max.message.bytes": "100"}, "max.message.bytes"),
    ],
)
def test_a_lasting_refusal_drops_a_dead_letter_but_never_an_answer(
    real_cluster, client_name, caplog, config, cause
):
    topic = real_cluster.topics.predictions
    real_cluster.create(topic, config=config)
    answer = ProducerRecord(topic, b"k", bytes(200), timestamp=1)
    with closing(Outbox(open_client(real_cluster.connection(client_name)))) as outbox:
        outbox.send([answer._replace(headers=[("reason", b"bad_json")])])
        wait_until(outbox.deliver)
        assert "dead letter is dropped" in caplog.text
        outbox.send([answer])
        with pytest.raises(UserError, match=cause) as refusal:
            wait_until(outbox.deliver)
    assert topic in str(refusal.value)
    assert real_cluster.count(topic) == 0


def test_writes_that_the_library_retries_in_silence_are_named(
    embedded_cluster, client_name, monkeypatch
):
    monkeypatch.setattr("connectors.kafka.outbox.ATTEMPT_SECONDS", 0.01)
    cluster = embedded_cluster.create()
    cluster.broker.fail_writes([NOT_ENOUGH_REPLICAS] * 1000)
    with closing(Outbox(open_client(cluster.connection(client_name)))) as outbox:
        outbox.send([ProducerRecord(cluster.topics.predictions, None, b"1")])
        wait_until(lambda: outbox.deliver() or outbox.problem)
        assert "min.insync.replicas" in outbox.problem


def test_a_few_large_records_fill_the_outbox(embedded_cluster):
    cluster = embedded_cluster.create()
    large = ProducerRecord(cluster.topics.dead_letter, None, bytes(MAX_UNCONFIRMED_BYTES // 64))
    with closing(Outbox(cluster.client)) as outbox:
        outbox.send([large] * 63)
        assert not outbox.full
        outbox.send([large])
        assert outbox.full
        wait_until(outbox.deliver)
        assert not outbox.full


def test_the_model_topic_is_compacted_where_small_segments_are_refused(real_cluster, client_name):
    topic = real_cluster.topics.model
    with closing(open_client(real_cluster.connection(client_name)).admin()) as admin:
        create = admin.create

        def create_as_confluent_cloud_does(name, config, partitions):
            if int(config.get("segment.bytes", 2**30)) < 50 * 2**20:
                raise KafkaFault("Broker: Policy violation")
            create(name, config, partitions)

        admin.create = create_as_confluent_cloud_does
        admin.topics([topic])
        assert OutputTopic(topic, "--model-topic", compacted=True).create(admin)
        wait_until(lambda: real_cluster.offsets(topic))
        assert admin.config(topic)["cleanup.policy"] == "compact"


def test_a_producer_opened_ahead_carries_the_first_record(embedded_cluster, client_name):
    cluster, topic = embedded_cluster.create(), embedded_cluster.topics.predictions
    client = open_client(cluster.connection(client_name))
    with (
        mock.patch.object(client, "writer", wraps=client.writer) as opened,
        closing(Outbox(client)) as outbox,
    ):
        outbox.connect()
        outbox.connect()
        assert opened.call_count == 1
        outbox.send([ProducerRecord(topic, b"1", b"{}")])
        wait_until(outbox.deliver)
        assert opened.call_count == 1
    assert [message.key for message in cluster.read(topic, 1)] == [b"1"]
