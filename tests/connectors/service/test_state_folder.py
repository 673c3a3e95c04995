"""The state folder's commands and failures, around a real service."""

import shutil

import pytest
from click.testing import CliRunner

from connectors.cli.main import main
from connectors.kafka.clients.interface import ProducerRecord
from stream_elm import load
from tests.support.streams import payments


def send(cluster, events):
    values = [(str(e.id), e.attributes | {"label": e.label}) for e in events]
    cluster.send(ProducerRecord(cluster.topics.events, key, value) for key, value in values)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.slow
def test_export_forget_and_the_loss_of_the_folder(embedded_cluster, serve, tmp_path):
    cluster, state, file = embedded_cluster.create(), tmp_path / "state", tmp_path / "model.elm"
    flags = "--n-hidden=32", "--checkpoint-interval=0.2", "--positive-class=fraud", "--reasons=1"
    send(cluster, payments(2500))
    service = serve(cluster, *flags)
    service.wait_until(lambda: "2,500 rows" in run("export", "--state-dir", state, file).output)
    assert load(file).attribute_kinds["card"] == "key"
    service.stop()

    assert "keys removed: 1\n" in run("forget", "--state-dir", state, "card=card-0017").output
    probes = payments(2, 2500)
    for event, card in zip(probes, ("card-0017", "card-0027"), strict=True):
        event.attributes["card"], event.label = card, None
    send(cluster, probes)
    service = serve(cluster, *flags)
    forgotten, known = cluster.predictions(2502)[-2:]
    assert forgotten["probabilities"]["fraud"] < known["probabilities"]["fraud"] / 2
    assert [(r["attribute"], r["value"]) for r in known["reasons"]] == [("card", "card-0027")]

    shutil.rmtree(state)
    assert service.exit_code() == 1
    assert "was deleted or replaced while in use" in service.log
    assert "Traceback" not in service.log
