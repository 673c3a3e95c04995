"""What learning on Spark costs: in average precision, on the driver, and on the executors.

    python -m benchmarks.spark --data FOLDER [precision] [cost]

FOLDER is that of benchmarks.events, with the streams `cards` and `flights`. `precision` runs the
functions that Spark runs, in this process. `cost` runs the engine's micro-batches on local Spark,
with no broker. It needs the extras `bench` and `spark`, and Java.
"""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
import msgspec
import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from benchmarks.events_star import star_elm
from benchmarks.events_streams import Stream, read_streams, score
from benchmarks.printing import table
from connectors.pipeline.records import Message
from connectors.pipeline.settings import DecodingSettings, ModelSettings, PipelineSettings
from connectors.spark.arrivals import WATCHED_EVENTS
from connectors.spark.folder import Folder
from connectors.spark.session import session
from connectors.spark.steps import Steps
from stream_elm.serving import Batch, DigestPlan, Model, absorb, digest
from tests.spark.messages import Quiet, table_of

SHARES = 4  # tasks among which `precision` deals out each micro-batch
WARM_BATCHES, TIMED_BATCHES = 2, 2
TARGET = 100_000  # events a second
START = 1_700_000_000_000
LOCAL = {
    "spark.master": "local[2]",
    "spark.driver.memory": "3g",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.jars": "",  # no Kafka source is needed
}


def in_micro_batches(stream: Stream, size: int) -> np.ndarray:
    """Each micro-batch is answered by the model that the one before it left."""
    model = Model.new(seed=1, nominal=stream.ids, label_delay=stream.delay)
    rows, chances = model.reader.frame(stream.rows), np.zeros((len(stream.labels), 2))
    waiting, learned = rows.part(0, 0).neutral(), 0
    for start in range(0, rows.size, size):
        stop = min(start + size, rows.size)
        answers = model.answer(rows.part(start, stop))
        chances[start:stop, answers.classes] = answers.probabilities
        model.observe(rows.part(max(start, stop - WATCHED_EVENTS), stop))
        waiting, due = Batch.concat([waiting, answers.batch]), max(0, stop - stream.delay - learned)
        plan, labels = DigestPlan.of(model), stream.labels[learned:]
        digests = [
            digest(plan, waiting.take(at), labels[at].tolist(), np.ones(len(at)), learned + at)
            for at in (np.arange(share, due, SHARES) for share in range(min(SHARES, due)))
        ]
        absorb(model, plan, digests)
        waiting, learned = waiting.part(due, waiting.size), learned + due
    return chances[stream.half :]


def precision(streams: list[Stream]) -> Iterator[tuple[object, ...]]:
    def found(stream: Stream, chances: np.ndarray) -> float:
        return score(stream, chances)["Average precision"]

    for stream in streams:
        alone, delay = found(stream, star_elm(stream)), stream.delay
        for size in (delay // 16, delay // 8, delay // 4, delay, 10 * delay):
            if 100 <= size < stream.half:
                spread = found(stream, in_micro_batches(stream, size))
                # The model is older by half a micro-batch on average, wherever it is learned.
                later = replace(stream, delay=delay + size // 2)
                as_late = found(later, star_elm(later))
                yield stream.name, f"{delay:,}", f"{size:,}", alone, spread, as_late


def numbers() -> Stream:
    values = np.random.default_rng(1).normal(size=(100_000, 8)).round(4)
    labels = (values[:, 0] * values[:, 1] + values[:, 2] > 0).astype(int)
    return Stream("8 numbers", pd.DataFrame(values, columns=list("abcdefgh")), labels, 1000, [])


def messages(stream: Stream, start: int, stop: int) -> list[Message]:
    """Events with new ids, going round the stream, and the labels that are due among them."""
    count, encode = len(stream.labels), msgspec.json.encode
    rows = stream.rows.iloc[np.arange(start, stop) % count].to_dict("records")
    labelled = range(max(0, start - stream.delay), max(0, stop - stream.delay))
    return [
        Message("events", 0, n, START + n, b"%d" % n, encode(row))
        for n, row in enumerate(rows, start)
    ] + [
        Message(
            "labels", 0, n, START + n + stream.delay, b"%d" % n, b"%d" % stream.labels[n % count]
        )
        for n in labelled
    ]


def cpu_seconds() -> np.ndarray:
    """Of the driver's Python, and of all that Spark has started, the driver's JVM included."""
    others = sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))
    return np.array([time.process_time(), others])


def cost(spark: SparkSession, stream: Stream, size: int) -> tuple[object, ...]:
    with tempfile.TemporaryDirectory() as folder:
        model = ModelSettings(nominal_attributes=tuple(stream.ids), seed=1)
        state = Folder(spark, f"{folder}/state")
        steps = Steps(spark, state, "events", model, PipelineSettings(), DecodingSettings())
        spent, start = [], 0
        for batch in range(WARM_BATCHES + TIMED_BATCHES):
            stop, path = start + (size if batch else size // 4), f"{folder}/{batch}.parquet"
            pyarrow.parquet.write_table(table_of(messages(stream, start, stop)), path, 50_000)
            before, learned, start = cpu_seconds(), steps.driver.counts.learned, stop
            steps.run(spark.read.parquet(path), batch, Quiet())
            spent.append([*(cpu_seconds() - before), steps.driver.counts.learned - learned])
        driver, others, rows = np.sum(spent[WARM_BATCHES:], axis=0)
    cores = (driver + others) / rows * TARGET
    return stream.name, f"{size:,}", f"{rows / driver:,.0f}", 1e6 * others / rows, cores


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--rows", type=int, help="Use only the first rows of each stream.")
@click.option("--events", default=500_000, help="In a micro-batch of `cost`.")
@click.argument("parts", nargs=-1, type=click.Choice(["precision", "cost"]))
def main(data: Path, rows: int | None, events: int, parts: tuple[str, ...]) -> None:
    cards, flights = read_streams(data, ("cards", "flights"), rows)
    with threadpool_limits(1):
        if "precision" in parts or not parts:
            header = "Stream", "Label delay", "Micro-batch", "One process", "Spark"
            as_late = "One process, labels half a micro-batch later"
            table("Average precision", (*header, as_late), *precision([cards, flights]))
        if "cost" in parts or not parts:
            with session(LOCAL) as spark:
                found = [cost(spark, stream, events) for stream in (numbers(), cards)]
            header = "Stream", "Micro-batch", "Driver, rows a CPU-second", "Executors, µs a row"
            table("Cost", (*header, f"Cores for {TARGET:,} a second (calculated)"), *found)


if __name__ == "__main__":
    main()
