"""A made-up stream that only history can tell apart, and a way to compare two histories."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from connectors.kafka.clients.interface import ProducerRecord
from connectors.pipeline.history_columns import only_history
from connectors.pipeline.records import Event, Message
from connectors.pipeline.settings import ModelSettings
from stream_elm import serving

MODEL = ModelSettings(n_hidden=16, seed=0, positive_class="fraud")
ACCOUNTS = 150
_START = datetime(2026, 3, 1, tzinfo=UTC)


def payment(number):
    """Payment `number` and its label. A fraud comes from the device of another account."""
    rng = random.Random(number)
    account = rng.randrange(ACCOUNTS)
    is_fraud = rng.random() < 0.1
    device = (account + rng.randrange(1, ACCOUNTS)) % ACCOUNTS if is_fraud else account
    row = {
        "at": (_START + timedelta(minutes=number)).isoformat(),
        "account": f"account-{account}",
        "device": f"device-{device}",
        "amount": round(rng.lognormvariate(3, 1), 2),
    }
    return row, "fraud" if is_fraud else "ok"


def payments(numbers, labelled=False):
    """Events as they are read from partition 0, where each one's offset is its number."""
    events = []
    for number in numbers:
        row, label = payment(number)
        source = Message("events", 0, number, number, None, None)
        events.append(Event(number, row, number, label if labelled else None, source))
    return events


def records(topics, numbers, labelled=False):
    """The same as messages for the events topic."""
    messages = []
    for event in payments(numbers, labelled):
        value = {"id": event.id, **event.attributes}
        if labelled:
            value["label"] = event.label
        messages.append(ProducerRecord(topics.events, event.attributes["account"], value))
    return messages


def history_of(model):
    """All that a model's history has recorded, as plain values. The stages' clock is left out."""
    history = model.features.history
    rows = history.tables["history"].changes()
    table = dict(zip(rows.keys.tolist(), rows.data.tolist(), strict=True))
    table.pop(0, None)  # erased rows
    return history.n_events, history.plan, history.timing.tolist(), history.pooled.tolist(), table


def history_columns(rows: serving.Batch):
    """Each row's entries of history, as a dict."""
    starts, features, values = only_history(rows)
    spans = pairwise(starts)
    return [dict(zip(features[a:b].tolist(), values[a:b].tolist(), strict=True)) for a, b in spans]
