"""A state folder that version 2.0 wrote, which every later version must serve on from.

Never write it again. It saw 900 simulated payments in two runs, with `--default-label ok`, a wait
of 100 events and `--entity-field card`. `state.json` has some rows, and its answers to them.
"""

import json
import shutil
from pathlib import Path

import pytest

from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state.rollback import roll_back
from connectors.pipeline.state.saved_learner import kept_model
from connectors.pipeline.state.store import StateStore

RELEASED = Path(__file__).parents[2] / "fixtures" / "v2"
RECORDED = json.loads((RELEASED / "state.json").read_text())
SETTINGS = PipelineSettings(label_wait=0.1, default_label="ok", entity_field="card")


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(RELEASED / "state", tmp_path / "state")


def test_it_opens_whole_and_goes_on(state, caplog):
    with StateStore(state) as store:
        running = Pipeline(ModelSettings(), SETTINGS, store, monitors=True)
        assert store.offsets() == {("events", 0): 900}
        assert (running.pending, running.early_labels) == (RECORDED["pending"], 1)
        assert running.learner.describe().kinds == RECORDED["kinds"]
        assert len(set(RECORDED["kinds"].values()) - {"unused"}) == 7
        assert running.monitors.report().overall.rows == RECORDED["scored"]

        answers = running.answer([Event(None, row, 9000) for row in RECORDED["rows"]])
        risks = [answer.probabilities["fraud"] for answer in answers]
        assert risks == pytest.approx(RECORDED["risks"], abs=1e-4)

        before = dict(running.counts.join)
        running.learn(
            [Label(RECORDED["a_settled_fraud"], "fraud", 9000), Label(899, "fraud", 9000)]
        )
        assert running.counts.join["duplicate"] == before["duplicate"] + 1
        assert running.advance([])[-1].label == "fraud"
        assert (running.pending, running.counts.learned) == (0, 900)
    assert not caplog.text


def test_it_rolls_back(state):
    with StateStore(state, read_only=True) as store:
        earlier = store.kept_models()[-2]
    roll_back(state, earlier.time)
    with StateStore(state, read_only=True) as store:
        assert 0 < kept_model(store).learned == earlier.learned < 900 - RECORDED["pending"]
