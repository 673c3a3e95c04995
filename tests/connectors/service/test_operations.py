"""What someone on call does to a service: start it warm, freeze it, roll it back, compare it."""

import json
import shutil

import pytest
from click.testing import CliRunner

from connectors.cli.main import main
from connectors.config import parse_time
from connectors.pipeline.join.clock import wall_time
from stream_elm import StarELMClassifier, save
from tests.support.kafka import wait_until
from tests.support.snapshots import keyed_rows, label_of
from tests.support.traffic import accuracy, events_only, example, traffic

FAST = "--checkpoint-interval=0.2s"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.kafka
@pytest.mark.slow
def test_bad_labels_are_frozen_out_and_rolled_back_with_nothing_replayed(cluster, serve, tmp_path):
    topics, state = cluster.create().topics, tmp_path / "state"

    def inspect():
        return json.loads(run("inspect", state, "--json").output)

    def with_bad_labels(numbers):
        junk = {"label": "junk"}
        records = traffic(topics, numbers)
        return [r._replace(value=junk) if r.topic == topics.labels else r for r in records]

    cluster.send(traffic(topics, range(1000)))
    service = serve(cluster, FAST).wait_until_ready()
    wait_until(lambda: inspect()["model"]["learned"] == 1000, "a checkpoint")
    good_time = inspect()["state"]["checkpoint_time"]
    wait_until(lambda: wall_time() > 1000 + parse_time(good_time), "the next second")
    cluster.send(with_bad_labels(range(1000, 1999)))
    service.wait_for_metric("learned_total", 1999)
    cluster.send(events_only(topics, [1999]))  # only now: two topics keep no order between them
    assert cluster.predictions(2000)[-1]["prediction"] == "junk"
    assert "in use" in run("rollback", "--state-dir", state, "--to", good_time).output
    service.stop()

    assert "1,000 rows" in run("rollback", "--state-dir", state, "--to", good_time).output
    cluster.send(with_bad_labels(range(2000, 2300)))
    service = serve(cluster, "--freeze")
    assert service.wait_for_metric("skipped_total", 300, reason="frozen") == 300
    service.stop()

    answers = cluster.predictions(2300)
    assert [int(answer["id"]) for answer in answers] == list(range(2300))
    assert accuracy(answers[2000:]) > 0.9
    [frozen] = {answer["model_version"] for answer in answers[2000:]}
    assert frozen > answers[1999]["model_version"]
    assert inspect()["model"]["learned"] == 1000


def test_a_warm_start_answers_new_events_at_once_and_only_learns_old_ones(cluster, serve, tmp_path):
    topics, model = cluster.create().topics, StarELMClassifier(seed=0)
    for number in range(1000, 1500):
        model.learn_one(*example(number))
    save(model, tmp_path / "model")
    cluster.send(traffic(topics, range(20), origin=wall_time() - 7_200_000))
    cluster.send(events_only(topics, range(20, 120)))
    service = serve(cluster, f"--initial-model={tmp_path / 'model'}", "--max-answer-age=1h")
    service.wait_for_metric("events_total", 120)
    assert service.wait_for_metric("learned_total", 20) == 20
    service.stop()
    answers = cluster.predictions(100)
    assert [int(answer["id"]) for answer in answers] == list(range(20, 120))
    assert accuracy(answers) > 0.85


@pytest.mark.slow
def test_a_river_classifier_is_served_and_restored(cluster, serve, tmp_path):
    topics = cluster.create().topics
    bayes = "--classifier=river.naive_bayes.GaussianNB"
    refused = serve(cluster, bayes)
    assert refused.exit_code() == 1
    assert "--allow-pickle" in refused.log.splitlines()[-1]

    cluster.send(traffic(topics, range(500)))
    service = serve(cluster, bayes, "--allow-pickle")
    service.wait_for_metric("learned_total", 500)
    service.stop()
    cluster.send(events_only(topics, range(500, 600)))
    serve(cluster, bayes, "--allow-pickle")
    assert accuracy(cluster.predictions(600)[500:]) > 0.85


def test_an_idle_service_fails_when_its_state_folder_is_deleted(cluster, serve, tmp_path):
    service = serve(cluster.create(), FAST, client="librdkafka").wait_until_ready()
    with service.suspended():
        shutil.rmtree(tmp_path / "state")
    assert service.exit_code() == 1
    assert str(tmp_path / "state") in service.log.splitlines()[-1]
    assert "final checkpoint" not in service.log


@pytest.mark.kafka_only
def test_a_rollback_and_a_forget_reach_a_running_scorer(cluster, serve, tmp_path):
    topics, state, card = cluster.create().topics, tmp_path / "state", {"card": "c1", "amount": 0.5}
    scorer = serve(cluster, "--role=scorer", client="librdkafka")

    def learn(rows, labels):
        """Returns the risk that the scorer then gives to the card, and to one never seen."""
        pairs = [(None, row | {"label": label}) for row, label in zip(rows, labels, strict=True)]
        cluster.send_to(topics.events, pairs)
        learner = serve(cluster, "--role=learner", FAST, client="librdkafka")
        learner.wait_for_metric("events_total", cluster.count(topics.events))
        learner.stop()
        version = json.loads(run("inspect", state, "--json").output)["state"]["model_version"]
        scorer.wait_for_metric("model_version", version)
        cluster.send_to(topics.events, [(None, card), (None, card | {"card": "new"})])
        answers = cluster.predictions(cluster.count(topics.events))[-2:]
        return [answer["probabilities"]["fraud"] for answer in answers]

    rows = keyed_rows(range(4000))
    known, unseen = learn(rows, map(label_of, rows))
    assert known != pytest.approx(unseen)
    good_time = json.loads(run("inspect", state, "--json").output)["state"]["checkpoint_time"]
    wait_until(lambda: wall_time() > 1000 + parse_time(good_time), "the next second")
    assert learn([card] * 50, ["fraud"] * 50)[0] > known + 0.1
    run("rollback", "--state-dir", state, "--to", good_time)
    assert learn([], [])[0] == pytest.approx(known, abs=1e-5)
    run("forget", "--state-dir", state, "card=c1")
    forgotten, unseen = learn([], [])
    assert forgotten == pytest.approx(unseen, abs=1e-5)
