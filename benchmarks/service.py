"""The speed, latency and memory of `stream-elm serve`, on a broker on a socket.

    python -m benchmarks.service [--data FOLDER] [--only throughput|latency|scorers]

docs/performance.md gives the method. It needs the extra `bench`.
"""

import gc
import json
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from benchmarks.printing import table
from benchmarks.service_rig import (
    LABEL_DELAY,
    Example,
    Measured,
    Rig,
    key,
    read_streams,
    suspended,
    wait_until,
)
from benchmarks.streams import data_option
from connectors.kafka.settings import CLIENTS

FOREST = ("--classifier=river.forest.ARFClassifier", "--allow-pickle")
FOREST_SECONDS = 4  # of CPU time; its speed hardly changes after that
WARM_UP = LABEL_DELAY + 100  # events before the clock starts, so that learning has begun
RATE = 1_000
BURST = 20  # events sent together, since the embedded broker hands over one batch to a fetch
TRICKLE_SECONDS, IDLE_SECONDS = 20, 4

Streams = dict[str, list[Example]]


class Rate(NamedTuple):
    """Events a second, by the wall clock and by the processes' own CPU time."""

    wall: float
    cpu: float

    def __format__(self, _: str) -> str:
        return f"{self.wall:,.0f}"


def warm_up(rig: Rig) -> None:
    rig.fill(WARM_UP)
    wait_until(lambda: rig.answered() >= rig.sent)
    time.sleep(0.5)


def drain(rig: Rig, processes: list[Measured], events: int, limit: float = np.inf) -> Rate:
    """How quickly a backlog is answered: all of it, or what fits in `limit` CPU seconds."""

    def cpu() -> float:
        return sum(each.cpu_seconds() for each in processes)

    warm_up(rig)
    with suspended(processes):
        before, spent = rig.answered(), cpu()
        rig.fill(events)
    started = time.monotonic()
    wait_until(lambda: rig.answered() >= before + events or cpu() > spent + limit)
    so_far = rig.answered()
    if so_far < before + events:  # answers come in batches, so stop the clock on one
        wait_until(lambda: rig.answered() > so_far)
    seconds, done = time.monotonic() - started, rig.answered() - before
    return Rate(done / seconds, done / (cpu() - spent))


def throughput(streams: Streams, events: int) -> Iterator[Sequence[str]]:
    yield "Client", "Stream", "bare loop", "`serve`", "with ARF", "÷ bare", "÷ ARF", "Peak MB"
    for client in CLIENTS:
        ratios = []
        for name, examples in streams.items():
            with Rig(examples, events) as rig:
                loop = rig.start("-m", "benchmarks.service_bare", rig.broker.address, client)
                bare = drain(rig, [loop], events)
            with Rig(examples, events) as rig:
                service = rig.serve(client)
                ours, peak = drain(rig, [service], events), service.peak_megabytes()
            with Rig(examples, events) as rig:
                forest = drain(rig, [rig.serve(client, *FOREST)], events, FOREST_SECONDS)
            ratios.append([np.divide(ours, bare), np.divide(ours, forest)])
            yield (
                client,
                name,
                *map(format, (bare, ours, forest)),
                *_both(ratios[-1]),
                f"{peak:.0f}",
            )
        means = np.exp(np.log(ratios).mean(axis=0))
        yield client, "geometric mean", "", "", "", *_both(means), ""


def _both(ratios: Iterable[Sequence[float]]) -> list[str]:
    return [f"{wall:.2f} ({cpu:.2f})" for wall, cpu in ratios]


