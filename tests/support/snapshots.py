"""Models with large tables, and a model topic with no broker."""

import random

from connectors.pipeline.records import Message
from stream_elm.serving import Model


def keyed_rows(numbers, keys=20_000):
    """Half of the rows have one of a few cards, so that cards are seen to repeat."""
    rows = []
    for number in numbers:
        rng = random.Random(number)
        card = rng.randrange(300 if number % 2 else keys)
        rows.append({"card": f"c{card}", "amount": rng.random()})
    return rows


def label_of(row):
    return "fraud" if int(row["card"][1:]) % 5 == 0 else "fine"


def teach(model, numbers):
    rows = keyed_rows(numbers)
    model.learn(model.reader.rows(rows), list(map(label_of, rows)))
    return model


def keyed_model(rows=3000):
    return teach(Model.new(n_hidden=16, seed=0), range(rows))


def probabilities(scorer):
    return scorer.answer(
        scorer.reader.rows(keyed_rows(range(0, 40_000, 67)))
    ).probabilities.tolist()


class Log:
    """One partition."""

    def __init__(self):
        self.messages = []

    def append(self, records):
        start = len(self.messages)
        added = [Message(r.topic, 0, n, 0, r.key, r.value) for n, r in enumerate(records, start)]
        self.messages += added
        return added

    def compacted(self):
        newest = {message.key: message for message in self.messages}
        return sorted((m for m in newest.values() if m.value), key=lambda m: m.offset)
