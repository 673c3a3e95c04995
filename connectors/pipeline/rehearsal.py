"""Load the learner's compiled kernels before the first event, which would otherwise wait."""

import random

from stream_elm import StarELMClassifier, serving

_BATCHES, _BATCH = 6, 64  # enough rows for a rebuild, a solve and a threshold


def rehearse() -> None:
    """Teach a throwaway model. It takes half a second, or longer the first time after install."""
    model, rng = StarELMClassifier(n_hidden=32, seed=0), random.Random(0)
    for _ in range(_BATCHES):
        rows = [{"number": rng.random(), "word": rng.choice("abc")} for _ in range(_BATCH)]
        serving.observe(model, rows)
        serving.answer(model, rows)
        serving.learn(model, rows, [row["word"] == "a" for row in rows])
