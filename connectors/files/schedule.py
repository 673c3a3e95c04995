"""The order in which a file's events and their late labels arrive."""

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from connectors.files.examples import Example


class Step(NamedTuple):
    """Some labels arrive, and then an event. The last step has only the labels still owed."""

    labels: list[Example]
    event: Example | None


def schedule(examples: Iterable[Example], delay: int, warnings: list[str]) -> Iterator[Step]:
    """A label arrives once `delay` more events have been answered, or else at its own time."""
    waiting: list[tuple[float, int, Example]] = []
    clock = -math.inf
    in_order = True
    for example in examples:
        now, due = example.times or (example.row, example.row + delay + 1)
        if now < clock and in_order:
            in_order = False
            warnings.append(
                f"row {example.row:,} is earlier than the one before it, and rows were taken in "
                "the file's order; sort the file by --event-time"
            )
        clock = now
        arrived = []
        while waiting and waiting[0][0] <= now:
            arrived.append(heapq.heappop(waiting)[2])
        yield Step(arrived, example)
        if example.label is not None:
            heapq.heappush(waiting, (due, example.row, example))
    yield Step([example for _, _, example in sorted(waiting)], None)
