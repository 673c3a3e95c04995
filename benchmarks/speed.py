"""The learner's speed, as ratios from one run on one core.

    python -m benchmarks.speed [--data FOLDER]

docs/benchmarks.md gives the method. It needs the extra `bench`.
"""

import cProfile
import pickle
import pstats
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.linalg import blas
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks.events_streams import read_streams
from benchmarks.learners import FOREST, LEARNERS, TREE, WABBIT, Task
from benchmarks.printing import markdown
from benchmarks.scenarios import trial
from benchmarks.streams import data_option, dicts, tables
from stream_elm import StarELMClassifier
from stream_elm.experts import sums
from stream_elm.experts.carry import carry_over
from stream_elm.experts.layer import Layer
from tests.support.released import CHECKOUT, COMMIT, unpack_release

STREAMS = ("elec2", "weather", "magic04", "letter", "covtype")
BATCH = 1024
ROUNDS = 3  # the learners take turns, and each keeps its best time
ONE, MANY = "Star-ELM, by row", "Star-ELM, by 1,024"
# These spend nearly all of their own time in matrix products and factorisations.
BLAS_CALLERS = (sums.gram, sums.solve, sums.Sums.of, Layer.outputs, carry_over)
EVENTS = 100_000  # rows of each stream of raw events
# Run in a checkout of either release. Its first pass loads the kernels.
TIMER = """
import pickle, sys, time, threadpoolctl
from stream_elm import StarELMClassifier
rows, labels, ids = pickle.load(sys.stdin.buffer)
threadpoolctl.threadpool_limits(1)
for size in (10_000, len(rows)):
    model, start = StarELMClassifier(nominal_attributes=ids, seed=1), time.process_time()
    for x, y in zip(rows[:size], labels):
        model.predict_one(x)
        model.learn_one(x, y)
print((time.process_time() - start) / len(rows) * 1e6)
"""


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


def raw_events(folder: Path) -> dict[str, tuple[list[dict], list[int], list[str]]]:
    """Each stream's rows, its labels, and the names of its ids."""
    streams = read_streams(folder, (), EVENTS) if folder.is_dir() else []
    return {each.name: (dicts(each.rows), each.labels.tolist(), each.ids) for each in streams}


def compare_on_events(streams: dict[str, tuple]) -> None:
    """The others get ids and text as levels, and no time, whose every value would be a new one."""
    times = {}
    for name, (rows, labels, ids) in streams.items():
        plain = [{k: str(v) if k in ids else v for k, v in x.items() if k != "time"} for x in rows]
        task = Task(2, [k for k, v in plain[0].items() if isinstance(v, str)])
        ours = StarELMClassifier(nominal_attributes=ids, seed=1)
        by_row(ours.clone(), rows[:5_000], labels[:5_000])
        contenders = {who: (LEARNERS[who](task), plain) for who in (TREE, WABBIT)}
        times[name] = {
            who: seconds(partial(by_row, model, given, labels)) / len(rows) * 1e6
            for who, (model, given) in ({ONE: (ours, rows)} | contenders).items()
        }
    markdown("Microseconds to predict and learn a raw event", pd.DataFrame(times))


def beside_release(streams: dict[str, tuple], only_now: dict[str, tuple]) -> None:
    def cost(source: Path, stream: tuple) -> float:
        command = [sys.executable, "-c", TIMER]
        return float(subprocess.check_output(command, input=pickle.dumps(stream), cwd=source))

    with tempfile.TemporaryDirectory() as folder:
        if not (v1 := unpack_release(Path(folder))):
            raise click.UsageError(f"git has no commit {COMMIT} here, so 1.0 cannot be timed")
        costs = [
            (release, name, cost(source, stream))
            for _ in range(ROUNDS)
            for name, stream in (streams | only_now).items()
            for release, source in (("1.0", v1), ("Now", CHECKOUT))
            if release == "Now" or name in streams
        ]
    best = pd.DataFrame(costs).groupby([0, 1], sort=False)[2].min().unstack(sort=False)
    markdown("Microseconds by row, beside release 1.0", best)


@click.command(help=__doc__)
@data_option
def main(data: Path | None) -> None:
    found, events = tables(data), raw_events(data / "events") if data else {}
    streams = {name: found[name] for name in STREAMS if name in found} or found
    with threadpool_limits(1):
        compare(streams)
        if events:
            compare_on_events(events)
    numeric = {name: (*trial("immediate", table)[:2], None) for name, table in streams.items()}
    beside_release(numeric, dict(list(events.items())[:1]))


if __name__ == "__main__":
    main()
