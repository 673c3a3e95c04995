"""Small seeded streams for the pipeline."""

import random

from msgspec.structs import replace

from connectors.pipeline.records import Event, Label

_WORDS = ["gift", "card", "order", "refund", "online", "store", "cash", "fee", "monthly", "plan"]


def labelled(count, start=0, classes=(False, True), drop=(), ids=True):
    """The class is whether a + b is high."""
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


def payments(count, start=0):
    """A value of every kind. Cards whose number ends in 7 are stolen."""
    events = []
    for n in range(start, start + count):
        rng = random.Random(n)
        card = rng.randrange(200)
        row = {
            "card": f"card-{card:04}",
            "country": rng.choice(["DE", "FR", "US"]),
            "amount": round(rng.lognormvariate(3, 1), 2),
            "note": " ".join(rng.choices(_WORDS, k=6)),
            "at": f"2026-03-{1 + n // 1440 % 28:02}T{n // 60 % 24:02}:{n % 60:02}:00Z",
            "tags": rng.sample(_WORDS, 2),
            "embedding": [rng.random() for _ in range(4)],
        }
        events.append(Event(n, row, n, "fraud" if card % 10 == 7 else "ok", entity=row["card"]))
    return events


def unlabelled(events):
    return [replace(event, label=None) for event in events]


def labels_of(events, timestamp=None):
    return [Label(e.id, e.label, e.timestamp if timestamp is None else timestamp) for e in events]
