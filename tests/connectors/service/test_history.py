"""History in real services: through a kill, in scorers, and over HTTP."""

import json
import urllib.request

import pytest

from connectors.pipeline.state.saved_learner import current_model
from connectors.pipeline.state.store import StateStore
from tests.support.takeovers import history_of, records

pytestmark = pytest.mark.slow

TAUGHT = 3000
FLAGS = "--n-hidden=16", "--positive-class=fraud", "--checkpoint-interval=0.2s"


def stored_history(folder):
    with StateStore(folder, read_only=True) as store:
        return history_of(current_model(store))


def checkpointed(folder):
    with StateStore(folder, read_only=True) as store:
        return store.progress.counts.events


def ask(service, event):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(service.predict_url, json.dumps(event).encode()) as response:
        return json.load(response)


@pytest.mark.parametrize("role", ["all", "learner"])
def test_a_service_that_is_killed_and_resumed_has_the_history_of_one_that_is_not(
    cluster, serve, tmp_path, role
):
    topics = cluster.create().topics
    state = tmp_path / "state"
    sent = [*range(1000), *range(990, 1000), *range(1000, 2000)]  # some come twice

    cluster.send(records(topics, sent[:1000], labelled=True))
    service = serve(cluster, *FLAGS, f"--role={role}")
    service.wait_for_metric("events_total", 1000)
    service.wait_until(lambda: checkpointed(state) == 1000, "a checkpoint")
    service.kill()

    # This run reads further than it saves, so the next has to read those events again.
    service = serve(cluster, *FLAGS, f"--role={role}", "--checkpoint-interval=1h")
    service.wait_until_ready()
    if role == "learner":  # whose first checkpoint does not wait
        service.wait_until(lambda: cluster.count(topics.model), "a snapshot")
    cluster.send(records(topics, sent[1000:1500], labelled=True))
    service.wait_for_metric("events_total", 1500)
    service.kill()
    assert checkpointed(state) == 1000

    cluster.send(records(topics, sent[1500:], labelled=True))
    service = serve(cluster, *FLAGS, f"--role={role}")
    service.wait_for_metric("events_total", len(sent))
    service.stop()

    unbroken = serve(cluster, *FLAGS, f"--state-dir={tmp_path / 'other'}", "--group-id=other")
    unbroken.wait_for_metric("events_total", len(sent))
    unbroken.stop()
    assert stored_history(state)[0] == 2000
    assert stored_history(state) == stored_history(tmp_path / "other")


@pytest.mark.parametrize("role", ["all", "scorer"])
def test_a_request_gets_the_topics_answer_whichever_copy_comes_first(cluster, serve, role):
    topics = cluster.create().topics
    flags = *FLAGS, "--reasons=2", "--http-port=0", "--timestamp-attribute=sent", "--clock=at"
    cluster.send(records(topics, range(TAUGHT), labelled=True))
    teacher = serve(cluster, *flags, f"--role={'all' if role == 'all' else 'learner'}")
    teacher.wait_for_metric("learned_total", TAUGHT)
    service = teacher
    if role == "scorer":
        teacher.stop()  # so that the scorer has only its own events to lay over the last snapshot
        service = serve(cluster, *flags, "--role=scorer")
    cluster.predictions(TAUGHT)

    becauses = []
    for count, record in enumerate(records(topics, range(TAUGHT, TAUGHT + 6)), TAUGHT + 1):
        # One account, on a device that is not its own, so each event moves the next one's columns.
        event = record.value | {"account": "account-1", "device": f"device-{70 + count // 2 % 9}"}
        before = ask(service, event)
        cluster.send([record._replace(value=event)])
        on_the_topic = cluster.predictions(count)[-1]
        after = ask(service, event)
        # The copies' times differ by a moment, which the model sees as a time of day.
        expected = pytest.approx(on_the_topic["probabilities"], abs=0.01)
        assert before["probabilities"] == expected
        assert after["probabilities"] == expected
        becauses += [reason.get("because") for reason in after.get("reasons", ())]
    assert any(becauses)
