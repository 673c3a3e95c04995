"""Rows of several kinds on one stream: a kind that never had a sensor has not lost it."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from tests.support.rows import held_out, learn, merged, observe, risks, small, without

SENSORS = {
    "pump": ("flow", "pressure"),
    "fan": ("speed", "shake"),
    "oven": ("heat", "gas"),
}


def readings(kinds, seed=0):
    """A row of each kind in turn. A machine fails when its own two sensors are high."""
    values = np.random.default_rng(seed).standard_normal((len(kinds), 3)).tolist()
    return [
        (dict(zip(("load", *SENSORS[kind]), row, strict=True)), row[1] + row[2] > 1.8)
        for kind, row in zip(kinds, values, strict=True)
    ]


def bursts(count, shares=None, seed=0):
    """Each of 200 machines uploads 40 readings at once."""
    rng = np.random.default_rng(seed)
    machines = rng.choice(list(SENSORS), 200, p=shares)
    return readings(np.repeat(rng.choice(machines, count // 40), 40), seed)


def run(rows):
    """The model, and its average precision over the second half, each row answered first."""
    half, found = len(rows) // 2, []
    model = small(rows[:half], n_hidden=64)
    for start in range(half, len(rows), 40):
        found += risks(model, rows[start : start + 40]).tolist()
        learn(model, rows[start : start + 40])
    return model, average_precision_score([y for _, y in rows[half:]], found)


SHAPES = {
    "bursts": lambda: bursts(16_000),
    "two producers": lambda: readings((["pump"] * 500 + ["fan"] * 500) * 16),
    "a nightly batch": lambda: readings((["pump", "fan"] * 1800 + ["oven"] * 400) * 5),
    "a type of 2%": lambda: bursts(16_000, (0.49, 0.49, 0.02)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_turns_cause_few_merges_and_score_as_the_same_rows_interleaved(shape):
    rows = SHAPES[shape]()
    model, score = run(rows)
    assert len(merged(model)) <= 3
    _, interleaved = run([rows[at] for at in np.random.default_rng(0).permutation(len(rows))])
    assert score > interleaved - 0.02


def test_a_sensor_that_vanishes_from_one_type_is_merged_with_no_label():
    model, after = small(bursts(8000), n_hidden=64), without(bursts(2000, seed=1), "shake")
    before = len(merged(model))
    observe(model, after)
    assert merged(model)[before:] == [("shake",)]
    assert held_out(model, [(x, y) for x, y in after if "speed" not in x]) > 0.9
