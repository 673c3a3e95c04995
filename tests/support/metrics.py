"""Feeding the monitors, and reading a service's HTTP routes."""

import urllib.error
import urllib.request
from types import SimpleNamespace

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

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
