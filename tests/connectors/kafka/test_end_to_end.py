"""A real `serve` process, from the topics in to the topics and metrics out."""

import json

import pytest

from connectors.kafka.clients.interface import Partition, ProducerRecord
from connectors.kafka.outputs import MAX_RECORD_BYTES
from connectors.pipeline.state.store import StateStore
from tests.support.kafka import wait_until
from tests.support.traffic import accuracy, events_only, traffic

POISON = {
    "bad_json": b'{"a": 1',
    "bad_utf8": b'{"a": "\xff"}',
    "not_an_object": b"[1, 2]",
    "too_deep": b'{"a":' * 5000 + b"1" + b"}" * 5000,
    "too_many_attributes": json.dumps({f"{i:x}": 0 for i in range(60_000)}).encode(),
}


@pytest.mark.kafka
def test_a_backlog_with_late_labels_poison_and_a_schema_shrink(cluster, serve, client_name):
    topics = cluster.create(partitions=3).topics
    origin = 1_700_000_000_000
    cluster.send(traffic(topics, range(4000), delay=300, origin=origin))
    poison = [
        ProducerRecord(topics.events, why, v, timestamp=origin + 4000) for why, v in POISON.items()
    ]
    cluster.send(
        [*poison, ProducerRecord(topics.labels, "bad_label", [1], timestamp=origin + 4300)]
    )
    shrunk = ("a", "b", "d", "e")
    cluster.send(traffic(topics, range(4000, 8000), delay=300, names=shrunk, origin=origin))

    service = serve(cluster, client=client_name, cold=True)

    assert service.wait_for_metric("learned_total", 8000) == 8000
    assert service.metric("events_total") == 8000
    assert service.metric("rejected_total") == 6
    assert service.metric("attributes_active") == len(shrunk)
    assert service.metric("schema_merges_total") >= 1
    assert service.metric("accuracy") > 0.8
    assert service.metric("balanced_accuracy") > 0.8
    assert service.get("/healthz")[0] == service.get("/readyz")[0] == 200
    service.stop()

    messages = cluster.read(topics.predictions, 8000)
    assert all(message.key.decode() == json.loads(message.value)["id"] for message in messages)
    answers = sorted((json.loads(m.value) for m in messages), key=lambda answer: int(answer["id"]))
    assert [answer["timestamp"] - origin for answer in answers] == list(range(8000))
    assert list(answers[0]) == ["id", "prediction", "probabilities", "model_version", "timestamp"]
    assert answers[0]["prediction"] is None
    assert sum(answers[-1]["probabilities"].values()) == pytest.approx(1)
    # Had the events raced ahead of their labels, all would have been answered with no model.
    assert accuracy(answers[2000:4000]) > 0.9
    assert accuracy(answers[6000:]) > 0.8
    assert answers[-1]["model_version"] > answers[4000]["model_version"]

    originals = {(m.topic, m.partition, m.offset): m for m in cluster.read(topics.events)}
    originals |= {(m.topic, m.partition, m.offset): m for m in cluster.read(topics.labels)}
    letters = cluster.read(topics.dead_letter, 6)
    assert sorted(letter.key.decode() for letter in letters) == sorted([*POISON, "bad_label"])
    for letter in letters:
        headers = dict(letter.headers)
        assert headers["reason"] == letter.key
        place = headers["topic"].decode(), int(headers["partition"]), int(headers["offset"])
        assert originals[place].value == letter.value


