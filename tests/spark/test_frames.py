"""`connectors.spark.learn` and `score`."""

import datetime

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as sql

from connectors.spark import learn, score
from stream_elm import StarELMClassifier, load, save


def payments(count, seed=0):
    """Whether a payment is bad depends on its shop, of which there are too many to list."""
    rng = np.random.default_rng(seed)
    shops = rng.integers(400, size=count)
    amounts = rng.normal(size=count)
    start = datetime.datetime(2024, 1, 1)
    return pd.DataFrame(
        {
            "at": [start + datetime.timedelta(minutes=n // 3) for n in range(count)],
            "shop.id": shops,
            "amount": amounts,
            "tags": [["a", "b"][: n % 3] for n in range(count)],
            "bad": (shops % 5 == 0) | (amounts > 1.5),
        }
    )


def new_model():
    return StarELMClassifier(n_hidden=32, nominal_attributes=["shop.id"], seed=1)


def test_a_model_learned_on_spark_is_an_ordinary_one(spark, tmp_path):
    history, later = payments(16_000), payments(500, seed=1)
    model, frame = new_model(), spark.createDataFrame(history)
    assert learn(model, frame, label="bad", time="at", slice_rows=6000) is model
    save(model, tmp_path / "model.elm")
    model = load(tmp_path / "model.elm")

    scored = score(model, spark.createDataFrame(later)).collect()
    assert np.mean([row.prediction == row.bad for row in scored]) > 0.95
    for row, x in zip(scored[:50], later.drop(columns="bad").to_dict("records"), strict=False):
        assert row.prediction is model.predict_one(x)
        assert row.probabilities["true"] == pytest.approx(model.calibrated_proba_one(x)[True])


def test_the_frames_partitions_and_order_do_not_change_the_model(spark):
    history = payments(900)
    rows = history.drop(columns="bad").to_dict("records")[:50]
    frame = spark.createDataFrame(history)
    one = learn(new_model(), frame.coalesce(1), label="bad", time="at")
    many = learn(new_model(), frame.orderBy("amount").repartition(5), label="bad", time="at")
    assert [one.predict_proba_one(x) for x in rows] == [many.predict_proba_one(x) for x in rows]


def test_rows_are_learned_in_order_of_time_and_unlabelled_ones_are_left_out(spark):
    steps = spark.range(1200).select(sql.col("id").alias("step"), sql.randn(1).alias("x"))
    flipped = (sql.col("x") > 0) == (sql.col("step") < 400)
    label = sql.when(sql.col("step") % 10 > 0, sql.when(flipped, "yes").otherwise("no"))
    frame = steps.withColumn("y", label).orderBy(sql.desc("step"))
    model = learn(StarELMClassifier(n_hidden=16, seed=1), frame, label="y", time="step")
    assert model.predict_one({"x": 1.0}) == "no"
    assert list(model.attribute_kinds) == ["x"]


def test_an_untaught_model_scores_nothing(spark):
    (row,) = score(new_model(), spark.range(1)).collect()
    assert (row.prediction, row.probabilities) == (None, {})


def test_mistakes_are_named(spark):
    frame = spark.createDataFrame([("soon", 1.0, 1)], "at string, x double, prediction int")
    with pytest.raises(ValueError, match="label column 'y' is not among"):
        learn(new_model(), frame, label="y", time="at")
    with pytest.raises(ValueError, match="holds 'soon', which is not a time"):
        learn(new_model(), frame, label="prediction", time="at")
    with pytest.raises(ValueError, match="already has a column named prediction"):
        score(new_model(), frame)
    with pytest.raises(TypeError, match="takes a StarELMClassifier"):
        learn(object(), frame, label="prediction", time="at")
