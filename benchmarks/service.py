"""The speed, latency and memory of `stream-elm serve` on Apache Kafka, beside release 1.0.

    python -m benchmarks.service [--data FOLDER] [--v1 CHECKOUT] [--only release|growth]

docs/performance.md gives the method. It needs the extra `bench`, Java and Maven.
"""

import gc
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks.printing import table
from benchmarks.service_growth import growth
from benchmarks.service_rig import RATE, Example, Rig, read_streams
from benchmarks.streams import data_option
from connectors.kafka.settings import CLIENTS
from tests.support.released import CHECKOUT, COMMIT, unpack_release

Streams = dict[str, list[Example]]
Figures = Iterator[tuple[str, float]]


def measure(source: Path, streams: Streams, events: int, seconds: float) -> Figures:
    """One checkout's figures. Its kernels go to a new cache, so its first start compiles them."""
    (*_, wide), starts = streams, []
    with tempfile.TemporaryDirectory() as cache:
        for client in CLIENTS:
            rates = []
            for name, examples in streams.items():
                found = {}
                with Rig(examples, source) as rig:
                    started = time.monotonic()
                    service = rig.serve(client, NUMBA_CACHE_DIR=cache)
                    starts.append(time.monotonic() - started)
                    rig.warm_up()
                    if name == wide:
                        found |= latencies(f"{name}, {client}, `all`", rig.trickle(seconds))
                        found[f"Peak MB at that load: {client}"] = service.peak_megabytes()
                    rates.append(rig.drain(service, events).cpu)
                yield from found.items()
                yield f"Backlog, events a CPU-second: {client}, {name}", rates[-1]
            yield f"Backlog, geometric mean: {client}", statistics.geometric_mean(rates)
        with Rig(streams[wide], source) as rig:
            for role in ("scorer", "learner"):
                rig.serve(CLIENTS[0], f"--role={role}", NUMBA_CACHE_DIR=cache)
            rig.warm_up()
            waits = rig.trickle(seconds)
        yield from latencies(f"{wide}, {CLIENTS[0]}, `scorer`", waits)
    yield "Start, seconds: the first, which compiles", starts[0]
    yield "Start, seconds: later ones", statistics.median(starts[1:])


def latencies(where: str, waits: np.ndarray) -> Figures:
    for name, share in (("median", 50), ("p99", 99), ("longest", 100)):
        yield f"Latency, {name} ms: {where}", float(np.percentile(waits, share))


def beside_release(v1: Path, streams: Streams, *sizes: float) -> Iterator[Sequence[str]]:
    """The two take turns, so that a change in the machine's load meets both."""
    yield "Measure", "1.0", "Now", "Now ÷ 1.0"
    runs = [measure(source, streams, *sizes) for source in (v1, CHECKOUT)]
    for (name, old), (_, new) in sorted(zip(*runs, strict=True)):
        yield name, f"{old:,.0f}", f"{new:,.0f}", f"{new / old:.2f}"


@click.command(help=__doc__)
@data_option
@click.option(
    "--v1",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help=f"A checkout of release 1.0.  [default: git archive {COMMIT}]",
)
@click.option("--streams", help="Their names, with commas. Latency is measured on the last.")
@click.option("--events", default=40_000, show_default=True, help="In a backlog.")
@click.option("--seconds", default=12.0, show_default=True, help=f"At {RATE:,} events a second.")
@click.option("--keys", default=1_000_000, show_default=True, help="The most, for growth.")
@click.option("--pending", default=500_000, show_default=True, help="The most, for growth.")
@click.option("--only", type=click.Choice(["release", "growth"]))
def main(
    data: Path | None,
    v1: Path | None,
    streams: str | None,
    events: int,
    seconds: float,
    keys: int,
    pending: int,
    only: str | None,
) -> None:
    examples = read_streams(data, streams)
    gc.freeze()  # a full collection here would count as the service's latency
    if only != "growth":
        with tempfile.TemporaryDirectory() as folder:
            if not (v1 := v1 or unpack_release(Path(folder))):
                raise click.UsageError(f"git has no commit {COMMIT} here: give --v1")
            table("Beside release 1.0", *beside_release(v1, examples, events, seconds))
    if only != "release":
        table("At ten times the keys and pending events", *growth(keys, pending, events // 2))


if __name__ == "__main__":
    main()
