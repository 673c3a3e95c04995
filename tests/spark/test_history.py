"""Spark keeps no history, and a model that used one goes on without."""

from dataclasses import replace

import pandas as pd
import pytest

from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.settings import PipelineSettings
from connectors.spark import learn
from connectors.spark.checkpoint import Checkpoint
from connectors.spark.driver import Driver
from stream_elm import serving
from tests.spark.test_driver import micro_batch
from tests.support.streams import feed, labels_of
from tests.support.takeovers import MODEL, payments


@pytest.fixture
def model():
    """One that uses its history."""
    running = Pipeline(MODEL)
    feed(running, payments(range(3000), labelled=True))
    assert running.learner.describe().history.used
    return running.learner.model


def history_columns_of(model):
    features = model.scorer().ensemble.encoder.features
    return features[features & serving.FORM == serving.HISTORY].tolist()


def test_the_driver_drops_an_initial_models_history_and_rebuilds_without_it(
    model, tmp_path, caplog
):
    assert history_columns_of(model)
    (tmp_path / "model.elm").write_bytes(serving.dumps(model))
    settings = PipelineSettings()
    warm = replace(MODEL, initial_model=tmp_path / "model.elm")
    driver = Driver(warm, settings, Checkpoint(), None)
    assert "history is off" in caplog.text

    for start in range(3000, 4000, 250):
        events = payments(range(start, start + 250), labelled=True)
        micro_batch(driver, settings, events, labels_of(events))
    assert driver.model.learned == 4000
    assert driver.model.scorer().history is None
    assert not history_columns_of(driver.model)


@pytest.mark.slow
def test_learning_from_a_table_drops_the_history_with_a_warning(model, spark):
    events = payments(range(3000, 4000), labelled=True)
    frame = pd.DataFrame([event.attributes | {"label": event.label} for event in events])
    classifier = serving.classifier_of(model)
    with pytest.warns(UserWarning, match="keeps no history"):
        learn(classifier, spark.createDataFrame(frame), label="label", time="at", slice_rows=500)
    assert model.learned == 4000
    assert not history_columns_of(model)
