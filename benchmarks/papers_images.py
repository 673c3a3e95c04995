"""Repeat the Star-ELM paper's experiments on MNIST and USPS, and add the streaming learner.

    python -m benchmarks.papers_images --data FOLDER [--plot docs/images/papers.png]

FOLDER holds `images/mnist.npz` and `images/usps.npz`, each with the arrays `X_train`, `y_train`,
`X_test` and `y_test`: a row of pixels for each image, and its digit.
"""

import copy
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

import click
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import stream_elm
from benchmarks import papers_report as report
from stream_elm.batch import ELM, StackedELM, StarELM

BATCH_MODELS = dict(zip(report.BATCH, (ELM, StackedELM, StarELM), strict=True))
UNLABELLED_ROWS = 256  # shown to the streaming model after the loss, so that it can notice
RANKING_PENALTY = 0.01  # of the mean pixel's variance: keeps blank pixels from making it singular
REFIT_BELOW = 24  # among so few pixels a linear model misjudges, and refitting an ELM is cheap


@dataclass(frozen=True)
class Images:
    name: str
    train: pd.DataFrame
    labels: pd.Series
    test: pd.DataFrame
    truth: pd.Series

    @classmethod
    def read(cls, path: Path) -> "Images":
        def frame(pixels: np.ndarray) -> pd.DataFrame:
            return pd.DataFrame(pixels.astype(np.float32), copy=False).add_prefix("pixel")

        with np.load(path) as data:
            train = frame(data["X_train"]), pd.Series(data["y_train"], dtype=int)
            test = frame(data["X_test"]), pd.Series(data["y_test"], dtype=int)
        return cls(path.stem.upper(), *train, *test)

    def sample(self, rows: int, seed: int) -> "Images":
        """At most this many training rows, shuffled."""
        picked = np.random.default_rng(seed).permutation(len(self.train))[:rows]
        return replace(self, train=self.train.iloc[picked], labels=self.labels.iloc[picked])

    def only(self, columns: np.ndarray) -> "Images":
        return replace(self, train=self.train.iloc[:, columns], test=self.test.iloc[:, columns])

    def accuracy(self, predict: Callable) -> float:
        return 100 * float(np.mean(np.asarray(predict(self.test)) == self.truth.to_numpy()))

    @cached_property
    def early(self) -> tuple[pd.DataFrame, pd.Series]:
        """The half of the training rows that a stream has seen when attributes go."""
        return self.train.iloc[: len(self.train) // 2], self.labels.iloc[: len(self.train) // 2]


def by_importance(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Columns, most important first, by backward elimination from a linear ridge classifier.

    Each step drops the column whose loss raises the squared error least, given those still
    there. A ranking made once would keep a clump of neighbouring pixels that all say the same.
    """
    centred = pixels - pixels.mean(axis=0)
    gram = (centred.T @ centred).astype(float)
    inverse = np.linalg.inv(gram + RANKING_PENALTY * gram.diagonal().mean() * np.eye(len(gram)))
    weights = inverse @ (centred.T @ pd.get_dummies(labels).to_numpy(np.float32))
    left, dropped = list(range(len(gram))), []
    while left:
        rises = np.square(weights[left]).sum(axis=1) / inverse.diagonal()[left]
        dropped.append(column := left.pop(rises.argmin()))
        # The fit without that column is a rank-one update.
        share = inverse[column] / inverse[column, column]
        weights -= np.outer(share, weights[column])
        inverse -= np.outer(share, inverse[column])
    return np.array(dropped[::-1])


def thinned(pixels: np.ndarray, labels: np.ndarray, columns: list[int], size: int) -> list[int]:
    """Go on eliminating down to `size` columns, now by the squared error of a small ELM."""
    targets = pd.get_dummies(labels).to_numpy(float)

    def error(kept: list[int]) -> float:
        model = ELM(n_hidden=100, seed=0).fit(pixels[:, kept], labels)
        return np.square(model.decision_function(pixels[:, kept]) - targets).sum()

    while len(columns) > size:
        columns = min(map(list, combinations(columns, len(columns) - 1)), key=error)
    return columns


def shrunk(images: Images, seed: int) -> Iterator[tuple[str, Images]]:
    """Each way of removing attributes, at each of the paper's sizes below the full one."""
    pixels, labels = (part.to_numpy() for part in images.early)
    rankings = (
        np.random.default_rng(seed).permutation(pixels.shape[1]),
        np.argsort(-pixels.var(axis=0), kind="stable"),
        by_importance(pixels, labels),
    )
    for removal, ranking in zip(report.REMOVALS, rankings, strict=True):
        for size in list(report.PUBLISHED_SHRINKING[images.name])[1:]:
            kept = ranking[:size]
            if removal == report.BY_IMPORTANCE and size < REFIT_BELOW:
                kept = np.array(thinned(pixels, labels, list(ranking[:REFIT_BELOW]), size))
            yield removal, images.only(kept)


def result(experiment: str, images: Images, model: str, predict: Callable, **more: float) -> dict:
    keys = {"experiment": experiment, "attributes": images.train.shape[1], "model": model}
    return {**keys, "accuracy": images.accuracy(predict), **more}


def timed(work: Callable, *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def batch(full: Images, sample: Images, seed: int) -> Iterator[dict]:
    """Each batch model is fitted anew on the attributes that remain."""
    for experiment, images in [(report.FULL, full), (report.INTACT, sample), *shrunk(sample, seed)]:
        for name, kind in BATCH_MODELS.items():
            model = kind(seed=seed)
            seconds = timed(model.fit, images.train.to_numpy(), images.labels)
            yield result(experiment, images, name, model.predict, seconds=seconds)


def ablation(full: Images, sample: Images, seed: int) -> Iterator[dict]:
    """What Star-ELM gains over a plain ELM of its own width, and how much is the merge's."""
    models = {
        "ELM, 200 nodes": ELM(n_hidden=200, seed=seed),
        "Star, one draw": StarELM(n_draws=1, seed=seed),
    }
    for name, model in models.items():
        seconds = timed(model.fit, full.train.to_numpy(), full.labels)
        yield result(report.FULL, full, name, model.predict, seconds=seconds)


def streaming(full: Images, sample: Images, seed: int) -> Iterator[dict]:
    """The streaming model learns half of the rows whole, and the rest with attributes gone."""
    model, warm = (stream_elm.StarELMClassifier(objective="accuracy", seed=seed) for _ in range(2))
    warm.learn_many(*sample.early)  # first, so that compiling is not timed
    seconds = timed(model.learn_many, full.train, full.labels)
    yield result(report.FULL, full, report.STREAMING, model.predict_many, seconds=seconds)

    half = len(sample.train) // 2
    for experiment, images in [(report.INTACT, sample), *shrunk(sample, seed)]:
        model, late = copy.deepcopy(warm), images.train.iloc[half:]
        yield result(experiment, images, report.UNNOTICED, model.predict_many)
        model.observe_many(late.iloc[:UNLABELLED_ROWS])
        yield result(experiment, images, report.MERGED, model.predict_many)
        model.learn_many(late, images.labels.iloc[half:])
        yield result(experiment, images, report.STREAMING, model.predict_many)


def measure(part: Callable, path: Path, seed: int, rows: int, cache: Path | None) -> pd.DataFrame:
    name = f"{part.__name__}-{path.stem}-{rows}-{seed}"
    if cache and (cache / f"{name}.csv").exists():
        return pd.read_csv(cache / f"{name}.csv")
    print(f"{path.stem}, {part.__name__}, seed {seed}", file=sys.stderr)
    images = Images.read(path)
    full = images.sample(len(images.train), seed)
    results = pd.DataFrame(part(full, images.sample(rows, seed), seed))
    results = results.assign(data=images.name, seed=seed)
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        results.to_csv(cache / f"{name}.csv", index=False)
    return results


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", type=click.IntRange(1), default=3, help="Runs to average (3).")
@click.option(
    "--rows", type=click.IntRange(1), default=20_000, help="Training rows when shrinking (20,000)."
)
@click.option("--plot", type=Path, help="Also draw the results, into this image file.")
@click.option("--cache", type=Path, help="Keep finished runs here, and reuse them.")
def main(data: Path, seeds: int, rows: int, plot: Path | None, cache: Path | None) -> None:
    paths = [data / "images" / f"{name.lower()}.npz" for name in report.PUBLISHED_FULL]
    for path in paths:
        if not path.is_file():
            raise click.UsageError(f"{path} is missing; --help describes the folder")
    results = pd.concat(
        measure(part, path, seed, rows, cache)
        for part in (batch, ablation, streaming)
        for path in paths
        for seed in range(seeds)
    )
    report.tables(results)
    if plot:
        report.plot(results, plot)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
