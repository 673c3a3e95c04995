"""Loads every compiled kernel before the first event, which would otherwise wait for it."""

import random

from stream_elm.model import Model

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
    model.explain(batch)
    model.features.started_history().warm_up()
    model.describe()
