"""Files of each format, which every later release must open whole. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

from stream_elm import load
from stream_elm.serving import load_snapshot, loads, model_of
from tests.support.rows import (
    accuracy,
    answer,
    chances,
    changed,
    events,
    held_out,
    learn,
    messy,
    pinned_streams,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"
# Other seeds cost up to 0.002 on these streams. Learning only every other row costs 0.007 or more.
LOG_LOSS_MARGIN = 0.005


def recorded(version):
    return json.loads((FIXTURES / version / "model.json").read_text())


def opened(version, facts):
    model, expected = load(FIXTURES / version / "model.elm"), recorded(version)
    assert model.thresholds == pytest.approx(expected["thresholds"])
    described = model_of(model).describe()
    for name in facts:
        assert getattr(described, name) == expected[name]
    return model


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(("name", "loader"), [("model", loads), ("snapshot", load_snapshot)])
def test_it_answers_as_it_did(version, name, loader):
    source, expected = loader((FIXTURES / version / f"{name}.elm").read_bytes()), recorded(version)
    found = source.answer(source.reader.rows(expected["rows"]))
    assert found.decisions == expected["decisions"]
    for row, wanted in zip(found.probabilities, expected["probabilities"], strict=True):
        assert dict(zip(found.classes, row, strict=True)) == pytest.approx(wanted, abs=1e-4)


def test_format_1_keeps_its_settings_and_its_past_and_learns_on():
    model = opened("v1", ("learned", "merges", "class_counts"))
    assert (model.objective, model.positive_class, model.label_delay) == ("f1", "class 1", 150)
    assert model.nominal_attributes == [7]
    assert accuracy(model, messy(1000, seed=6)) > 0.6


def test_format_2_keeps_its_settings_and_its_past_and_learns_on():
    model = opened("v2", ("learned", "merges", "class_counts"))
    assert model.attribute_kinds == recorded("v2")["kinds"] | {"gone": "unused"}
    assert (model.objective, model.positive_class, model.label_delay) == ("f1", "bad", 150)
    assert (model.nominal_attributes, model.time_attributes, model.cut) == (["zip"], ["sent"], 0.2)
    rows = [(x, "bad" if y else "good") for x, y in events(1300, seed=6, cards=150)]
    assert held_out(learn(model, rows[:1000]), rows[1000:]) > 0.9


def test_in_format_1_a_number_stays_a_number_and_a_category_gains_a_profile():
    model, rng = load(FIXTURES / "v1" / "model.elm"), np.random.default_rng(0)
    assert not answer(model, [({"float": 1.0, "spelled": "2.5"}, None)]).batch.keyed

    # Far more levels than get columns, so only their profiles can tell them apart.
    shades = rng.integers(600, size=7000).tolist()
    rows = [({"colour": f"shade-{n}"}, f"class {n % 3}") for n in shades]
    rows = changed(rows, lambda x: x | {"float": rng.normal(), "spelled": f"{rng.normal():.2f}"})
    assert held_out(learn(model, rows[:6500]), rows[6500:]) > 0.9
    assert {"float": "number", "spelled": "number"}.items() <= model.attribute_kinds.items()


@pytest.mark.parametrize("name", ["two classes", "three classes, late", "past the window"])
def test_the_log_loss_is_no_worse_than_that_of_release_1_0(name):
    rows, delay = pinned_streams()[name]
    labels = [y for n, (_, y) in enumerate(rows) if n % 20 == 0 and n > delay + 100]
    before = np.load(FIXTURES / "release-1.0" / "probabilities.npz")[name]
    assert log_loss(labels, chances(rows, delay)) < log_loss(labels, before) + LOG_LOSS_MARGIN
