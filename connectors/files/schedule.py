"""The order in which a file's events and their late labels arrive, and in which they are learned.

These are the rules of the service's join, on the file's own clock.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from connectors.files.examples import Example
from connectors.pipeline.settings import Class


class LabelNews(msgspec.Struct, gc=False):
    """News of an earlier event. With a default label, a real one arrives before it is learned."""

    example: Example
    label: Class | None  # None: the wait ended, and there is nothing to learn.
    arrives: bool  # Whether the label is sent now.
    settles: bool  # Whether the event's wait ends now.


class Step(NamedTuple):
    """News of some earlier events, and then an event. The last step has only the news left."""

    labels: list[LabelNews]
    event: Example | None


def schedule(
    examples: Iterable[Example],
    delay: int,
    warnings: list[str],
    label_wait: float = math.inf,
    default_label: Class | None = None,
) -> Iterator[Step]:
    """Yield each event, with the news of earlier ones that is due before it.

    A label arrives once `delay` more events have been answered, or else at its own time.
    """
    # A heap by time, then row. Of one row's news at one time, the label's arrival comes first.
    waiting: list[tuple[float, int, bool, LabelNews]] = []
    clock = -math.inf
    in_order = True
    late = 0
    for example in examples:
        now, due = example.times or (example.row, example.row + delay + 1)
        deadline = now + label_wait if example.times else due
        if now < clock and in_order:
            in_order = False
            warnings.append(
                f"row {example.row:,} is earlier than the one before it, and rows were taken in "
                "the file's order; sort the file by --event-time"
            )
        clock = now
        ready = []
        while waiting and waiting[0][0] <= now:
            ready.append(heapq.heappop(waiting)[-1])
        yield Step(ready, example)
        late += deadline < due < math.inf
        for time, news in _news_of(example, due, deadline, default_label):
            heapq.heappush(waiting, (time, example.row, news.settles, news))
    yield Step([entry[-1] for entry in sorted(waiting)], None)
    if late:
        warnings.append(
            f"{late:,} label(s) came after the wait had ended, too late to be learned; "
            "raise --label-wait to take them"
        )


def _news_of(
    example: Example, due: float, deadline: float, default: Class | None
) -> list[tuple[float, LabelNews]]:
    """What will become of an event, and when. Its label is `due`, and its wait has a `deadline`."""
    label = example.label if due <= deadline else None
    if default is not None:
        # Both classes wait to the end, or the quicker one would seem the commoner.
        if label is None:
            return [(deadline, LabelNews(example, default, arrives=False, settles=True))]
        return [
            (due, LabelNews(example, label, arrives=True, settles=False)),
            (deadline, LabelNews(example, label, arrives=False, settles=True)),
        ]
    if label is not None:
        return [(due, LabelNews(example, label, arrives=True, settles=True))]
    if example.label is not None:  # It comes too late.
        return [(deadline, LabelNews(example, None, arrives=False, settles=True))]
    return []
