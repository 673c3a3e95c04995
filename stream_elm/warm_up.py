"""Loads every compiled kernel before the first event, which would otherwise wait for it."""

import random

from stream_elm.decision.operating_point import OperatingPoint
from stream_elm.guard.rules import NO_RULES, LinearMap, Quarantine
from stream_elm.model import Model
from stream_elm.rows.batch import Batch

_BATCH_ROWS = 512
# For each batch, its classes in order of the number "x", and its numbers' names. There are two
# classes until the window is full, then a drift, and then a third class and a lost attribute.
_SCRIPT = [("ab", "xy")] * 8 + [("ba", "xy")] + [("bac", "x")] * 2


def warm_up() -> None:
    """Teach a throwaway model a stream that takes every path."""
    model = Model.new(n_hidden=16, seed=0)
    rng = random.Random(0)
    for classes, names in _SCRIPT:
        numbers = [{name: rng.random() for name in names} for _ in range(_BATCH_ROWS)]
        labels = [classes[int(row["x"] * len(classes))] for row in numbers]
        batch = model.reader.rows([row | {"key": rng.choice("pq")} for row in numbers])
        answered = model.answer(model.observe(batch)).batch
        model.learn(answered or batch, labels)
    _guard_and_hold_ceiling(model, batch)
    model.explain(batch)
    model.features.started_history().warm_up()
    model.describe()


def _guard_and_hold_ceiling(model: Model, batch: Batch) -> None:
    """Load the kernels that only a fault, or a ceiling on alerts, calls for."""
    attribute = next(iter(batch.names))
    NO_RULES.with_map(attribute, LinearMap(1.0)).with_quarantine(Quarantine(attribute)).apply(batch)
    model.guard.state.watch.read_cells(attribute, 0.0)
    model.operating_point = OperatingPoint(max_alert_rate=0.5)
    model.answer_events(model.derive(batch))
