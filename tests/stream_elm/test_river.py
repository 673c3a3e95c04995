"""The classifiers as citizens of River."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import (
    checks,
    compose,
    datasets,
    ensemble,
    evaluate,
    forest,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
)

from stream_elm import KDEThreshold, StarELMClassifier
from tests.support.rows import prequential, stream, trained

pytestmark = pytest.mark.lengthy

MODELS = {
    "star": StarELMClassifier(seed=1),
    "linear": KDEThreshold(linear_model.LogisticRegression()),
    "wrapped-star": KDEThreshold(StarELMClassifier(seed=1, objective="accuracy")),
}
CHECKS = [
    pytest.param(model, check, id=f"{name}-{check.__name__}-{n}")
    for name, model in MODELS.items()
    for n, check in enumerate(checks.yield_checks(model))
]


@pytest.mark.parametrize(("model", "check"), CHECKS)
def test_estimator_check(model, check):
    assert not model._unit_test_skips()
    check(model.clone())


def test_the_checks_include_those_that_need_pandas():
    assert any("learn_many" in case.id for case in CHECKS)


def star(**parameters):
    return StarELMClassifier(seed=1, **parameters)


@pytest.mark.parametrize(
    "model",
    [
        preprocessing.StandardScaler() | star(),
        compose.Discard("https") | star(),
        ensemble.VotingClassifier([star(), star(n_hidden=32), forest.ARFClassifier(3, seed=1)]),
        ensemble.BaggingClassifier(star(n_hidden=64), n_models=2, seed=1),
        ensemble.StackingClassifier([star(), star(n_hidden=32)], linear_model.LogisticRegression()),
        model_selection.SuccessiveHalvingClassifier(
            [star(n_hidden=n) for n in (2, 16, 128)], metrics.Accuracy(), budget=900
        ),
    ],
    ids=["scaler", "discard", "voting", "bagging", "stacking", "halving"],
)
def test_it_works_inside_rivers_compositions(model):
    score = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    assert score.get() > 0.86


def test_rivers_evaluator_gives_the_figure_of_a_plain_loop_with_late_labels():
    rows = list(datasets.Phishing())
    score = evaluate.progressive_val_score(rows, star(label_delay=50), metrics.Accuracy(), delay=51)
    predictions = prequential(star(label_delay=50), rows, delay=50)
    hits = [p == y for p, (_, y) in zip(predictions, rows, strict=True) if p is not None]
    assert score.get() == pytest.approx(np.mean(hits), abs=0.005)
    assert score.get() > 0.88


def test_combined_metrics_see_the_threshold():
    rows = stream(3000, rule=lambda x: x["a"] + x["unseen"] > 2.5, names=["a", "b", "unseen"])
    rows = [({"a": x["a"], "b": x["b"]}, y) for x, y in rows]
    alone = evaluate.progressive_val_score(rows, star(), metrics.Recall())
    combined = evaluate.progressive_val_score(rows, star(), metrics.Recall() + metrics.ROCAUC())
    assert combined[0].get() == alone.get() > 0.7


FRAMES = {
    "pandas": (pd.DataFrame, pd.Series),
    "polars": (pl.DataFrame, pl.Series),
    "arrow": (pa.table, lambda labels: pa.chunked_array([labels])),
}


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("mixed", [False, True])
def test_frames_give_what_rows_give(library, mixed):
    rows = [(x, "up" if y else "down") for x, y in stream(700)]
    for n, (x, _) in enumerate(rows):
        x["c"] = None if n % 7 == 0 else x["c"]
        x |= {"kind": [None, "p", "q"][n % 3], "flag": n % 2 == 0, "count": n % 5} if mixed else {}
    make_frame, make_series = FRAMES[library]
    frame = make_frame({name: [x[name] for x, _ in rows] for name in rows[0][0]})
    model, twin = star(), trained(rows)
    assert len(model.predict_many(frame)) == 700

    model.learn_many(frame, make_series([y for _, y in rows]))

    decisions = model.predict_many(frame)
    assert type(decisions) is type(make_series(["up"]))
    assert np.asarray(decisions).tolist() == [twin.predict_one(x) for x, _ in rows]
    for many, one in [
        (model.predict_proba_many, twin.predict_proba_one),
        (model.calibrated_proba_many, twin.calibrated_proba_one),
    ]:
        assert type(many(frame)) is type(frame)
        assert np.asarray(many(frame)["up"]).tolist() == [one(x)["up"] for x, _ in rows]


def test_pandas_answers_keep_the_index_and_the_labels_type():
    frame = pd.DataFrame([x for x, _ in stream(5)], index=list("vwxyz"))
    model = trained(stream(100))
    assert model.predict_many(frame).index.tolist() == list("vwxyz")
    assert model.predict_many(frame).dtype == bool
    assert model.predict_proba_many(frame).index.tolist() == list("vwxyz")
    assert model.predict_many(frame[:0]).tolist() == []


def test_a_pipeline_passes_frames_on():
    rows = stream(600)
    frame, labels = pd.DataFrame([x for x, _ in rows]), pd.Series([y for _, y in rows])
    model = preprocessing.StandardScaler() | star()
    model.learn_many(frame[:500], labels[:500])
    assert (model.predict_many(frame[500:]) == labels[500:]).mean() > 0.9
