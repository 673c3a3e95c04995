"""The streams of the events benchmark, and how the answers to them are scored."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

LEAST_PROBABILITY = 1e-6  # Or one sure and wrong answer would make the log loss infinite.


@dataclass(frozen=True)
class Stream:
    """Each row is answered, and learned `delay` rows later. The second half is scored."""

    name: str
    rows: pd.DataFrame
    labels: np.ndarray  # Classes, numbered from 0. Of two, 1 is the class of interest.
    delay: int
    ids: list[str]  # The columns whose whole numbers are ids.

    @property
    def half(self) -> int:
        return len(self.labels) // 2

    @property
    def n_classes(self) -> int:
        return int(self.labels.max()) + 1

    def head(self, limit: int | None) -> "Stream":
        """The first rows, with the delay shortened in proportion."""
        labels = self.labels[:limit]
        delay = self.delay * len(labels) // len(self.labels)
        return replace(self, rows=self.rows.iloc[:limit], labels=labels, delay=delay)


def read_streams(folder: Path, names: tuple[str, ...], limit: int | None) -> list[Stream]:
    """The named streams, or all."""
    listed = pd.read_csv(folder / "streams.csv", index_col="stream", keep_default_na=False)
    streams = []
    for name, delay, ids in listed.loc[list(names) or listed.index].itertuples():
        rows = pd.read_csv(folder / f"{name}.csv.gz")
        labels = rows.pop("label").to_numpy()
        streams.append(Stream(name, rows, labels, delay, ids.split()).head(limit))
    return streams


def score(stream: Stream, chances: np.ndarray) -> dict[str, float]:
    """In percent, from each class's probability on the second half of the rows.

    Skill is the share of the base rates' log loss that the learner removes.
    """
    truth = stream.labels[stream.half :]
    given = np.maximum(chances[np.arange(len(truth)), truth], LEAST_PROBABILITY)
    base_rates = np.bincount(truth)[truth] / len(truth)
    skill = {"Log-loss skill": 100 * (1 - np.log(given).sum() / np.log(base_rates).sum())}
    if stream.n_classes > 2:
        return {"Accuracy": 100 * np.mean(chances.argmax(axis=1) == truth), **skill}
    return {
        "ROC AUC": 100 * roc_auc_score(truth, chances[:, 1]),
        "Average precision": 100 * average_precision_score(truth, chances[:, 1]),
        **skill,
    }
