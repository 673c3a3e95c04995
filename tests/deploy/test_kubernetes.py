import base64
import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
import yaml

from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.options import plain_options
from connectors.kafka.settings import Connection
from connectors.service.http import IDLE_SECONDS
from connectors.service.loop import STOP_SECONDS
from tests.support.deploy import (
    DEPLOY,
    ROOT,
    container_environment,
    image_environment,
    image_instruction,
    rerooted,
)
from tests.support.metrics import post
from tests.support.tools import run_tool

CONFIG = "etc/stream-elm/config/config.toml"


@pytest.fixture(scope="module")
def built():
    return run_tool("kustomize", "build", DEPLOY / "kubernetes")


@pytest.fixture(scope="module")
def objects(built):
    return by_kind(built)


@pytest.fixture(scope="module")
def overlaid(tmp_path_factory):
    """What the overlay in the docs builds."""
    folder, page = tmp_path_factory.mktemp("overlay"), (ROOT / "docs/deployment.md").read_text()
    overlay = re.search(r"# production/kustomization.yaml\n(.*?)```", page, re.DOTALL)[1]
    shutil.copytree(DEPLOY / "kubernetes", folder / "deploy/kubernetes")
    (folder / "production").mkdir()
    files = {"kustomization.yaml": overlay, "config.toml": "", "username": "u", "password": "own"}
    for name, text in (files | {"token": "own-token"}).items():
        (folder / "production" / name).write_text(text)
    return run_tool("kustomize", "build", folder / "production")


def by_kind(built):
    found = list(yaml.safe_load_all(built))
    return {each["kind"]: each for each in found} | {"all": found}