def test_odd_but_ordinary_messages(cluster, serve, client_name):
    topics = cluster.create().topics
    cluster.send(
        [
            ProducerRecord(topics.events, "gone", None),
            ProducerRecord(topics.events, None, {"a": 1}),
            ProducerRecord(topics.events, "nan", b'{"a": NaN, "b": 2}', [("trace", None)]),
            ProducerRecord(topics.events, "key", {"id": 7, "a": 1}),
            ProducerRecord(topics.events, "bad", b"{", [("trace", None), ("reason", b"theirs")]),
            ProducerRecord(topics.events, "big", b"x" * (MAX_RECORD_BYTES - 10)),
            ProducerRecord(topics.labels, "7", b'"yes"'),
        ]
    )
    service = serve(cluster, client=client_name)
    service.wait_for_metric("learned_total", 1)
    service.wait_for_metric("rejected_total", 2)
    assert service.metric("skipped_total", reason="tombstone") == 1
    service.stop()

    answers = [(m.key, json.loads(m.value)["id"]) for m in cluster.read(topics.predictions, 3)]
    assert answers == [(None, None), (b"nan", "nan"), (b"key", 7)]
    bad, big = cluster.read(topics.dead_letter, 2)
    assert [(name, data or None) for name, data in bad.headers][:2] == [
        ("trace", None),
        ("reason", b"bad_json"),
    ]
    assert dict(big.headers)["truncated"] == b"true"
    assert big.value == b"x" * 1024


def test_sigterm_checkpoints_and_a_restart_repeats_nothing(cluster, serve, tmp_path):
    topics = cluster.create().topics
    records = traffic(topics, range(600))
    events, labels = records[:600], records[600:]
    cluster.send(events + labels[:200])
    first = serve(cluster, "--checkpoint-interval=1h")
    first.wait_for_metric("learned_total", 200)
    first.wait_for_metric("events_total", 600)
    first.stop()
    with StateStore(tmp_path / "state", read_only=True) as store:
        assert store.offsets() == {(topics.events, 0): 600, (topics.labels, 0): 200}

    cluster.send(labels[200:])
    second = serve(cluster, "--checkpoint-interval=0.2s", client="librdkafka")
    assert second.wait_for_metric("learned_total", 600) == 600
    ends = {Partition(topics.events, 0): 600, Partition(topics.labels, 0): 600}
    wait_until(lambda: cluster.committed(cluster.group, ends) == ends, "the group's offsets")
    second.wait_until(lambda: second.metric("consumer_lag_messages") == 0, "no lag")
    second.stop()
    assert len(cluster.predictions(600)) == 600


def test_start_from_latest_holds_through_a_crash(cluster, serve):
    topics = cluster.create().topics
    cluster.send(events_only(topics, range(10)))
    first = serve(cluster, "--start-from=latest", "--checkpoint-interval=1h")
    first.wait_for_metric("checkpoint_duration_seconds_count", 1)
    first.kill()
    cluster.send(events_only(topics, range(10, 15)))
    serve(cluster, "--start-from=latest")
    assert [answer["id"] for answer in cluster.predictions(5)] == ["10", "11", "12", "13", "14"]


@pytest.mark.kafka_only
def test_start_from_a_time(cluster, serve, client_name):
    topics = cluster.create().topics
    cluster.send(traffic(topics, range(0, 5000, 1000), origin=1_700_000_000_000))
    serve(cluster, "--start-from=2023-11-14T22:13:22.5Z", client=client_name)
    assert [answer["id"] for answer in cluster.predictions(2)] == ["3000", "4000"]


def test_dry_run_shows_messages_and_writes_nothing(cluster, serve, tmp_path, client_name):
    topics = cluster.topics
    cluster.create(topics.events, topics.labels)
    values = [{"a": {"b": 1}, "list": [[1]]}, b"{", None, {"a": 2}]
    cluster.send_to(topics.events, zip("wxyz", values, strict=True))
    cluster.send_to(topics.labels, [("w", {"label": True, "weight": 2})])
    run = serve(cluster, "--dry-run=3", client=client_name)
    assert run.exit_code() == 0
    good, bad, tombstone, label = (json.loads(s) for s in run.log.splitlines() if s[0] == "{")
    assert (good["id"], good["attributes"], good["dropped_fields"]) == ("w", {"a.b": 1}, 1)
    assert (bad["offset"], bad["rejected"]) == (1, "bad_json")
    assert tombstone["skipped"] == "tombstone"
    assert (label["id"], label["label"], label["weight"]) == ("w", True, 2)
    assert not (tmp_path / "state").exists()
    assert not cluster.offsets(topics.predictions)
