"""Processes that die, and state folders that cannot be had."""

import random
import resource
import socket
import time
from collections import Counter

import pytest

from connectors.pipeline.state.saved_learner import kept_model
from connectors.pipeline.state.store import StateStore
from tests.support.traffic import example, traffic


def assert_learned_exactly_once(cluster, state_dir, count):
    with StateStore(state_dir, read_only=True) as store:
        model = kept_model(store).describe()
        joins = store.progress.counts.join
    assert model.learned == joins["joined"] == count
    assert model.class_counts == Counter(example(number)[1] for number in range(count))
    assert joins["duplicate"] == joins["reused_id"] == 0
    answers = cluster.predictions(count)
    assert {int(answer["id"]) for answer in answers} == set(range(count))
    return answers


@pytest.mark.kafka
def test_after_kills_at_random_moments_nothing_is_lost_or_learned_twice(cluster, serve, tmp_path):
    topics = cluster.create().topics
    rng, rounds, step = random.Random(0), 6, 3000
    for number in range(rounds):
        cluster.send(traffic(topics, range(number * step, (number + 1) * step), delay=700))
        answered = cluster.count(topics.predictions)
        # At the shorter interval, the process is inside a checkpoint most of the time.
        interval, client = rng.choice(["1ms", "50ms"]), rng.choice(["kafka-python", "librdkafka"])
        service = serve(cluster, f"--checkpoint-interval={interval}", client=client)
        service.wait_until(lambda n=answered: cluster.count(topics.predictions) > n, "an answer")
        time.sleep(rng.uniform(0, 0.2))
        service.kill()

    service = serve(cluster)
    service.wait_for_metric("learned_total", rounds * step)
    service.wait_until(lambda: service.metric("consumer_lag_messages") == 0, "no lag")
    service.stop()
    answers = assert_learned_exactly_once(cluster, tmp_path / "state", rounds * step)
    versions = [answer["model_version"] for answer in answers]
    assert versions == sorted(versions)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux to limit a live process")
def test_a_full_disk_stops_the_service_and_the_last_checkpoint_stands(cluster, serve, tmp_path):
    topics = cluster.create().topics
    service = serve(cluster, "--checkpoint-interval=0.1s")
    cluster.send(traffic(topics, range(500)))
    service.wait_for_metric("learned_total", 500)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    cluster.send(traffic(topics, range(500, 1000)))
    assert service.exit_code() == 1
    assert str(tmp_path / "state") in service.log.splitlines()[-1]
    assert "Traceback" not in service.log

    service = serve(cluster)
    service.wait_for_metric("learned_total", 1000)
    service.stop()
    assert_learned_exactly_once(cluster, tmp_path / "state", 1000)


def test_a_second_process_on_a_state_folder_is_refused(cluster, serve, tmp_path):
    first = serve(cluster.create()).wait_until_ready()
    second = serve(cluster)
    assert second.exit_code() == 1
    assert str(tmp_path / "state") in second.log.splitlines()[-1]
    first.stop()


def test_a_metrics_port_that_is_taken_is_refused(cluster, serve, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        service = serve(cluster, f"--metrics-port={port}")
        assert service.exit_code() == 1
    [line] = service.log.splitlines()
    assert str(port) in line
    assert not (tmp_path / "state").exists()
