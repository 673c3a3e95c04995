"""A real service on its first day, and with labels that are corrected while it is killed."""

import random
import time

import pytest

from connectors.kafka.clients.interface import ProducerRecord
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.state.saved_learner import kept_model
from connectors.pipeline.state.store import StateStore

FLAGS = ("--default-label=ok", "--positive-class=fraud", "--unknown-label=declined")
DAY = 86_400_000


def test_the_log_and_the_page_say_when_answers_will_begin(cluster, serve):
    topics = cluster.create().topics
    service = serve(cluster, *FLAGS)
    service.wait_for_log("one --label-wait after the first event.*stream-elm backfill")
    start = 1_767_225_600_000  # 2026-01-01
    cluster.send(
        ProducerRecord(topics.events, str(n), {"a": n}, timestamp=start + n) for n in range(20)
    )
    cluster.send(
        ProducerRecord(topics.labels, str(n), {"label": "fraud"}, timestamp=start + 50)
        for n in range(20)
    )
    service.wait_for_log("with the events of 2026-01-31 00:00:00 UTC.*stream-elm backfill")
    service.wait_for_metric("labels_held_total", 20)
    page = service.get("/")[1]
    assert "with the events of 2026-01-31 00:00:00 UTC" in page
    assert "<code>stream-elm backfill</code>" in page
    assert "Labels find no event" not in page


def test_an_unknown_label_that_is_also_the_default_is_refused(cluster, serve):
    service = serve(cluster, "--default-label=0", "--unknown-label=false")
    assert service.exit_code() == 1
    assert "--unknown-label and --default-label are both" in service.log


@pytest.mark.slow
@pytest.mark.kafka
def test_each_correction_and_withdrawal_counts_once_through_kills(cluster, serve, tmp_path):
    topics = cluster.create().topics
    stories = [["ok", "fraud"], ["fraud", "ok"], ["declined"], ["ok", "fraud", "fraud"], []]
    rng = random.Random(0)
    rounds = 5
    step = 2000
    start = wall_time() - 3 * DAY
    flags = (*FLAGS, "--label-updates=latest", "--label-wait=1d", "--checkpoint-interval=20ms")
    for first in range(0, rounds * step, step):
        messages = []
        for n in range(first, first + step):
            event = {"card": f"c{n % 300}", "amount": n % 5}
            messages.append((start + n, topics.events, str(n), event))
            for order, label in enumerate(stories[n % 5], 1):
                messages.append((start + n + 300 * order, topics.labels, str(n), {"label": label}))
        messages.sort(key=lambda message: message[0])
        cluster.send(ProducerRecord(*message, timestamp=stamp) for stamp, *message in messages)
        answered = cluster.count(topics.predictions)
        service = serve(cluster, *flags)
        service.wait_until(lambda n=answered: cluster.count(topics.predictions) > n, "an answer")
        time.sleep(rng.uniform(0, 0.3))
        service.kill()

    later = start + 2 * DAY  # events with no id, which end every wait
    cluster.send(
        ProducerRecord(topics.events, None, {"amount": 1}, timestamp=later) for _ in range(5)
    )
    each = rounds * step // 5
    service = serve(cluster, *flags)
    service.wait_for_metric("learned_total", 4 * each)
    service.stop()
    with StateStore(tmp_path / "state", read_only=True) as store:
        assert kept_model(store).describe().class_counts == {"ok": 2 * each, "fraud": 2 * each}
        joins = store.progress.counts.join
    counted = [joins[name] for name in ("corrected", "withdrawn", "duplicate", "conflict", "late")]
    assert counted == [3 * each, each, each, 0, 0]
