"""What release 1.0 made public is still there. `fixtures/release-1.0` was recorded from it."""

import json
from pathlib import Path

import pytest

from tests.support import surface
from tests.support.rows import stream
from tests.support.traffic import traffic

RELEASED = Path(__file__).parent / "fixtures" / "release-1.0" / "surface.json"


@pytest.fixture(scope="module")
def released():
    return json.loads(RELEASED.read_text())


def test_names_keep_their_arguments_and_new_arguments_are_optional(released):
    now = surface.python_names()
    for name, arguments in released["python"].items():
        assert [each for each in now[name] if each in arguments] == arguments, name
        added = [each for each in now[name] if each not in arguments]
        assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in added), name


def test_flags_keep_their_variables(released):
    now = surface.flags()
    for command, flags in released["flags"].items():
        assert flags.items() <= now[command].items(), command


def served(cluster, serve, state):
    topics = cluster.create().topics
    service = serve(cluster, f"--state-dir={state}")
    cluster.send(traffic(topics, range(1500)))
    cluster.send_to(topics.events, [("bad", b"{")])
    service.wait_for_metric("learned_total", 1500)
    found = {
        "metrics": surface.metrics(service.get("/metrics")[1]),
        "prediction": list(cluster.predictions(1500)[-1]),
        "dead_letter": [name for name, _ in cluster.read(topics.dead_letter, 1)[0].headers],
    }
    service.stop()
    return found | {"inspect": surface.report_fields("inspect", state)}


def test_the_service_keeps_its_metrics_and_its_fields(released, cluster, serve, tmp_path):
    now = served(cluster, serve, tmp_path / "state")
    for name, (kind, labels) in released["metrics"].items():
        assert now["metrics"][name][0] == kind, name
        assert not labels or now["metrics"][name][1] == labels, name
    for part in ("prediction", "dead_letter", "inspect"):
        assert set(released[part]) <= set(now[part]), part


def evaluated(path):
    path.write_text("\n".join(json.dumps(x | {"label": y}) for x, y in stream(600)))
    return surface.report_fields("evaluate", path, "--drop=a", "--after=300")


def test_evaluate_keeps_its_fields(released, tmp_path):
    assert set(released["evaluate"]) <= set(evaluated(tmp_path / "rows.jsonl"))
