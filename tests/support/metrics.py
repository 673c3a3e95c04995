"""Feeding the monitors, and reading a service's HTTP routes."""

import json
import random
import urllib.error
import urllib.request
from types import SimpleNamespace

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from connectors.pipeline.monitors.status import Learning, Status
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event
from connectors.pipeline.settings import ModelSettings
from stream_elm.serving import Reader

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(port, path):
    """The status and the body from a loopback port; (None, "") while nothing listens."""
    try:
        with _DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


def post(address, event, token="none"):
    """The status and the JSON with which a service answers an event."""
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    request = urllib.request.Request(address, json.dumps(event).encode(), headers)
    try:
        response = _DIRECT.open(request, timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


def scrape(port):
    """Samples by name, less its prefix: a number, or if it has labels a dict by their values."""
    samples = {}
    for family in text_string_to_metric_families(get(port, "/metrics")[1]):
        for sample in family.samples:
            name = sample.name.removeprefix("stream_elm_")
            if sample.labels:
                samples.setdefault(name, {})[",".join(sample.labels.values())] = sample.value
            else:
                samples[name] = sample.value
    return samples


def answer(monitors, rows, chances=None, entities=None, classes=(False, True)):
    """Show the monitors rows answered with these probabilities of the second class."""
    chances = np.zeros(len(rows)) if chances is None else np.asarray(chances, float)
    answers = SimpleNamespace(
        classes=list(classes),
        decisions=[classes[chance > 0.5] for chance in chances.tolist()],
        probabilities=np.column_stack([1 - chances, chances]),
    )
    return answers.decisions, monitors.answered(Reader().rows(rows), answers, entities)


def status_after(examples, **settings):
    """The status of a real pipeline that has been through these rows and labels."""
    pipeline = Pipeline(ModelSettings(seed=0, **settings), monitors=True)
    for start in range(0, len(examples), 250):
        pipeline.answer([Event(None, x, label=y) for x, y in examples[start : start + 250]])
        pipeline.learn()
    learning = Learning(pipeline.monitors.report(), pipeline.learner.describe())
    return Status("all", counts=pipeline.counts, learning=learning)


def examples(count, names=("signal", "noise"), classes=(False, True), seed=0):
    """The first attribute decides the class, and the second class is the rarer."""
    rng = random.Random(seed)
    rows = [{name: rng.random() for name in names} for _ in range(count)]
    return [(row, classes[row[names[0]] > 0.8]) for row in rows]
