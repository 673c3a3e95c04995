"""Services on threads of the test's own process, where a checkpoint can be held up at will."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from connectors.kafka import lease
from connectors.kafka.clients.interface import Partition
from connectors.kafka.clients.kafka_python import KafkaPython
from connectors.kafka.settings import ServiceSettings
from connectors.pipeline.settings import DecodingSettings, ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from connectors.prometheus.exporter import Exporter
from connectors.service import loop
from connectors.service import run as service
from tests.support.kafka import Cluster, wait_until
from tests.support.metrics import scrape
from tests.support.traffic import traffic

NOT_ENOUGH_REPLICAS = 19


@contextmanager
def serving(cluster, folder):
    """Yields the function that scrapes it."""
    where = cluster.connection(), cluster.topics, "all", cluster.group, folder
    settings = ServiceSettings(*where, checkpoint_interval=0.1)
    usual, stop = (ModelSettings(), PipelineSettings(), DecodingSettings()), threading.Event()
    with Exporter("127.0.0.1", 0) as exporter, ThreadPoolExecutor() as pool:
        running = pool.submit(service.serve, settings, *usual, exporter.publish, stop.is_set)
        try:
            yield lambda: scrape(exporter.port)
        finally:
            stop.set()
            running.result()


def test_two_services_in_one_process_keep_apart(cluster, tmp_path):
    with closing(Cluster(cluster.address, cluster.broker)) as other:
        cluster.create().send(traffic(cluster.topics, range(30)))
        other.create().send(traffic(other.topics, range(50)))
        with serving(cluster, tmp_path / "a") as first, serving(other, tmp_path / "b") as second:
            wait_until(lambda: [s().get("learned_total") for s in (first, second)] == [30, 50])


def test_the_producer_is_opened_before_the_first_event_comes(cluster, tmp_path, monkeypatch):
    """Only the loop's call of `Outbox.connect` opens it so early, which spares a wait."""
    open_writer = KafkaPython.writer
    writers = []

    def noting_writer(client, *arguments):
        writers.append(open_writer(client, *arguments))
        return writers[-1]

    monkeypatch.setattr(KafkaPython, "writer", noting_writer)
    with serving(cluster.create(), tmp_path) as metrics:
        wait_until(lambda: metrics().get("ready"), "readiness")
        assert len(writers) == 1
        cluster.send(traffic(cluster.topics, range(10)))
        assert len(cluster.predictions(10)) == 10
    assert len(writers) == 1


def test_it_is_not_ready_and_reads_nothing_while_it_waits_for_a_silent_learner(
    embedded_cluster, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 3600)
    cluster = embedded_cluster.create()
    cluster.send(traffic(cluster.topics, range(10)))
    heartbeat = json.dumps({"host": "far", "place": "another folder", "run": "another run"})
    with closing(cluster.client.admin()) as admin:
        admin.commit(cluster.group, {Partition(cluster.topics.events, 0): 0}, heartbeat)

    with serving(cluster, tmp_path) as metrics:
        wait_until(lambda: "to see whether the learner on far is still running" in caplog.text)
        assert not metrics().get("ready")
        assert cluster.count(cluster.topics.predictions) == 0
        monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1)
        assert len(cluster.predictions(10)) == 10
    assert "the learner on far has been silent for 1 s: taking over" in caplog.text


def test_answers_go_on_while_a_checkpoint_is_written_and_stay_out_of_it(
    cluster, tmp_path, monkeypatch
):
    topics, commit = cluster.create().topics, StateStore.commit
    entered, release, saved = threading.Event(), threading.Event(), []

    def slow_commit(store, offsets, progress):
        if progress.counts.learned == 100:
            entered.set()
            release.wait()
        commit(store, offsets, progress)
        with StateStore(tmp_path, read_only=True) as reader:
            counts = reader.progress.counts
            saved.append((counts.events, counts.learned, sum(reader.offsets().values())))

    monkeypatch.setattr(StateStore, "commit", slow_commit)
    cluster.send(traffic(topics, range(100)))
    with serving(cluster, tmp_path) as metrics:
        try:
            wait_until(entered.is_set, "the checkpoint")
            cluster.send(traffic(topics, range(100, 200)))
            assert len(cluster.predictions(200)) == 200
            assert metrics()["learned_total"] <= 100
        finally:
            release.set()
        wait_until(lambda: metrics()["learned_total"] == 200, "the labels that were held")
    assert (100, 100, 200) in saved
    assert saved[-1] == (200, 200, 400)


def test_a_disk_that_hangs_is_named_in_the_log_and_fails_readiness(
    cluster, tmp_path, monkeypatch, caplog
):
    release, commit = threading.Event(), StateStore.commit

    def hanging_commit(store, offsets, progress):
        if progress.counts.learned:
            release.wait()
        commit(store, offsets, progress)

    monkeypatch.setattr(StateStore, "commit", hanging_commit)
    monkeypatch.setattr(loop, "OVERDUE_SECONDS", 0.5)
    monkeypatch.setattr(loop, "_MAX_HELD", 0)
    cluster.create().send(traffic(cluster.topics, range(30)))
    with serving(cluster, tmp_path) as metrics:
        try:
            wait_until(lambda: metrics().get("learned_total") and not metrics()["ready"])
            assert "the state is not being saved: check the disk of --state-dir" in caplog.text
        finally:
            release.set()
        wait_until(lambda: metrics()["ready"])


@pytest.mark.slow
def test_answers_that_are_never_confirmed_are_named_as_holding_up_the_checkpoint(
    embedded_cluster, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(loop, "OVERDUE_SECONDS", 0.5)
    monkeypatch.setattr(loop, "STOP_SECONDS", 0)
    cluster = embedded_cluster.create()
    cluster.send(traffic(cluster.topics, range(30)))
    cluster.broker.fail_writes([NOT_ENOUGH_REPLICAS] * 10_000)
    with serving(cluster, tmp_path):
        wait_until(lambda: "progress is not being saved" in caplog.text)
    with StateStore(tmp_path, read_only=True) as store:
        assert store.progress.counts.events == 0