def trickle(rig: Rig, events: int) -> np.ndarray:
    """Send events at `RATE`. Returns the milliseconds from each one's turn to its answer."""
    first, started = rig.sent, time.monotonic() + 0.5
    due = {key(first + n): started + n // BURST * BURST / RATE for n in range(events)}

    def listen() -> np.ndarray:
        waits: dict[str, float] = {}
        while len(waits) < events and time.monotonic() < started + events / RATE + 60:
            for messages in reader.poll(0.1).values():
                now, ids = time.monotonic(), [json.loads(m.value)["id"] for m in messages]
                waits |= {each: now - due[each] for each in ids if each in due}
        return 1000 * np.array([waits[each] for each in due])

    with closing(rig.listener()) as reader, ThreadPoolExecutor() as pool:
        heard = pool.submit(listen)
        for moment in list(due.values())[::BURST]:
            time.sleep(max(0, moment - time.monotonic()))
            rig.fill(BURST)
        return heard.result()


def percentiles(waits: np.ndarray) -> list[str]:
    return [f"{wait:.0f}" for wait in np.percentile(waits, [50, 99, 100])]


def latency(streams: Streams, events: int) -> Iterator[Sequence[str]]:
    yield "Client", "Role", "Stream", "Median ms", "p99 ms", "Longest ms", "Idle CPU", "Peak MB"
    names, (default, other) = list(streams), CLIENTS
    for client, role, name in (
        (default, "all", names[0]),
        (other, "all", names[0]),
        (default, "all", names[-1]),
        (default, "scorer", names[-1]),
    ):
        with Rig(streams[name], events) as rig:
            service = rig.serve(client, f"--role={role}")
            if role == "scorer":
                rig.serve(client, "--role=learner")
            warm_up(rig)
            waits = trickle(rig, min(events, RATE * TRICKLE_SECONDS))
            wait_until(lambda rig=rig: rig.checkpointed() >= rig.sent, 0.5)
            time.sleep(1)
            spent = service.cpu_seconds()
            time.sleep(IDLE_SECONDS)
            idle = (service.cpu_seconds() - spent) / IDLE_SECONDS
            usage = f"{idle:.1%}", f"{service.peak_megabytes():.0f}"
            yield client, role, name, *percentiles(waits), *usage


def scorers(streams: Streams, events: int) -> Iterator[Sequence[str]]:
    yield "Scorers", "Events a second", "÷ one scorer", "Peak MB of each"
    examples, rates = next(iter(streams.values())), []
    for count in (1, 2):
        with Rig(examples, 2 * events) as rig:
            learner = rig.serve(CLIENTS[0], "--role=learner")
            rig.fill(events // 6)
            wait_until(
                lambda learner=learner, rig=rig: learner.metric("events_total") >= rig.sent, 0.5
            )
            learner.process.terminate()
            learner.process.wait()
            group = [rig.serve(CLIENTS[0], "--role=scorer") for _ in range(count)]
            while not all(scorer.metric("events_total") for scorer in group):
                rig.fill(20)
                time.sleep(0.5)
            rates.append(drain(rig, group, events))
            peak = statistics.fmean(scorer.peak_megabytes() for scorer in group)
            yield (
                f"{count} scorer{'s' * (count > 1)}",
                f"{rates[-1]}",
                f"{rates[-1].wall / rates[0].wall:.2f}",
                f"{peak:.0f}",
            )


PARTS = {
    "throughput": (throughput, "Events a second, and their ratios by the clock (and by CPU time)"),
    "latency": (latency, f"From an event to its prediction, at {RATE:,} events a second"),
    "scorers": (scorers, "A backlog shared among scorers"),
}


@click.command(help=__doc__)
@data_option
@click.option("--streams", help="Their names, with commas.")
@click.option("--events", default=60_000, show_default=True, help="In a backlog.")
@click.option("--only", type=click.Choice(list(PARTS)))
def main(data: Path | None, streams: str | None, events: int, only: str | None) -> None:
    examples = read_streams(data, streams)
    gc.freeze()  # a full collection here would count as the service's latency
    for part, title in [PARTS[only]] if only else PARTS.values():
        table(title, *part(examples, events))


if __name__ == "__main__":
    main()
