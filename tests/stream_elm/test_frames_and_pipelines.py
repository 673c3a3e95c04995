"""The classifier as a notebook's user meets it: frames, arrays, weights, pipelines and `repr`."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import compose

from stream_elm import StarELMClassifier, load, save

RANDOM = np.random.default_rng(1)
SHOPS = RANDOM.integers(20, size=400)
FRAME = pd.DataFrame({"shop": SHOPS, "amount": RANDOM.random(400)})
CODED = FRAME.astype({"shop": "category"})
LABELS = SHOPS % 2


def new(**settings):
    return StarELMClassifier(n_hidden=16, seed=1, **settings)


def learned(rows, weights=1.0, **settings):
    model = new(**settings)
    model.learn_many(rows, LABELS, weights)
    return model


@pytest.mark.parametrize(
    "coded",
    [CODED, pl.DataFrame(FRAME.to_dict("list")).cast({"shop": str}).cast({"shop": pl.Categorical})],
    ids=["pandas", "polars"],
)
def test_a_learned_category_stays_nominal_however_it_is_asked(coded, tmp_path):
    model = learned(coded)
    named = learned(FRAME, nominal_attributes=["shop"])
    save(model, tmp_path / "model.elm")
    row = {"shop": 3, "amount": 0.5}
    for each in (model, load(tmp_path / "model.elm"), pickle.loads(pickle.dumps(model))):
        assert each.predict_proba_one(row) == named.predict_proba_one(row)
        assert each.predict_many(FRAME).tolist() == LABELS.tolist()


def test_a_learned_number_stays_one_when_it_is_asked_as_a_category():
    model = learned(FRAME)
    np.testing.assert_allclose(
        model.predict_proba_many(CODED), model.predict_proba_many(FRAME), atol=1e-6
    )


def test_a_frame_that_is_refused_or_only_asked_about_leaves_no_kind_behind():
    model = new()
    model.predict_many(CODED)
    with pytest.raises(ValueError, match="labels"):
        model.learn_many(CODED, LABELS[:9])
    model.learn_many(FRAME, LABELS)
    assert model.attribute_kinds["shop"] == "number"


@pytest.mark.parametrize("dtype", [float, object])
@pytest.mark.parametrize("nominal", [None, [0]])
def test_an_arrays_columns_are_named_by_position(dtype, nominal):
    array = FRAME.to_numpy(dtype)
    model = learned(array, nominal_attributes=nominal)
    twin = new(nominal_attributes=nominal)
    for row, label in zip(array, LABELS, strict=True):
        twin.learn_one(dict(enumerate(row)), label)
    for each in (model, twin):
        each.observe_many(array[:1])
    row = dict(enumerate(array[0]))
    assert model.predict_many(array)[0] == twin.predict_one(row)
    assert dict(model.calibrated_proba_many(array).iloc[0]) == pytest.approx(
        twin.calibrated_proba_one(row), abs=1e-5
    )


def test_an_array_of_one_dimension_is_refused():
    with pytest.raises(ValueError, match="rows × columns"):
        learned(SHOPS)


def test_weights_that_sum_to_one_draw_one_warning():
    with pytest.warns(UserWarning, match="mean of 1"):
        learned(FRAME, np.full(400, 1 / 400))
    model = new()
    with warnings.catch_warnings(record=True, action="always") as caught:
        for row, label in zip(FRAME.to_dict("records"), LABELS, strict=True):
            model.learn_one(row, label, w=1 / 400)
    assert ["mean of 1" in str(each.message) for each in caught] == [True]


@pytest.mark.filterwarnings("error")
def test_weights_that_only_tilt_the_classes_draw_none():
    learned(FRAME, np.where(LABELS, 0.05, 1.95))


def test_repr_tells_what_was_learned_and_a_clone_has_none_of_it():
    model = learned(CODED)
    for text in (repr(model), model._repr_html_()):
        assert "rows learned: 400" in text
        assert "classes: 1, 0" in text
        assert "number: 'amount'" in text
        assert "category: 'shop'" in text
    assert repr(model.clone()) == repr(new())


def test_a_pipelines_last_step_observes_explains_and_is_stored(tmp_path):
    pipeline = compose.Discard("amount") | new(nominal_attributes=["shop"])
    alone = new(nominal_attributes=["shop"])
    for x, y in zip(FRAME.to_dict("records"), LABELS, strict=True):
        pipeline[-1].observe_one(pipeline.transform_one(x))
        pipeline.learn_one(x, y)
        alone.observe_one({"shop": x["shop"]})
        alone.learn_one({"shop": x["shop"]}, y)
    with pytest.raises(TypeError, match=r"pipeline\[-1\]"):
        save(pipeline, tmp_path / "model.elm")
    save(pipeline[-1], tmp_path / "model.elm")
    row = pipeline.transform_one(x)
    for last in (pickle.loads(pickle.dumps(pipeline))[-1], load(tmp_path / "model.elm")):
        assert last.calibrated_proba_one(row) == alone.calibrated_proba_one(row)
        assert last.explain_one(row) == alone.explain_one(row) != {}
