"""A learner and its scorers, as real processes."""

from contextlib import closing

import pytest

from connectors.kafka.clients.interface import Partition, ProducerRecord
from connectors.kafka.loader import Loader
from connectors.kafka.snapshots import CHUNK_BYTES, Head, head_chunks
from stream_elm import serving
from tests.support.kafka import wait_until
from tests.support.traffic import NAMES, accuracy, events_only, example, traffic

FAST = "--checkpoint-interval=0.3s"


def snapshot_of(label):
    """A model that answers `label` to everything."""
    model = serving.Model.new(seed=0)
    model.learn(model.reader.rows([example(number)[0] for number in range(64)]), [label] * 64)
    return serving.dump_snapshot(model.scorer())


def ask(cluster, numbers, names=NAMES):
    """Send events, and return one answer to each."""
    cluster.send(events_only(cluster.topics, numbers, names))

    def answers():
        found = {int(answer["id"]): answer for answer in cluster.predictions()}
        return found.keys() >= set(numbers) and [found[number] for number in numbers]

    return wait_until(answers, "an answer to every event")


@pytest.mark.kafka
@pytest.mark.slow
def test_a_wide_model_reaches_a_scorer_which_outlives_the_learner(cluster, serve):
    topics = cluster.create(partitions=4).topics
    wide = (*NAMES, *(f"n{i}" for i in range(494)))
    cluster.send(traffic(topics, range(1200), names=wide))
    cluster.send_to(topics.events, [("bad", b"{")])
    learner = serve(cluster, "--role=learner", FAST)
    learner.wait_for_metric("learned_total", 1200)
    assert learner.metric("attributes_active") == 500
    learner.stop()
    assert cluster.count(topics.predictions) == 0
    assert len({chunk.key for chunk in cluster.read(topics.model)}) > 2
    if not cluster.broker:
        with closing(cluster.client.admin()) as admin:
            assert admin.config(topics.model)["cleanup.policy"] == "compact"

    scorer = serve(cluster, "--role=scorer")
    answers = cluster.predictions(1200)
    assert len({answer["model_version"] for answer in answers}) == 1
    assert accuracy(answers) > 0.65
    assert scorer.wait_for_metric("rejected_total", 1) == 1
    scorer.stop()
    assert [letter.key for letter in cluster.read(topics.dead_letter, 1)] == [b"bad"]
    partitions = [Partition(topics.events, number) for number in range(4)]
    assert sum(cluster.committed(cluster.group, partitions).values()) == 1201


@pytest.mark.kafka
@pytest.mark.slow
def test_a_scorer_follows_a_learner_through_a_restart_on_few_keys(cluster, serve, client_name):
    topics = cluster.create().topics
    scorer = serve(cluster, "--role=scorer", client=client_name)
    assert ask(cluster, [0])[0]["prediction"] is None
    for start in (1, 1001):
        learner = serve(cluster, "--role=learner", FAST, client=client_name)
        for first in (start, start + 500):
            cluster.send(traffic(topics, range(first, first + 500)))
            learner.wait_for_metric("learned_total", first + 499)
            scorer.wait_for_metric("model_version", learner.metric("model_version"))
        learner.kill()
    assert accuracy(ask(cluster, range(3000, 3200))) > 0.9
    chunks = cluster.read(topics.model)
    assert len(chunks) >= 4
    assert {chunk.key for chunk in chunks} == {b"snapshot/0", b"snapshot/1"}


def test_a_first_model_and_a_merge_are_published_at_once(cluster, serve):
    topics = cluster.create().topics
    learner = serve(cluster, "--role=learner", "--checkpoint-interval=1h")
    cluster.send(traffic(topics, range(1000)))
    learner.wait_for_metric("learned_total", 1000)
    assert len(cluster.read(topics.model, 1)) == 1
    cluster.send(events_only(topics, range(1000, 2000), names=("a", "c", "d")))
    loader = Loader(Partition(topics.model, 0))
    loader.add(cluster.read(topics.model, 2)[-1])
    assert loader.load_newest()
    scorer = loader.loaded.scorer
    with_b, without_b = scorer.answer(scorer.reader.rows([{"a": 1, "b": -3}, {"a": 1}]))[2]
    assert with_b == pytest.approx(without_b)


@pytest.mark.slow
def test_torn_corrupt_and_foreign_snapshots_are_passed_over(cluster, serve):
    topics = cluster.create().topics
    cluster.create(topics.model)

    def chunks(version, model):
        values = head_chunks(Head(version, 0, model)).values
        return [
            ProducerRecord(topics.model, f"{version}/{n}", value) for n, value in enumerate(values)
        ]

    [corrupt] = chunks(3, snapshot_of("corrupt"))
    rubbish = [
        chunks(2, snapshot_of("torn") + bytes(CHUNK_BYTES))[0],
        corrupt._replace(value=corrupt.value[:-1] + b"?"),
        *chunks(4, b"whole, but not a model"),
        *[ProducerRecord(topics.model, "theirs", {"some": "JSON"})]
        * 40,  # past the first look back
        ProducerRecord(topics.model, "theirs", None),
    ]
    cluster.send([*chunks(1, snapshot_of("first")), *rubbish])
    scorer = serve(cluster, "--role=scorer")
    [answer] = ask(cluster, [0])
    assert (answer["prediction"], answer["model_version"]) == ("first", 1)
    assert "checksum" in scorer.log
    assert "not a stream-elm snapshot" in scorer.log

    cluster.send([*rubbish, *chunks(5, snapshot_of("second"))])
    scorer.wait_for_metric("model_version", 5)
    assert ask(cluster, [1])[0]["prediction"] == "second"


@pytest.mark.slow
def test_scorers_share_the_events_and_none_is_lost_when_one_dies_in_a_rebalance(
    cluster, serve, client_name
):
    topics, sent = cluster.create(partitions=4).topics, 0

    def scorer(interval):
        flags = "--role=scorer", "--kafka=session.timeout.ms=6000", "--checkpoint-interval"
        return serve(cluster, *flags, interval, client=client_name)

    def send_more():
        nonlocal sent
        cluster.send(events_only(topics, range(sent, sent := sent + 40)))

    first, second = scorer("1h"), scorer("0.3s")  # the first commits nothing that it answers
    wait_until(lambda: send_more() or all(s.metric("events_total") for s in (first, second)))
    scorer("0.3s").wait_for_log("joining the group")
    send_more()
    first.kill()
    send_more()
    wait_until(lambda: {int(answer["id"]) for answer in cluster.predictions()} == set(range(sent)))
    partitions = [Partition(topics.events, number) for number in range(4)]
    wait_until(lambda: sum((cluster.committed(cluster.group, partitions) or {}).values()) == sent)


@pytest.mark.slow
def test_scorers_that_start_from_latest_leave_the_backlog(cluster, serve):
    cluster.create().send(events_only(cluster.topics, range(5)))
    serve(cluster, "--role=scorer", "--start-from=latest").wait_until_ready()
    ask(cluster, [5])
    assert [answer["id"] for answer in cluster.predictions()] == ["5"]
