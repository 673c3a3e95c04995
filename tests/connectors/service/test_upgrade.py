"""The steps of docs/upgrade.md, with release 1.0 itself running beside this code."""

import shutil

import pytest

from tests.support.released import COMMIT, unpack_release
from tests.support.traffic import accuracy, events_only, traffic

FAST = "--checkpoint-interval=0.3s"
pytestmark = [pytest.mark.kafka_only, pytest.mark.timeout(600)]  # 1.0 compiles its own kernels


def test_scorers_go_first_and_come_back_last(cluster, serve, tmp_path):
    if not (old := unpack_release(tmp_path / "1.0")):
        pytest.skip(f"needs a git checkout that has commit {COMMIT}, which is release 1.0")
    topics, state, sent = cluster.create().topics, tmp_path / "state", 0

    def start(role, **how):
        return serve(cluster, f"--role={role}", FAST, client="librdkafka", **how).wait_until_ready()

    def send(make, count):
        nonlocal sent
        cluster.send(make(topics, range(sent, sent := sent + count)))

    def teach(learner, total):
        send(traffic, 500)
        learner.wait_until(lambda: learner.metric("events_total") == sent)
        assert learner.wait_for_metric("learned_total", total) == total

    def check(scorer, learner):
        scorer.wait_until(lambda: scorer.metric("model_version") == learner.metric("model_version"))
        send(events_only, 100)
        assert accuracy(cluster.predictions(sent)[-100:]) > 0.85

    learner, old_scorer = start("learner", source=old), start("scorer", source=old)
    teach(learner, 500)
    check(old_scorer, learner)

    old_scorer.stop()
    scorer = start("scorer")
    teach(learner, 1000)
    check(scorer, learner)

    learner.stop()
    backup = shutil.copytree(state, tmp_path / "state-1.0")
    learner = start("learner")
    teach(learner, 1500)
    check(scorer, learner)

    learner.stop()
    refused = serve(cluster, "--role=learner", source=old)
    assert refused.exit_code() == 1
    assert "Traceback" not in refused.log
    shutil.rmtree(state)
    backup.rename(state)
    learner = start("learner", source=old)
    teach(learner, 2000)
    check(scorer, learner)

    scorer.stop()
    check(start("scorer", source=old), learner)
    assert [int(answer["id"]) for answer in cluster.predictions(sent)] == list(range(sent))
