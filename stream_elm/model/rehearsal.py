"""Load every compiled kernel before the first event, which would otherwise wait for it."""

import random

from stream_elm.model.model import Model

_ROWS = 512
# Two classes until the window is full, then a drift, then a third class and a lost attribute.
_SCRIPT = [("ab", "xy")] * 8 + [("ba", "xy")] + [("bac", "x")] * 2


def rehearse() -> None:
    """Teach a throwaway model."""
    model, rng = Model.new(n_hidden=16, seed=0), random.Random(0)
    for classes, names in _SCRIPT:
        numbers = [{name: rng.random() for name in names} for _ in range(_ROWS)]
        batch = model.reader.rows([row | {"key": rng.choice("pq")} for row in numbers])
        model.observe(batch)
        answered = model.answer(batch).batch
        model.learn(answered or batch, [classes[int(row["x"] * len(classes))] for row in numbers])
    model.explain(batch)
    model.describe()
