"""What `stream-elm serve` costs as pending events pile up, and whether a backlog joins whole.

    python -m benchmarks.service_join [--data FOLDER]

docs/performance.md gives the method. It needs the extra `bench`, and 3 GB of temporary disk.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks.printing import table
from benchmarks.service_rig import Example, Measured, Rig, read_streams, wait_until
from benchmarks.streams import data_option

CLIENT = "librdkafka"  # the quicker way to five million; the join is the same with either
STEP = 100_000  # events laid before the service at a time
CHANGED = 1_000  # events, and as many labels, behind each timed checkpoint
CHECKPOINTS = 3


def checkpoint(rig: Rig, service: Measured, delay: int) -> np.ndarray:
    """Change a little, and wait for its checkpoint. Returns their count and seconds so far."""
    rig.fill(CHANGED, delay)
    wait_until(lambda: rig.checkpointed() >= rig.sent, 0.1)
    time.sleep(2)  # for the log to be folded in, and for the next status
    return np.array([service.metric(f"checkpoint_duration_seconds_{n}") for n in ("count", "sum")])


def pending(examples: list[Example], most: int) -> Iterator[Sequence[str]]:
    yield "Pending", f"Checkpoint of {CHANGED:,} events and labels, ms", "Peak MB", "Disk MB"
    with Rig(examples) as rig:
        service = rig.serve(CLIENT)
        rig.warm_up()
        for target in (most // 500, most // 5, most):
            while (missing := target - int(service.metric("pending_joins"))) > 0:
                rig.fill(min(missing, STEP), delay=None)
                wait_until(lambda: service.metric("events_total") >= rig.sent, 0.2)
            # The first two take up what is left of the filling.
            totals = [checkpoint(rig, service, target // 2) for _ in range(2 + CHECKPOINTS)]
            count, seconds = totals[-1] - totals[1]
            disk = sum(file.stat().st_size for file in (rig.folder / "state").iterdir()) / 1e6
            figures = service.metric("pending_joins"), 1000 * seconds / count
            yield [f"{figure:,.0f}" for figure in (*figures, service.peak_megabytes(), disk)]


def backlog(examples: list[Example], events: int) -> Iterator[Sequence[str]]:
    yield "Events, and labels", "Labels late by", "Joined and learned", "Seconds", "Peak MB"
    delay = events // 10
    with Rig(examples) as rig:
        rig.fill(events, delay)
        for number in range(events - delay, events):
            rig.send_label(number, rig.timestamp(number + delay))
        rig.fill(0)
        # Too little room for the whole backlog, so it joins only if the topics are read in step.
        service = rig.serve("kafka-python", f"--max-pending={2 * delay}")
        started = time.monotonic()
        wait_until(lambda: service.metric("labels_total") >= events, 0.5)
        learned, seconds = service.metric("learned_total"), time.monotonic() - started
        figures = events, delay, learned, seconds, service.peak_megabytes()
        yield [f"{figure:,.0f}" for figure in figures]


@click.command(help=__doc__)
@data_option
@click.option("--stream", help="Its name.")
@click.option("--pending", "most", default=5_000_000, show_default=True)
@click.option("--backlog", "events", default=1_000_000, show_default=True)
def main(data: Path | None, stream: str | None, most: int, events: int) -> None:
    examples = next(iter(read_streams(data, stream).values()))
    table("A backlog, by its count of events", *backlog(examples, events))
    table("By the count of pending events", *pending(examples, most))


if __name__ == "__main__":
    main()
