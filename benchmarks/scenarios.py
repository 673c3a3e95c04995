"""The ways in which a table is turned into a stream, and how a learner is scored on it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.learners import RIVALS, Task
from benchmarks.streams import dicts

LATE_DELAY = 5_000
ROWS_AFTER_LOSS = 1_000

# Each scenario's title, and who runs in it beside Star-ELM.
SCENARIOS = {
    "immediate": ("Immediate labels", [*RIVALS, "No memory"]),
    "delayed": ("Delayed labels", [*RIVALS, "No memory"]),
    "late": ("Labels 5,000 rows late", [*RIVALS, "No memory"]),
    "vanish": ("Half the attributes vanish", [*RIVALS, "No merge", "No memory"]),
    "imbalance": ("One rare class, G-mean", [*RIVALS, "No threshold", "ARF + KDE", "Linear + KDE"]),
}


class Trial(NamedTuple):
    rows: list[dict]
    labels: list[int]
    task: Task
    scored_from: int

    def hits(self, model: Any) -> np.ndarray:
        """Test, then train once the label is due. Having no answer is a miss."""
        hits, delay = np.zeros(len(self.rows), bool), self.task.delay
        for n, x in enumerate(self.rows):
            if delay and hasattr(model, "observe_one"):
                model.observe_one(x)
            if n >= self.scored_from:
                hits[n] = model.predict_one(x) == self.labels[n]
            if n >= delay:
                model.learn_one(self.rows[n - delay], self.labels[n - delay])
        return hits[self.scored_from :]

    def score(self, model: Any) -> float:
        hits = pd.Series(self.hits(model))
        if self.task.objective == "accuracy":
            return 100 * hits.mean()
        return 100 * hits.groupby(self.labels[self.scored_from :]).mean().prod() ** 0.5


def vanishing(frame: pd.DataFrame, row: int) -> pd.DataFrame:
    """From this row on, a random half of the attributes is missing."""
    lost = np.random.default_rng(0).choice(frame.columns, frame.shape[1] // 2, replace=False)
    return pd.concat([frame[:row], frame[row:].drop(columns=lost)])


def trial(scenario: str, table: pd.DataFrame) -> Trial | None:
    """None if the table is too short for the scenario."""
    frame, size = table.drop(columns="label"), len(table)
    labels, classes = pd.factorize(table.label)
    task = Task(len(classes), list(frame.select_dtypes(exclude=["number", "bool"])))
    if scenario == "imbalance":
        task = task._replace(objective="balanced")
    elif scenario != "immediate":
        task = task._replace(delay=LATE_DELAY if scenario == "late" else min(500, size // 20))
    if size < 2.5 * task.delay:
        return None
    scored_from = task.delay + 1
    if scenario == "vanish":
        scored_from = size // 2
        frame = vanishing(frame[: scored_from + ROWS_AFTER_LOSS], scored_from)
    return Trial(dicts(frame), labels[: len(frame)].tolist(), task, scored_from)
