"""Compare remedies for imbalance in an ELM, by cross-validation on the KEEL sets.

    python -m benchmarks.papers_keel --data FOLDER

FOLDER holds `keel/*.csv` or `keel/*.csv.gz`: two-class tables with a header, no missing values,
and the class in the last column. The rarer class is the positive one.
"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, RandomOverSampler
from scipy.stats import norm, wilcoxon
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.printing import spread, table
from benchmarks.streams import csv_files
from stream_elm.batch import DensityELM
from stream_elm.batch.sigmoid import Nodes, Scaling, output_weights
from stream_elm.decision.density import GRID, balanced, best_cut

FOLDS = 5
DENSITY = "Density threshold"
MEASURES = ("G-mean", "F1")


def two_gaussian_cut(scores: np.ndarray, rare: np.ndarray) -> float:
    """Where two Gaussians cross, one fitted to each class's scores."""
    own, rest = (norm.pdf(GRID, *norm.fit(scores[members])) for members in (rare, ~rare))
    return best_cut(own, rest, balanced)


def decisions(model: DensityELM, X: np.ndarray, rare: np.ndarray, test: np.ndarray) -> dict:
    """Each method's answers on `test`. All get the scaling and the nodes that `model` gets."""
    scaling = Scaling.of(X)
    nodes = Nodes.draw(model.n_hidden, X.shape[1], np.random.default_rng(model.seed))
    codes = scaling.codes(X, np.float32)
    outputs, test_outputs = nodes.outputs(codes), nodes.outputs(scaling.codes(test))

    def beta(outputs: np.ndarray, rare: np.ndarray, weights: np.ndarray | None = None):
        root = 1.0 if weights is None else np.sqrt(weights)[:, None]
        signs = np.where(rare, 1.0, -1.0)[:, None]
        return output_weights(outputs * root, signs * root, model.penalty)[:, 0]

    plain = beta(outputs, rare)
    # Random oversampling only repeats rows, and a repeated row is a row with more weight.
    repeats = RandomOverSampler(random_state=model.seed)
    repeats.fit_resample(codes, rare)
    smote_codes, smote_rare = SMOTE(random_state=model.seed).fit_resample(codes, rare)
    betas = {
        "Plain ELM": plain,
        "Weighted ELM": beta(outputs, rare, 0.5 / np.where(rare, rare.mean(), 1 - rare.mean())),
        "Random oversampling": beta(outputs, rare, np.bincount(repeats.sample_indices_)),
        "SMOTE": beta(nodes.outputs(smote_codes), smote_rare),
    }
    return {
        **{method: test_outputs @ weights > 0 for method, weights in betas.items()},
        "Two-Gaussian cut": test_outputs @ plain > two_gaussian_cut(outputs @ plain, rare),
        DENSITY: model.fit(X, rare).predict(test),
    }


def measures(called: np.ndarray, rare: np.ndarray) -> dict[str, float]:
    g_mean = np.sqrt(called[rare].mean() * (~called[~rare]).mean())
    f1 = 2 * called[rare].sum() / (called.sum() + rare.sum())
    return dict(zip(MEASURES, (100 * g_mean, 100 * f1), strict=True))


def cross_validate(path: Path, model: DensityELM) -> Iterator[dict]:
    """The folds' answers are pooled before scoring: one fold may hold only three positives."""
    frame = pd.read_csv(path)
    labels = frame.pop(frame.columns[-1])
    X, rare = pd.get_dummies(frame).to_numpy(float), (labels != labels.mode()[0]).to_numpy()
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=model.seed).split(X, rare)
    answers = pd.concat(
        pd.DataFrame(decisions(model, X[train], rare[train], X[test]), index=test)
        for train, test in folds
    ).sort_index()
    name = path.name.partition(".csv")[0]
    for method, called in answers.items():
        keys = {"data": name, "method": method, "seed": model.seed}
        yield {**keys, **measures(called.to_numpy(), rare)}


def by_set(results: pd.DataFrame, measure: str) -> pd.DataFrame:
    return results.pivot_table(measure, "data", "method", sort=False)


def summary(results: pd.DataFrame, measure: str) -> Iterator[list[str]]:
    sets = by_set(results, measure)
    seeds = results.pivot_table(measure, "seed", "method")
    ranks = sets.rank(axis=1, ascending=False).mean()
    for method in sets:
        lead = sets[DENSITY] - sets[method]
        contest = f"{(lead > 0).sum()} / {(lead == 0).sum()} / {(lead < 0).sum()}"
        versus = [contest, f"{wilcoxon(lead).pvalue:.2g}"] if lead.any() else ["", ""]
        yield [method, spread(seeds[method]), f"{ranks[method]:.1f}", *versus]


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", type=click.IntRange(1), default=3, help="Runs to average (3).")
@click.option("--nodes", type=click.IntRange(1), default=DensityELM.n_hidden, help="Layer width.")
@click.option("--each", is_flag=True, help="Also print every set's scores.")
def main(data: Path, seeds: int, nodes: int, each: bool) -> None:
    paths = csv_files(data, "keel")
    results = pd.DataFrame(
        result
        for path in paths
        for seed in range(seeds)
        for result in cross_validate(path, DensityELM(n_hidden=nodes, seed=seed))
    )
    for measure in MEASURES:
        header = ["Method", measure, "Mean rank", "Density wins / ties / loses", "Wilcoxon p"]
        table(f"{measure}, mean of {len(paths)} sets", header, *summary(results, measure))
        if each:
            sets = by_set(results, measure).map("{:.1f}".format)
            table(f"{measure} by set", ["Set", *sets], *sets.itertuples())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
