"""The learner's speed as ratios from one run on one core, and how its costs grow.

    python -m benchmarks.speed [--data FOLDER]

docs/benchmarks.md gives the method. It needs the extra `bench`.
"""

import cProfile
import pstats
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.linalg import blas
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks.learners import FOREST, LEARNERS, TREE, WABBIT, Task
from benchmarks.printing import markdown
from benchmarks.scenarios import trial
from benchmarks.streams import data_option, tables
from stream_elm import StarELMClassifier
from stream_elm.network import merge, ridge
from stream_elm.network.layer import Layer

STREAMS = ("elec2", "weather", "magic04", "letter", "covtype")
BATCH = 1024
ROUNDS = 3  # the learners take turns, and each keeps its best time
ONE, MANY = "Star-ELM, by row", "Star-ELM, by 1,024"
# These spend nearly all of their own time in matrix products and factorisations.
BLAS_CALLERS = (ridge.gram, ridge.solve, ridge.Sums.of, Layer.outputs, merge.carry_over)


def by_row(model, rows: list[dict], labels: list[int]) -> None:
    for x, y in zip(rows, labels, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)


def by_batch(batches: list[tuple[pd.DataFrame, pd.Series]]) -> None:
    model = StarELMClassifier(seed=1)
    for frame, labels in batches:
        model.predict_many(frame)
        model.learn_many(frame, labels)


def runs(table: pd.DataFrame) -> dict[str, Callable[[], None]]:
    rows, labels, task, _ = trial("immediate", table)
    frame, series = table.drop(columns="label"), pd.Series(labels)
    batches = [
        (frame[at : at + BATCH], series[at : at + BATCH]) for at in range(0, len(rows), BATCH)
    ]

    def single(make: Callable[[Task], object]) -> Callable[[], None]:
        return lambda: by_row(make(task), rows, labels)

    return {
        ONE: single(lambda _: StarELMClassifier(seed=1)),
        MANY: partial(by_batch, batches),
        **{name: single(LEARNERS[name]) for name in (FOREST, TREE, WABBIT)},
    }


def seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def blas_share(run: Callable[[], None], total: float) -> float:
    with cProfile.Profile() as profile:
        run()
    callers = {(f.__code__.co_filename, f.__code__.co_name) for f in BLAS_CALLERS}
    timings = pstats.Stats(profile).stats.items()
    return (
        100
        * sum(own for (file, _, name), (_, _, own, *_) in timings if (file, name) in callers)
        / total
    )


def compare(streams: dict[str, pd.DataFrame]) -> None:
    times, shares = {}, {}
    for name, table in streams.items():
        contenders = runs(table)
        contenders[ONE](), contenders[MANY]()  # loads the compiled kernels
        rounds = [{who: seconds(run) for who, run in contenders.items()} for _ in range(ROUNDS)]
        best = pd.DataFrame(rounds).min()
        times[name], shares[name] = (
            best / len(table) * 1e6,
            blas_share(contenders[MANY], best[MANY]),
        )
    table = pd.DataFrame(times)
    table["Geometric mean"] = means = table.apply(gmean, axis=1)
    table["Times ARF's speed"] = means[FOREST] / means
    markdown("Microseconds to predict and learn a row", table)

    outputs = np.ones((256, 512), np.float32, order="F")
    floor = min(
        seconds(lambda: [blas.ssyrk(1.0, outputs) for _ in range(100)]) for _ in range(ROUNDS)
    )
    floors = 100 * floor / (100 * 512) * 1e6 / table.loc[MANY, list(streams)]
    parts = pd.DataFrame({"In BLAS and LAPACK": shares, "One `syrk` of each row": floors})
    markdown("Percent of the time, by batches", parts.T)


def synthetic(rows: int, attributes: int, present: int, classes: int) -> tuple[list, list]:
    """Each row has `present` of the attributes. With fewer than all, they are word counts."""
    rng = np.random.default_rng(0)
    slopes = rng.standard_normal((attributes, classes))
    odds = 1 / np.arange(10, attributes + 10)
    names = rng.choice(attributes, (rows, present), p=odds / odds.sum())
    values = np.ones((rows, present))
    if present == attributes:
        names, values = np.tile(np.arange(present), (rows, 1)), rng.standard_normal(values.shape)
    labels = np.einsum("rp,rpc->rc", values, slopes[names]).argmax(axis=1)
    pairs = zip(names.tolist(), values.tolist(), strict=True)
    return [dict(zip(*pair, strict=True)) for pair in pairs], labels.tolist()


def scaling() -> None:
    base, lines = {"rows": 20_000, "attributes": 20, "present": 20, "classes": 2}, {}
    for title, change, nodes in [
        ("20,000 rows, 20 attributes, 2 classes, 256 nodes", {}, 256),
        ("200,000 rows", {"rows": 200_000}, 256),
        ("200 attributes", {"attributes": 200, "present": 200}, 256),
        ("500 sparse attributes, 20 a row", {"attributes": 500}, 256),
        ("5,000 sparse attributes, 20 a row", {"attributes": 5000}, 256),
        ("20 classes", {"classes": 20}, 256),
        ("2,560 nodes", {}, 2560),
    ]:
        data = synthetic(**base | change)
        spent = seconds(partial(by_row, StarELMClassifier(n_hidden=nodes, seed=1), *data))
        tracemalloc.start()
        by_row(model := StarELMClassifier(n_hidden=nodes, seed=1), *data)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del model
        lines[title] = {
            "µs a row": spent / len(data[1]) * 1e6,
            "MB kept": kept / 1e6,
            "MB at the peak": peak / 1e6,
        }
    markdown("Growth, row by row", pd.DataFrame(lines).T)


@click.command(help=__doc__)
@data_option
def main(data: Path | None) -> None:
    streams = tables(data)
    with threadpool_limits(1):
        compare({name: streams[name] for name in STREAMS if name in streams} or streams)
        scaling()


if __name__ == "__main__":
    main()
