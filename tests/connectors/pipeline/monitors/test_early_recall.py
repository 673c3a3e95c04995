"""The share of arriving positive labels whose events had raised an alert."""

from dataclasses import replace

import pytest

from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore

MODEL = ModelSettings(n_hidden=16, seed=1, positive_class="fraud")
SETTINGS = PipelineSettings(1.0, "ok", label_updates="latest", unknown_label="declined")


def trained(model=MODEL, settings=SETTINGS, store=None):
    """A pipeline that alerts on large amounts, and has just answered three large and one small."""
    pipeline = Pipeline(model, settings, store, monitors=True)
    pipeline.answer([Event(n, {"amount": n % 10}, 0) for n in range(400)])
    pipeline.learn([Label(n, "fraud" if n % 10 > 7 else "ok", 1) for n in range(400)])
    pipeline.advance_to(2000)
    amounts = {"a": 9, "b": 9, "c": 9, "missed": 0}
    answers = pipeline.answer([Event(key, {"amount": x}, 2000) for key, x in amounts.items()])
    assert [answer.prediction for answer in answers] == ["fraud", "fraud", "fraud", "ok"]
    return pipeline


def early_recall(pipeline):
    return pipeline.monitors.report().early_recall


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (MODEL, SETTINGS),
        (replace(MODEL, positive_class=None), SETTINGS),
        (MODEL, PipelineSettings(1.0, unknown_label="declined")),
    ],
    ids=["held", "no class named", "learned at once"],
)
def test_a_positive_label_counts_once_as_it_arrives(model, settings):
    pipeline = trained(model, settings)
    assert early_recall(pipeline) == (None, 0, 0, 0)  # their events had no answer
    labels = [("a", "fraud"), ("a", "fraud"), ("b", "ok"), ("c", "declined"), ("missed", "fraud")]
    pipeline.learn([Label(key, label, 2001) for key, label in labels])
    assert early_recall(pipeline) == (0.5, 2, 2, 1)
    pipeline.advance_to(5000)
    assert early_recall(pipeline) == (0.5, 2, 2, 1)


def test_it_is_weighted_takes_corrections_and_outlasts_a_restart(tmp_path):
    with StateStore(tmp_path) as store:
        pipeline = trained(store=store)
        pipeline.learn([Label("a", "ok", 2001, 9), Label("missed", "fraud", 2001)])
        pipeline.learn([Label("a", "fraud", 2002, 9)])
        pipeline.checkpoint({})
    with StateStore(tmp_path) as store:
        assert early_recall(Pipeline(MODEL, SETTINGS, store, monitors=True)) == (0.9, 2, 2, 1)
