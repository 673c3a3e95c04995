"""A state folder that version 1.0 wrote, which every later version must serve on from.

Never write it again. `serve --n-hidden 16` made it in two runs, from the first 600 events and 500
labels below and a label for event 700.
"""

import shutil
from pathlib import Path

import pytest

from connectors.config import parse_time
from connectors.kafka.settings import Topics
from connectors.pipeline.state.rollback import roll_back
from connectors.pipeline.state.summary import summarize
from tests.support.traffic import accuracy, traffic

RELEASED = Path(__file__).parents[2] / "fixtures" / "v1" / "state"
RECORDS = traffic(Topics(), range(800), origin=1_700_000_000_000)
EVENTS, LABELS = RECORDS[:800], RECORDS[800:]


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "state")


def test_it_opens_whole_and_rolls_back(state):
    model, saved = summarize(state).values()
    assert (model["learned"], model["nodes"]) == (500, 16)
    assert {attribute["name"] for attribute in model["attributes"][:3]} == {"a", "b", "c"}
    assert (saved["pending"], saved["early_labels"]) == (100, 1)
    assert [(o["topic"], o["offset"]) for o in saved["offsets"]] == [
        ("events", 600),
        ("labels", 501),
    ]
    earlier = next(kept for kept in saved["kept_models"] if kept["learned"] == 300)
    roll_back(state, parse_time(earlier["time"]))
    assert summarize(state)["model"]["learned"] == 300


def test_the_service_goes_on_from_it(state, embedded_cluster, serve):
    cluster, version = embedded_cluster, summarize(state)["state"]["model_version"]
    cluster.topics = Topics()
    repeated = LABELS[0]
    cluster.create().send([*EVENTS, *LABELS[:500], LABELS[700], *LABELS[500:700], repeated])
    service = serve(cluster)
    assert service.wait_for_metric("learned_total", 701) == 701
    assert service.wait_for_metric("joins_total", 1, outcome="duplicate") == 1
    assert service.metric("scored_total") == 440 + 201  # the monitors' own count goes on too
    service.stop()
    answers = cluster.predictions(200)
    assert [int(answer["id"]) for answer in answers] == list(range(600, 800))
    assert answers[0]["model_version"] > version
    assert accuracy(answers) > 0.85
