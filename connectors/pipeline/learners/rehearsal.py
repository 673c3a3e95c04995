"""Load the learner's compiled kernels before the first event, which would otherwise wait."""

import logging
import random

from stream_elm import StarELMClassifier, serving

log = logging.getLogger(__name__)

_BATCH = 512
# Two classes until the replay window is full, then a drift, then a third class and a lost
# attribute: between them they reach every kernel.
_SCRIPT = [("ab", "xy")] * 8 + [("ba", "xy")] + [("bac", "x")] * 2


def rehearse() -> None:
    """Teach a throwaway model."""
    log.info("loading the learner; the first start after installing also compiles it")
    model, rng = StarELMClassifier(n_hidden=16, label_delay=_BATCH, seed=0), random.Random(0)
    for classes, names in _SCRIPT:
        rows = [{name: rng.random() for name in names} for _ in range(_BATCH)]
        labels = [classes[int(row["x"] * len(classes))] for row in rows]
        serving.observe(model, rows)
        serving.answer(model, rows)
        serving.learn(model, rows, labels)
