"""A small seeded stream for the pipeline: the class is whether a + b is high."""

import random

from connectors.pipeline.records import Event


def labelled(count, start=0, classes=(False, True), drop=(), ids=True):
    events = []
    for n in range(start, start + count):
        rng = random.Random(n)
        row = {name: rng.gauss(0, 1) for name in "abcd"}
        label = classes[row["a"] + row["b"] > 1]
        row = {name: value for name, value in row.items() if name not in drop}
        events.append(Event(n if ids else None, row, n, label))
    return events


def feed(pipeline, events, batch=100):
    predictions = []
    for start in range(0, len(events), batch):
        predictions += pipeline.answer(events[start : start + batch])
        pipeline.learn()
    return predictions


def accuracy(predictions):
    return sum(p.prediction == p.event.label for p in predictions) / len(predictions)
