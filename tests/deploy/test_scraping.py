"""A real Prometheus scrapes a real learner and scorer through a schema shrink and a drift."""

import itertools
import json
import random
import re
from urllib.parse import urlencode

import pytest
import yaml

from deploy.grafana.build import DASHBOARD
from tests.support.deploy import DEPLOY
from tests.support.kafka import wait_until
from tests.support.metrics import get, post, scrape
from tests.support.tools import run_tool, tool

# What Grafana would fill in. The range covers the whole test, however slow the machine.
VARIABLES = {"$job": "stream-elm", "$instance": ".*", "$__rate_interval": "10m"}


class Prometheus:
    """The deployed configuration and rules, with other targets and a quicker pace."""

    def __init__(self, start, folder, ports):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        targets = [f"127.0.0.1:{port}" for port in ports]
        config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/series"]
        server = start(
            "prometheus", [tool("prometheus"), *flags, "--web.listen-address=127.0.0.1:0"]
        )
        self.port = int(server.wait_for_log(r'"Listening on" address=\S+:(\d+)')[1])
        server.wait_until(lambda: get(self.port, "/-/ready")[0] == 200, "Prometheus")

    def api(self, path, **parameters):
        status, body = get(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def values(self, query, by="instance"):
        for variable, value in VARIABLES.items():
            query = query.replace(variable, value)
        series = self.api("query", query=query)["result"]
        return {s["metric"].get(by): float(s["value"][1]) for s in series if s["value"][1] != "NaN"}

    def wait_for(self, query, by="instance"):
        return wait_until(lambda: self.values(query, by), query)


class Plant:
    """Readings whose fault depends on heat and load."""

    def __init__(self, cluster):
        self._cluster, self._rng, self._ids = cluster, random.Random(0), itertools.count()
        self.sent, self.extra = 0, {}
        self.stuck_machine = None

    def send(self, count, change=lambda row, fault: (row, fault)):
        events, labels = [], []
        for number in itertools.islice(self._ids, count):
            row = {name: self._rng.gauss(0, 1) for name in ("heat", "load", "hum", "gauge")}
            row, fault = change(row, row["heat"] + row["load"] > 1)
            row["machine"] = f"m{number % 4}"
            if row["machine"] == self.stuck_machine:
                row["load"] = 2.25
            events.append((str(number), row | self.extra))
            labels.append((str(number), "fault" if fault else "fine"))
        self._cluster.send_to(self._cluster.topics.events, events)
        self._cluster.send_to(self._cluster.topics.labels, labels)
        self.sent += count


def without_heat(row, fault):
    return {name: value for name, value in row.items() if name != "heat"}, fault


def with_higher_load(row, fault):
    return without_heat(row | {"load": row["load"] + 2}, fault)


def with_stuck_gauge(row, _):
    """The load stays high, the gauge sticks, and faults come to depend on the hum."""
    return {"load": row["load"] + 2, "hum": row["hum"], "gauge": 0.5}, row["hum"] > 0


def renamed(row, fault):
    row, fault = with_stuck_gauge(row, fault)
    row["buzz"] = row.pop("hum")
    return row, fault


def reversed_faults(row, fault):
    row, fault = renamed(row, fault)
    return row, not fault


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_the_signals_move_when_they_should_and_every_panel_has_data(
    cluster, serve, start, tmp_path
):
    tool("prometheus")
    cluster.create()
    flags = ["--checkpoint-interval=1s", "--entity-field=machine", "--ignore=machine"]
    roles = [
        serve(cluster, "--role=learner", *flags),
        serve(cluster, "--role=scorer", "--http-port=0", *flags),
    ]
    ports = [service.port for service in roles]
    prometheus, plant = Prometheus(start, tmp_path, ports), Plant(cluster)

    def send(count, *change):
        """In parts, so that the answers come from a model that has had the earlier labels."""
        for _ in range(count // 500):
            plant.send(500, *change)
            wait_until(lambda: scrape(ports[0]).get("learned_total") == plant.sent, "learning")
        prometheus.wait_for(f"stream_elm_learned_total == {plant.sent}")

    def troubled(signal):
        return prometheus.values(f"stream_elm_attribute_{signal} > 0", by="attribute").keys()

    prometheus.wait_for("sum(stream_elm_ready) == 2")
    send(4000)
    assert prometheus.values("stream_elm_accuracy - stream_elm_baseline_accuracy > 0.2")
    assert prometheus.values("stream_elm_schema_merges_total + stream_elm_drifts_total == 0")
    assert not troubled("drifts_total") | troubled("stuck") | troubled("lost_importance")
    assert not prometheus.values("ALERTS{alertstate='firing'} or stream_elm_entity_fault")
    assert prometheus.values("stream_elm_roc_auc > 0.95 and stream_elm_average_precision > 0.9")
    assert prometheus.values("abs(stream_elm_alert_rate - stream_elm_observed_positive_rate) < 0.1")
    prometheus.wait_for("stream_elm_following_snapshots == 1")

    send(1000, without_heat)
    assert prometheus.values("stream_elm_schema_merges_total == 1")
    assert prometheus.values("stream_elm_attributes_active == 3")
    assert troubled("lost_importance") == {"heat"}
    assert not troubled("drifts_total")
    missing = "stream_elm_entity_fault{attribute='heat', kind='missing'}"
    assert prometheus.values(missing, by="entity").keys() == {"m0", "m1", "m2", "m3"}

    cluster.send_to(cluster.topics.events, [("poison", b"{not json")])
    cluster.send_to(cluster.topics.labels, [("stray", "fine")])
    plant.extra = {"parts": [{"of": "no use"}]}
    send(1000, with_higher_load)
    prometheus.wait_for("ALERTS{alertname='StreamElmAttributeDrift', alertstate='firing'}")
    send(1500, with_stuck_gauge)
    assert post(roles[1].predict_url, {"load": 1})[0] == 200
    assert troubled("drifts_total") == {"load", "gauge"}
    assert troubled("stuck") == troubled("quarantined") == {"gauge"}
    scores = prometheus.values("stream_elm_attribute_drift_score", by="attribute")
    assert scores["load"] > 0.4 > 0.15 > scores["hum"]
    send(500, renamed)
    assert troubled("mended") == {"buzz"}
    prometheus.wait_for("ALERTS{alertname='StreamElmAttributeMended', alertstate='firing'}")
    send(1500, reversed_faults)
    assert prometheus.values("stream_elm_drifts_total > 0")
    plant.stuck_machine = "m1"
    send(500, reversed_faults)
    assert troubled("quarantined_entities") == {"load"}
    prometheus.wait_for("stream_elm_pending_labels == 1")

    for alert in ("ImportantAttributeVanished", "PredictionDrift", "DeadLetters"):
        prometheus.wait_for(f"ALERTS{{alertname='StreamElm{alert}', alertstate='firing'}}")
    check_the_rules(prometheus)
    check_the_dashboard(prometheus)
    for port in ports:
        run_tool("promtool", "check", "metrics", stdin=get(port, "/metrics")[1])


@pytest.mark.slow
def test_increase_is_exact_across_a_kill(cluster, serve, start, tmp_path):
    tool("prometheus")
    cluster.create()
    plant, service = Plant(cluster), serve(cluster)
    port = service.port
    # Nothing is saved after the first 1,000 events, so the kill takes the state back to them.
    flags = [f"--metrics-port={port}", "--checkpoint-interval=1h"]
    plant.send(1000)
    service.wait_for_metric("learned_total", 1000)
    service.stop()

    service, prometheus = serve(cluster, *flags), Prometheus(start, tmp_path, [port])
    prometheus.wait_for("stream_elm_learned_total == 1000")
    plant.send(500)
    prometheus.wait_for("stream_elm_learned_total == 1500")
    service.kill()
    prometheus.wait_for("up == 0")

    # Its labels are withheld, so that Prometheus is sure to see it before the work is redone.
    service = serve(cluster, *flags, "--labels-topic=")
    prometheus.wait_for("stream_elm_ready == 1 and stream_elm_pending_joins == 500")
    service.kill()
    serve(cluster, *flags)
    plant.send(500)
    prometheus.wait_for("stream_elm_learned_total == 2000 and stream_elm_events_total == 2000")

    for counter in ("learned", "events", "labels", "joins", "predictions", "scored"):
        assert prometheus.values(f"sum(resets(stream_elm_{counter}_total[1h])) == 0"), counter
    # Prometheus stretches an increase by up to half a scrape at each end.
    [increase] = prometheus.values("increase(stream_elm_learned_total[1h])").values()
    assert 1000 <= increase < 1500


@pytest.mark.slow
def test_a_default_label_raises_no_alert_and_an_outage_ends_on_the_page_and_in_the_rules(
    embedded_cluster, serve, start, tmp_path
):
    tool("prometheus")
    cluster = embedded_cluster.create()
    service = serve(cluster, "--default-label=fine", "--positive-class=fault")
    prometheus = Prometheus(start, tmp_path, [service.port])

    def conditions():
        return prometheus.values("stream_elm_condition == 1", by="condition").keys()

    prometheus.wait_for("stream_elm_condition{condition='no_events'} == 1")
    page = service.get("/")[1]
    assert f"topic {cluster.topics.events} " in page
    assert f"topic {cluster.topics.labels} " in page
    assert "<mark>ended</mark>" not in page, "the start was shown as a fault"

    Plant(cluster).send(500)
    prometheus.wait_for("stream_elm_labels_held_total == 500")
    assert conditions() == {"first_wait"}
    assert not prometheus.values("ALERTS{alertname!='StreamElmNotReady'}")

    cluster.broker.go_down()
    prometheus.wait_for("stream_elm_condition{condition='not_ready'} == 1")
    prometheus.wait_for("ALERTS{alertname='StreamElmNotReady'}")
    cluster.broker.come_up()
    wait_until(lambda: not prometheus.values("ALERTS"), "the alert's end")
    assert not conditions() & {"not_ready", "logged_warning", "falling_behind"}
    assert re.search(r"ended</mark> Cannot reach Kafka.*It lasted", service.get("/")[1])


def check_the_rules(prometheus):
    """The promtool cases make up their series, so only here can a wrong name show."""
    for group in prometheus.api("rules")["groups"]:
        for rule in group["rules"]:
            assert rule["health"] == "ok", rule
            for name, matchers in re.findall(r"(stream_elm_\w+)(\{.*?\})?", rule["query"]):
                prometheus.wait_for(name + matchers)


def check_the_dashboard(prometheus):
    board = json.loads(DASHBOARD.read_text())
    targets = [target for panel in board["panels"] for target in panel.get("targets", [])]
    for target in targets + board["annotations"]["list"]:
        prometheus.wait_for(target["expr"])
    for variable in board["templating"]["list"]:
        if choices := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            assert None not in prometheus.wait_for(choices[1], by=choices[2])
