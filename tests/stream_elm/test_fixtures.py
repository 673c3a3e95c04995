"""Files written by format version 1, which every later release must open whole."""

import json
from pathlib import Path

import pytest

from stream_elm import load, serving
from tests.support.rows import accuracy, messy

FOLDER = Path(__file__).parents[1] / "fixtures" / "v1"
EXPECTED = json.loads((FOLDER / "model.json").read_text())


@pytest.mark.parametrize(
    "opened",
    [
        lambda: load(FOLDER / "model.elm"),
        lambda: serving.load_snapshot((FOLDER / "snapshot.elm").read_bytes()),
    ],
    ids=["model", "snapshot"],
)
def test_it_answers_as_it_did(opened):
    found = serving.answer(opened(), EXPECTED["rows"])
    assert found.decisions == EXPECTED["decisions"]
    for chances, expected in zip(found.probabilities, EXPECTED["probabilities"], strict=True):
        assert dict(zip(found.classes, chances, strict=True)) == pytest.approx(expected, abs=1e-4)


def test_the_model_keeps_its_settings_and_its_past_and_learns_on():
    model = load(FOLDER / "model.elm")
    assert (model.objective, model.positive_class, model.label_delay) == ("f1", "class 1", 150)
    assert model.nominal_attributes == [7]
    assert model.thresholds == pytest.approx(EXPECTED["thresholds"])
    described = serving.describe(model)
    for name in ("learned", "merges", "class_counts"):
        assert getattr(described, name) == EXPECTED[name]
    assert accuracy(model, messy(1000, seed=6)) > 0.6
