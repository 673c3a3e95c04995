"""Whether `feature_importances` ranks attributes as retraining without each one does."""

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from benchmarks.events_streams import LEAST_PROBABILITY
from stream_elm import StarELMClassifier

FRAME = 100  # Rows answered together, and then learned.
SEEDS = (1, 2, 3)  # One run's loss varies by more than a weak attribute is worth.


def run(table: pd.DataFrame, seed: int) -> tuple[float, dict]:
    """The log loss on the second half of the rows, and the final importances."""
    model, given = StarELMClassifier(seed=seed, label_delay=FRAME // 2), []
    rows = table.drop(columns="label")
    for start in range(0, len(table), FRAME):
        frame, labels = rows.iloc[start : start + FRAME], table.label.iloc[start : start + FRAME]
        if 2 * start >= len(table):
            chances = model.calibrated_proba_many(frame).reindex(columns=labels, fill_value=0)
            given += list(np.diag(chances))
        model.learn_many(frame, labels)
    return -np.log(np.maximum(given, LEAST_PROBABILITY)).mean(), model.feature_importances


def rank_correlation(table: pd.DataFrame) -> float:
    """Spearman's, of the first seed's importances with the mean loss without each attribute."""
    names, importances = table.columns.drop("label"), run(table, SEEDS[0])[1]
    losses = [np.mean([run(table.drop(columns=n), seed)[0] for seed in SEEDS]) for n in names]
    return spearmanr([importances.get(name, 0) for name in names], losses).statistic