def mount(pod, objects, root):
    """Write under `root` the files that the pod gets from the ConfigMap and the Secret."""
    contents = {objects["ConfigMap"]["metadata"]["name"]: objects["ConfigMap"]["data"]} | {
        secret["metadata"]["name"]: {
            k: base64.b64decode(v).decode() for k, v in secret["data"].items()
        }
        for secret in objects["all"]
        if secret["kind"] == "Secret"
    }
    sources = {
        volume["name"]: volume.get("configMap", {}).get("name")
        or volume.get("secret", {}).get("secretName")
        for volume in pod["volumes"]
    }
    for volume in pod["containers"][0]["volumeMounts"]:
        for name, text in contents.get(sources.get(volume["name"]), {}).items():
            file = Path(rerooted(volume["mountPath"], root), name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(rerooted(text, root))


def test_the_manifests_are_valid(built, overlaid, tmp_path):
    built += f"---\n{overlaid}"
    (tmp_path / "all.yaml").write_text(built)
    report = run_tool("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert report.count("passed for resource") == len(list(yaml.safe_load_all(built)))


@pytest.mark.parametrize("kind", ["StatefulSet", "Deployment"])
def test_the_pods_fit_the_image(objects, kind):
    spec, image = objects[kind]["spec"], image_environment()
    pod = spec["template"]["spec"]
    [container] = pod["containers"]
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

    assert container["image"] == f"stream-elm:{version}"
    assert pod["enableServiceLinks"] is False
    assert container["resources"]["requests"].keys() == {"cpu", "memory"}
    assert "memory" in container["resources"]["limits"]
    assert image_instruction("USER").startswith(f"{pod['securityContext']['runAsUser']}:")
    assert container["ports"][0]["containerPort"] == int(image["STREAM_ELM_METRICS_PORT"])

    claims = [claim["metadata"] for claim in spec.get("volumeClaimTemplates", [])]
    mounts = container["volumeMounts"]
    assert {m["name"] for m in mounts} == {volume["name"] for volume in pod["volumes"] + claims}
    writable = {Path(m["mountPath"]) for m in mounts if not m.get("readOnly")}
    assert {Path(image[v]).parent for v in ("STREAM_ELM_STATE_DIR", "NUMBA_CACHE_DIR")} <= writable


def test_the_overlay_in_the_docs_replaces_the_placeholders(overlaid, tmp_path):
    objects = by_kind(overlaid)
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    mount(pod, objects, tmp_path)
    assert (tmp_path / "etc/stream-elm/sasl/password").read_text() == "own"
    assert pod["containers"][0]["image"].startswith("registry.example.com/stream-elm:")


def test_the_kafka_settings_pass_the_clients_checks_with_the_secret(objects, tmp_path):
    mount(objects["StatefulSet"]["spec"]["template"]["spec"], objects, tmp_path)
    config = tomllib.loads((tmp_path / CONFIG).read_text())
    open_client(Connection(config["bootstrap_servers"], kafka=config["kafka"]))  # connects nowhere
    assert plain_options(config["kafka"])["sasl_plain_password"] == "change-me"


def test_the_http_service_selects_the_scorers_and_their_port(overlaid):
    objects = by_kind(overlaid)
    [service] = [o["spec"] for o in objects["all"] if o["metadata"]["name"] == "stream-elm-http"]
    selector = service["selector"].items()
    scorer, learner = (objects[kind]["spec"]["template"] for kind in ("Deployment", "StatefulSet"))
    assert selector <= scorer["metadata"]["labels"].items()
    assert not selector <= learner["metadata"]["labels"].items()
    [container] = scorer["spec"]["containers"]
    ports = {each["name"]: str(each["containerPort"]) for each in container["ports"]}
    variable = {"name": "STREAM_ELM_HTTP_PORT", "value": ports[service["ports"][0]["targetPort"]]}
    assert variable in container["env"]


def test_a_scorer_answers_on_while_it_leaves_the_service_and_still_has_time_to_stop(overlaid):
    pod = by_kind(overlaid)["Deployment"]["spec"]["template"]["spec"]
    program, seconds = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    assert program == "sleep"
    assert 5 <= int(seconds) < pod["terminationGracePeriodSeconds"] - 2 * STOP_SECONDS


def test_an_idle_connection_outlasts_ten_minutes_as_the_docs_say():
    page = (ROOT / "docs/http.md").read_text()
    assert 600 < IDLE_SECONDS == int(re.search(r"idle connection open for (\d+) seconds", page)[1])


@pytest.mark.slow
def test_a_scorer_answers_with_what_the_learner_learned(
    overlaid, embedded_cluster, start, tmp_path
):
    objects = by_kind(overlaid)
    embedded_cluster.create("events", "labels", "predictions", "dead-letters", "models")

    def run(kind):
        root, pod = tmp_path / kind, objects[kind]["spec"]["template"]["spec"]
        mount(pod, objects, root)
        # The embedded broker speaks neither SASL nor TLS.
        config = (DEPLOY / "kubernetes/config.toml").read_text()
        (root / CONFIG).write_text(config.partition("[kafka]")[0])
        [container] = pod["containers"]
        variables = {each["name"]: each["value"] for each in container["env"]}
        command = [*json.loads(image_instruction("ENTRYPOINT")), *container["args"]]
        process = start(kind, command, container_environment(variables, root, embedded_cluster))
        return process, [v["httpGet"]["path"] for k, v in container.items() if k.endswith("Probe")]

    pods = [run("StatefulSet"), run("Deployment")]
    embedded_cluster.send_to("events", [(str(n), {"x": n % 2, "label": n % 2}) for n in range(300)])
    for pod, probes in pods:
        pod.wait_for_metric("model_version", 1)
        pod.wait_until_ready()
        assert [pod.get(path)[0] for path in probes] == [200, 200, 200]

    embedded_cluster.send_to("events", [("new", {"x": 1})])
    answers = [json.loads(message.value) for message in embedded_cluster.read("predictions", 301)]
    assert (answers[-1]["id"], answers[-1]["prediction"]) == ("new", 1)

    address = pods[1][0].predict_url
    assert post(address, {"x": 1}, token="wrong")[0] == 401
    assert post(address, {"x": 1}, token="own-token")[1]["prediction"] == 1

    scorer, probes = pods[1]
    embedded_cluster.broker.go_down()
    scorer.wait_until(lambda: scorer.get("/readyz")[0] == 503, "the outage")
    assert [scorer.get(path)[0] for path in probes] == [200, 200, 200]
    assert post(address, {"x": 1}, token="own-token")[1]["prediction"] == 1
    embedded_cluster.broker.come_up()
    for pod, _ in pods:
        pod.stop()
