"""Spark's driver learns through the coordinator. The tasks run here, with no Spark session."""

import json
import pickle

import pyarrow as pa
import pytest

from connectors.pipeline.coordinator import Coordinator
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label, Message
from connectors.pipeline.settings import DecodingSettings, ModelSettings, PipelineSettings
from connectors.spark import rows
from connectors.spark.arrivals import Answering
from connectors.spark.checkpoint import Checkpoint
from connectors.spark.driver import Driver
from connectors.spark.pairing import Pairing
from stream_elm.serving import DigestPlan
from tests.spark.messages import table_of

STEPS = ("observe", "count_default", "admit", "learn_digests", "replace_default", "note_changes")
NOW = 10**9


def run_task(task, table):
    """The rows that a task gives, and its report."""
    found = [row for chunk in task.run(table.to_batches()) for row in chunk.to_pylist()]
    return pa.Table.from_pylist(found[:-1], rows.ROWS), pickle.loads(found[-1]["served"])


def micro_batch(driver, settings, events, labels):
    """Answer, join and learn these messages. Every wait ends with them."""
    values = [("events", {"id": e.id, **e.attributes}) for e in events]
    values += [("labels", {"id": label.id, "label": label.label}) for label in labels]
    messages = table_of(
        [
            Message(topic, 0, offset, offset, None, json.dumps(value).encode())
            for offset, (topic, value) in enumerate(values)
        ]
    )
    place = messages.column_names.index("timestamp")
    messages = messages.set_column(place, "timestamp", messages["timestamp"].cast(pa.int64()))
    scorer = driver.model.scorer()
    counts_default = settings.default_label is not None
    answering = Answering(
        DecodingSettings(), "events", scorer, driver.counts.learned, None, None, counts_default, NOW
    )
    arrivals, arrived = run_task(answering, messages)
    driver.take_arrivals([arrived], scorer)
    pairing = Pairing(settings, DigestPlan.of(driver.model), 0, NOW, driver.monitors.positive_class)
    driver.take_pairs([run_task(pairing, arrivals)[1]], pairing)


def payments(count):
    return [Event(n, {"card": f"c{n % 20}", "amount": n % 7}, n) for n in range(count)]


def test_the_driver_takes_each_step_through_the_coordinator(monkeypatch):
    calls = []

    def record(step):
        original = getattr(Coordinator, step)

        def recorded(coordinator, *arguments):
            calls.append(step)
            return original(coordinator, *arguments)

        monkeypatch.setattr(Coordinator, step, recorded)

    for step in STEPS:
        record(step)
    settings = PipelineSettings(default_label=False)
    saved = Checkpoint()
    driver = Driver(ModelSettings(n_hidden=16, seed=1, positive_class="1"), settings, saved, None)
    micro_batch(driver, settings, payments(200), [Label(n, True) for n in range(0, 200, 20)])

    assert calls == [
        *("observe", "count_default", "note_changes"),
        *("admit", "learn_digests", "replace_default", "note_changes"),
    ]
    assert driver.model.describe().class_counts == {False: 190, True: 10}
    assert driver.model.operating_point.positive_class is True
    assert (saved.counts.learned, saved.model_version) == (200, 2)
    assert driver.checkpoint() is not None
    assert driver.checkpoint() is None


@pytest.mark.parametrize("default", [None, False])
def test_it_admits_the_classes_that_one_process_does(default):
    model = ModelSettings(n_hidden=16, seed=1)
    settings = PipelineSettings(label_wait=1, default_label=default)
    events = [Event(n, {"amount": n % 7}, n) for n in range(100)]
    labels = [Label(n, "once" if n == 50 else n % 10, 100 + n) for n in range(100)]
    driver = Driver(model, settings, Checkpoint(), None)
    micro_batch(driver, settings, events, labels)

    service = Pipeline(model, settings)
    service.answer(events)
    service.learn(labels)
    service.learn([Label("of no event", 1, NOW)] * 5)  # one cannot move the clock
    service.advance([NOW])
    assert repr(driver.model.classes) == repr(service.learner.classes())
    assert driver.counts.learned == service.counts.learned == 99


def test_it_counts_arriving_positives_and_logs_a_conflict(caplog):
    settings = PipelineSettings(default_label=False)
    driver = Driver(ModelSettings(n_hidden=16, seed=1), settings, Checkpoint(), None)
    assert driver.learning().monitors.first_wait is not None
    events = [Event(n, {"amount": n % 7}, n) for n in range(400)]
    micro_batch(driver, settings, events, [Label(n, True) for n in range(6, 400, 7)])
    micro_batch(driver, settings, events, [Label(6, True), Label(0, True), Label(0, False)])

    report = driver.learning().monitors
    assert (report.early_recall, report.first_wait) == ((0.5, 2, 2, 1), None)
    assert driver.counts.held_labels == 57 + 2
    assert "--label-updates latest (id '0', label False)" in caplog.text


def test_a_positive_class_that_never_comes_is_reported(caplog):
    settings = PipelineSettings()
    model = ModelSettings(n_hidden=16, seed=1, positive_class="frued")
    driver = Driver(model, settings, Checkpoint(), None)
    micro_batch(driver, settings, payments(10_000), [Label(n, n % 2) for n in range(10_000)])
    assert caplog.text.count("positive class 'frued'") == 1
