"""The guard and the ceiling in real services: on the page, in scorers, frozen, and after a kill."""

import html
import json
import re
import urllib.request

import numpy as np
import pytest

from connectors.kafka.clients.interface import ProducerRecord
from connectors.pipeline.state.store import StateStore
from tests.support.faults import absent, frozen_by_machine, readings, reads, renamed, scaled

pytestmark = pytest.mark.slow

FLAGS = "--n-hidden=16", "--positive-class=true", "--checkpoint-interval=0.2s"
TAUGHT = 2000
ROWS = readings(9000)


class Fleet:
    """Sends the next readings to a service's topic."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.topics = cluster.create().topics
        self.n_sent = 0

    def send(self, count, change=lambda x: x, machines=None, labelled=False):
        records = []
        for n in range(self.n_sent, self.n_sent + count):
            x, y = ROWS[n]
            event = change(x) if machines is None or x["machine"] in machines else x
            value = {"id": n, **event} | ({"label": y} if labelled else {})
            records.append(ProducerRecord(self.topics.events, x["machine"], value))
        self.cluster.send(records)
        self.n_sent += count

    def last_answers(self, count):
        return self.cluster.predictions(self.n_sent)[-count:]


def page_of(service):
    """The page's text, up to the timeline, which also names what has ended."""
    present = service.get("/")[1].partition('<section id="lately"')[0]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", present)).split())


def wait_for_page(service, text, is_shown=True):
    service.wait_until(lambda: (text in page_of(service)) == is_shown, f"{text!r} on the page")


def ask(service, events):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(service.predict_url, json.dumps(events).encode()) as response:
        return json.load(response)


def share_of_alerts(answers):
    return np.mean([answer["prediction"] for answer in answers])


def test_each_fault_is_logged_and_shows_on_the_page_and_in_the_metrics(cluster, serve):
    fleet = Fleet(cluster)
    fleet.send(TAUGHT, labelled=True)
    service = serve(cluster, *FLAGS, "--entity-field=machine")
    service.wait_for_metric("learned_total", TAUGHT)
    assert service.metric("attribute_quarantined") == 0

    fleet.send(600, absent("shake"))
    wait_for_page(service, "No longer arriving: shake")
    fleet.send(600)
    wait_for_page(service, "No longer arriving", is_shown=False)

    fleet.send(400, reads("shake", -987.5))
    wait_for_page(service, "In quarantine: shake")
    assert "987.5" not in page_of(service)
    assert service.metric("attribute_quarantined", attribute="shake") == 1
    service.wait_for_log("--missing -987.5 would make that permanent")
    fleet.send(400)
    wait_for_page(service, "In quarantine", is_shown=False)
    assert service.metric("attribute_quarantined", attribute="shake") == 0

    fleet.send(800, frozen_by_machine("hum"), machines={"m3", "m20"})
    wait_for_page(service, "In quarantine: hum on m3, m20")
    assert service.metric("attribute_quarantined_entities", attribute="hum") == 2
    service.wait_for_log("quarantine for the entity 'm20'")

    fleet.send(400, scaled("load", 100))
    wait_for_page(service, "In a new unit: load")
    fleet.send(400, lambda x: renamed("heat", "temp_c")(scaled("load", 100)(x)))
    wait_for_page(service, "Renamed: heat continues as temp_c")
    service.wait_for_log("`heat` continues as `temp_c` on 40 entities.*--rename temp_c=heat")
    assert service.metric("attribute_mended", attribute="temp_c", way="renamed") == 1
    assert service.metric("attribute_mended", attribute="load", way="rescaled") == 1
    assert service.metric("guard_actions_total", kind="quarantine") == 4


@pytest.mark.parametrize("flag", ["--guard", "--no-guard"])
def test_a_frozen_learner_tells_its_scorer_of_a_new_unit_at_once(cluster, serve, flag):
    fleet = Fleet(cluster)
    fleet.send(TAUGHT, labelled=True)
    learner = serve(cluster, *FLAGS, "--role=learner")
    learner.wait_for_metric("learned_total", TAUGHT)
    learner.stop()
    flags = *FLAGS, "--role=learner", "--freeze", "--checkpoint-interval=1h", flag
    learner = serve(cluster, *flags).wait_until_ready()
    scorer = serve(cluster, *FLAGS, "--role=scorer", "--reasons=1").wait_until_ready()

    fleet.send(500, scaled("shake", 25.4))
    learner.wait_for_metric("guard_actions_total", 1, kind="rescale")
    scorer.wait_for_metric("model_version", learner.metric("model_version"))
    fleet.send(500, scaled("shake", 25.4))

    truth = [y for _, y in ROWS[fleet.n_sent - 500 : fleet.n_sent]]
    accuracy = np.mean([each["prediction"] for each in fleet.last_answers(500)] == np.array(truth))
    assert accuracy > 0.85 if flag == "--guard" else accuracy < 0.5


def test_a_rename_outlasts_a_kill_and_reasons_use_each_event_s_own_name(cluster, serve, tmp_path):
    fleet = Fleet(cluster)
    fleet.send(TAUGHT, labelled=True)
    machines = {f"m{n}" for n in range(0, 40, 2)}
    fleet.send(400, renamed("shake", "vibration"), machines, labelled=True)
    service = serve(cluster, *FLAGS, "--reasons=1")
    service.wait_for_metric("guard_actions_total", 1, kind="rename")

    def is_saved():
        with StateStore(tmp_path / "state", read_only=True) as store:
            return store.progress.counts.events == fleet.n_sent

    service.wait_until(is_saved, "a checkpoint")
    service.kill()
    service = serve(cluster, *FLAGS, "--reasons=1")
    fleet.send(400, renamed("shake", "vibration"), machines)

    reasons = [each["reasons"][0] for each in fleet.last_answers(400) if each["prediction"]]
    assert {"shake", "vibration"} <= {reason["attribute"] for reason in reasons}
    assert all(reason["value"] is not None for reason in reasons)
    assert service.metric("guard_actions_total", kind="rename") == 1


@pytest.mark.parametrize("role", ["all", "scorer"])
def test_the_ceiling_holds_with_no_label_and_http_only_reads_it(cluster, serve, role):
    flags = *FLAGS, "--max-alert-rate=0.02", "--http-port=0"
    fleet = Fleet(cluster)
    fleet.send(TAUGHT, labelled=True)
    service = serve(cluster, *flags, f"--role={'all' if role == 'all' else 'learner'}")
    service.wait_for_metric("learned_total", TAUGHT)
    fleet.send(100)
    service.wait_for_metric("events_total", fleet.n_sent)
    service.stop()  # so that a scorer has only its own events to go by
    service = serve(cluster, *flags, f"--role={role}", "--freeze").wait_until_ready()
    fleet.last_answers(1)

    shakier = scaled("shake", 1, 0.15)
    fleet.send(2000, shakier)

    assert 0.015 <= share_of_alerts(fleet.last_answers(2000)) <= 0.026
    asked = [shakier(x) for x, _ in ROWS[-1000:]]
    service.wait_until(lambda: share_of_alerts(ask(service, asked)) < 0.04, "HTTP's cut")
    before = [each["prediction"] for each in ask(service, asked)]
    assert share_of_alerts(ask(service, [scaled("shake", 1, 0.5)(x) for x in asked])) > 0.1
    assert [each["prediction"] for each in ask(service, asked)] == before
