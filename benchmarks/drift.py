"""Measure the label-free monitors: false alarms, delay to detection, and cost.

    python -m benchmarks.drift [--data FOLDER]

FOLDER holds real streams as `streams/*.csv.gz`, with the class in the last column.
Without it, the real stream is one that River bundles.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
from river import datasets
from scipy.signal import lfilter

from benchmarks.printing import table
from benchmarks.streams import csv_files, data_option
from connectors.pipeline.monitors.distance import Sample, sample_of
from connectors.pipeline.monitors.drift import WINDOW, DriftDetector
from connectors.pipeline.monitors.entities import MAX_ENTITIES
from connectors.pipeline.monitors.monitors import Monitors
from connectors.pipeline.monitors.stuck import StuckDetector
from stream_elm.serving import Answers, Reader

TRIALS = 50
STATIONARY_VALUES = 100_000
VALUES_BEFORE_SHIFT = 20_000
# A change not flagged within this many values counts as missed.
PATIENCE = 5000
# Real streams shorter than this leave no time to warm up and then to detect.
LEAST_ROWS = 10_000
STEP = 50

Source = Callable[[np.random.Generator, int], np.ndarray]


def encode(values: list) -> Sample:
    return sample_of(Reader().rows([{"x": value} for value in values]).columns()["x"])


def normal(mean: float = 0, spread: float = 1, memory: float = 0) -> Source:
    """Gaussian values, each correlated with the one before it by `memory`."""
    gain = np.sqrt(1 - memory**2)
    return lambda rng, n: (
        mean
        + spread * lfilter([gain], [1, -memory], rng.normal(size=n), zi=[memory * rng.normal()])[0]
    )


def levels(*shares: float, prefix: str = "level") -> Source:
    codes = encode([f"{prefix} {number}" for number in range(len(shares))])
    return lambda rng, n: rng.choice(codes, n, p=np.divide(shares, sum(shares)))


def cycle(period: int) -> Source:
    return lambda rng, n: np.sin(2 * np.pi * np.arange(n) / period) + rng.normal(0, 0.5, n)


def bursts(reading: Callable[[np.random.Generator, np.ndarray], np.ndarray]) -> Source:
    """200 machines, each of which uploads 40 readings at once."""
    return lambda rng, n: reading(rng, np.repeat(rng.integers(200, size=n // 40), 40))


STATIONARY: dict[str, Source] = {
    "bursts: a sensor": bursts(lambda rng, machine: rng.normal(3 * np.sin(machine))),
    "bursts: the machine's id": bursts(lambda rng, m: encode([f"m{n}" for n in range(200)])[m]),
    "bursts: 3 types": bursts(lambda rng, machine: encode(list("abc"))[machine % 3]),
    "bursts: a type that is 2%": bursts(lambda rng, m: encode(list("ab"))[1 * (m < 4)]),
    "Gaussian": normal(),
    "log-normal": lambda rng, n: rng.lognormal(0, 2, n),
    "small counts": lambda rng, n: rng.poisson(2, n).astype(float),
    "5 categories": levels(5, 4, 3, 2, 1),
    "1,000 categories (Zipf)": levels(*1 / np.arange(1, 1001)),
    "unique ids": lambda rng, n: encode([f"id-{number}" for number in rng.integers(2**62, size=n)]),
    "predictions, 1% positive": levels(99, 1),
    "autocorrelated, 0.9": normal(memory=0.9),
    "autocorrelated, 0.99": normal(memory=0.99),
    "autocorrelated, 0.999": normal(memory=0.999),
    "a cycle of 2,000 values": cycle(2000),
    "a cycle of 50,000 values": cycle(50_000),
    "a growing counter": lambda rng, n: rng.random(n).cumsum(),
}

SHIFTS: dict[str, tuple[Source, Source]] = {
    "mean +0.25 σ": (normal(), normal(0.25)),
    "mean +0.5 σ": (normal(), normal(0.5)),
    "mean +1 σ": (normal(), normal(1)),
    "spread ×1.5": (normal(), normal(spread=1.5)),
    "a category's share, 50% to 70%": (levels(1, 1), levels(7, 3)),
    "predictions, 1% to 3% positive": (levels(99, 1), levels(97, 3)),
    "predictions, 1% to 10% positive": (levels(99, 1), levels(90, 10)),
    "100 categories renamed": (levels(*[1] * 100), levels(*[1] * 100, prefix="new")),
    "autocorrelated 0.9, mean +1 σ": (normal(memory=0.9), normal(1, memory=0.9)),
    "autocorrelated 0.99, mean +1 σ": (normal(memory=0.99), normal(1, memory=0.99)),
    "autocorrelated 0.99, mean +3 σ": (normal(memory=0.99), normal(3, memory=0.99)),
}


def alarms(values: Sample) -> tuple[int, int]:
    """The number of drift alarms, and of times that the values were called stuck."""
    drift, sensor, stuck = DriftDetector(), StuckDetector(), [False]
    drift.update(values)
    for start in range(0, len(values), WINDOW):
        sensor.update(values[start : start + WINDOW])
        stuck.append(sensor.stuck)
    return drift.alarms, int((np.diff(np.array(stuck, dtype=int)) == 1).sum())


def drift_delay(before: Sample, after: Sample) -> int | None:
    """Values until a new alarm. A detector that was already raised and stays so has missed."""
    detector = DriftDetector()
    detector.update(before)
    earlier = detector.alarms
    return _first_step(detector.update, lambda: detector.alarms > earlier, after)


def stuck_delay(before: Sample) -> int | None:
    detector = StuckDetector()
    detector.update(before)
    return _first_step(detector.update, lambda: detector.stuck, np.full(PATIENCE, before[-1]))


def _first_step(feed: Callable, raised: Callable[[], bool], values: Sample) -> int | None:
    for end in range(STEP, min(PATIENCE, len(values)) + 1, STEP):
        feed(values[end - STEP : end])
        if raised():
            return end
    return None


def rates(streams: list[Sample]) -> list[str]:
    """Drift and stuck alarms in a million values."""
    counts = np.sum([alarms(values) for values in streams], axis=0)
    return [f"{count * 1e6 / sum(map(len, streams)):.1f}" for count in counts]


def detection(delays: list[int | None]) -> list[str]:
    """The share found, and their median delay."""
    found = [delay for delay in delays if delay is not None]
    return [f"{len(found) / len(delays):.0%}", f"{np.median(found):,.0f}" if found else "-"]


def stationary_rows(rng: np.random.Generator) -> Iterator[list[str]]:
    for name, source in STATIONARY.items():
        yield [name, *rates([source(rng, STATIONARY_VALUES) for _ in range(TRIALS)])]


def shifted_rows(rng: np.random.Generator) -> Iterator[list[str]]:
    for name, (before, after) in SHIFTS.items():
        starts = VALUES_BEFORE_SHIFT + rng.integers(WINDOW, size=TRIALS)
        yield [
            name,
            *detection([drift_delay(before(rng, n), after(rng, PATIENCE)) for n in starts]),
        ]


def real_rows(folder: Path | None, rng: np.random.Generator) -> Iterator[list[str]]:
    """Each stream shuffled (so stationary), as it came, and with a fault from half-way."""
    for name, frame in real_streams(folder):
        columns = [encode(frame[column].tolist()) for column in frame]
        numbers = frame.select_dtypes("number").dropna()
        sensors = [numbers[c].to_numpy(float) for c in numbers if numbers[c].nunique() > 20]
        if len(frame) < LEAST_ROWS or not sensors:
            continue
        halves = [np.split(values, [len(values) // 2]) for values in sensors]
        yield [
            name,
            rates([rng.permutation(values) for values in columns])[0],
            *rates(columns),
            *detection([drift_delay(early, late + 2 * early.std()) for early, late in halves]),
            *detection([drift_delay(early, late * 100) for early, late in halves]),
            *detection([stuck_delay(early) for early, _ in halves]),
        ]


def real_streams(folder: Path | None) -> Iterator[tuple[str, pd.DataFrame]]:
    if folder is None:
        yield "shuttle", pd.DataFrame(x for x, _ in datasets.Shuttle())
        return
    for path in csv_files(folder, "streams"):
        yield path.name.partition(".")[0], pd.read_csv(path).iloc[:, :-1]


def cost_rows(rng: np.random.Generator) -> Iterator[list[str]]:
    """Through a backlog of events and labels, from a number of entities or with none named."""
    for width, entities in (10, 0), (100, 0), (10, 1000), (10, MAX_ENTITIES):
        frames = (pd.DataFrame(rng.normal(size=(WINDOW, width))).add_prefix("x") for _ in range(40))
        batches = [Reader().frame(frame) for frame in frames] * 10
        chances = rng.random(WINDOW)
        classes = (chances > 0.5).tolist()
        answers = Answers([False, True], classes, np.c_[1 - chances, chances], batches[0])
        names = [
            [f"m{n % entities}" for n in range(at, at + WINDOW)] if entities else None
            for at in range(0, len(batches) * WINDOW, WINDOW)
        ]
        monitors = Monitors()
        monitors.answered(batches[0], answers, names[0])
        monitors.report()  # compiles
        started = time.process_time()
        for batch, named in zip(batches, names, strict=True):
            monitors.scored(classes, classes, classes, monitors.answered(batch, answers, named))
        fed = time.process_time()
        size = sum(map(len, monitors.dump().values()))
        yield [
            str(width),
            f"{entities:,}",
            f"{(fed - started) / (len(batches) * WINDOW) * 1e6:.1f}",
            f"{(time.process_time() - fed) * 1e3:.1f}",
            f"{size / 1e3:,.0f}",
        ]


@click.command(help=__doc__)
@data_option
def main(data: Path | None) -> None:
    rng = np.random.default_rng(0)
    alarm_kinds = ["Stationary stream", "Drift alarms", "Stuck alarms"]
    table("False alarms in a million values", alarm_kinds, *stationary_rows(rng))
    table("Changes", ["Change", "Found", "Delay"], *shifted_rows(rng))
    faults = ["+2 σ found", "Delay", "×100 found", "Delay", "Freeze found", "Delay"]
    header = ["Stream", "Drift, shuffled", "Drift", "Stuck", *faults]
    table("Real streams", header, *real_rows(data, rng))
    costs = ["Attributes", "Entities", "CPU µs an event", "Checkpoint ms", "Checkpoint KB"]
    table("Cost", costs, *cost_rows(rng))


if __name__ == "__main__":
    main()
