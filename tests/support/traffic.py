"""A made-up stream that is easy to learn, as Kafka records."""

import random
import time

from connectors.kafka.clients.interface import ProducerRecord

NAMES = ("a", "b", "c", "d", "e", "f")


def example(number, names=NAMES):
    """Row `number` and its label, which the first three of `NAMES` decide between them."""
    rng = random.Random(number)
    row = {name: round(rng.gauss(0, 1), 3) for name in dict.fromkeys((*NAMES, *names))}
    label = "up" if row["a"] + row["b"] + row["c"] / 2 > 0 else "down"
    return {name: row[name] for name in names}, label


def traffic(topics, numbers, delay=20, names=NAMES, origin=None):
    """Events a millisecond apart, then their labels, each stamped `delay` events later."""
    origin = origin or round(time.time() * 1000) - max(numbers) - delay
    events, labels = [], []
    for number in numbers:
        row, label = example(number, names)
        key, stamp = str(number), origin + number
        events.append(ProducerRecord(topics.events, key, row, timestamp=stamp))
        labels.append(ProducerRecord(topics.labels, key, {"label": label}, timestamp=stamp + delay))
    return events + labels


def events_only(topics, numbers, names=NAMES):
    return traffic(topics, numbers, names=names)[: len(numbers)]


def accuracy(predictions):
    right = [p["prediction"] == example(int(p["id"]))[1] for p in predictions]
    return sum(right) / len(right)
