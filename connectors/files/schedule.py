"""The order in which a file's events and their late labels arrive, and in which they are learned.

These are the rules of the service's join, on the file's own clock.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from connectors.files.examples import Example
from connectors.files.settings import FileSettings
from connectors.pipeline.classes import is_named
from connectors.pipeline.settings import Class


class LabelNews(msgspec.Struct, gc=False):
    """News of an earlier event. If rows are held, a label arrives before it is learned."""

    example: Example
    label: Class | None  # None: the wait ended, and there is nothing to learn.
    arrives: bool  # Whether the label is sent now.
    settles: bool  # Whether the event's wait ends now.
    withdraws: bool = False  # Whether the label is the unknown one.

    @property
    def is_learned(self) -> bool:
        return self.settles and self.label is not None and not self.withdraws


class Step(NamedTuple):
    """News of some earlier events, and then an event. The last step has only the news left."""

    labels: list[LabelNews]
    event: Example | None


def schedule(
    examples: Iterable[Example], file: FileSettings, warnings: list[str]
) -> Iterator[Step]:
    """Yield each event, with the news of earlier ones that is due before it.

    A label arrives once `file.delay` more events have been answered, or else at its own time. If
    rows are held, those whose waits outlast the file's latest event never settle.
    """
    # A heap by time, then row, then the order of that row's news.
    waiting: list[tuple[float, int, int, LabelNews]] = []
    clock = -math.inf
    last_moment = -math.inf
    in_order = True
    late = 0
    for example in examples:
        now, deadline, labels = _timing(example, file)
        if now < clock and in_order:
            in_order = False
            warnings.append(
                f"row {example.row:,} is earlier than the one before it, and rows were taken in "
                "the file's order; sort the file by --event-time"
            )
        clock = now
        last_moment = max(last_moment, now)
        ready = []
        while waiting and waiting[0][0] <= now:
            ready.append(heapq.heappop(waiting)[-1])
        yield Step(ready, example)
        in_time = [timed for timed in labels if timed[0] <= deadline]
        late += len(labels) - len(in_time)
        for order, (time, news) in enumerate(_news_of(example, in_time, deadline, file)):
            heapq.heappush(waiting, (time, example.row, order, news))

    if not (file.holds_rows and file.event_time):
        last_moment = math.inf
    rest = [news for time, _, _, news in sorted(waiting) if news.arrives or time <= last_moment]
    yield Step(rest, None)
    if late:
        warnings.append(late_labels_warning(late))


def late_labels_warning(count: int) -> str:
    return (
        f"{count:,} label(s) came after the wait had ended, too late to be learned; "
        "raise --label-wait to take them"
    )


def _timing(example: Example, file: FileSettings) -> tuple[float, float, list[tuple[float, Class]]]:
    """Return when an event comes, when its wait ends, and when each of its labels comes."""
    if example.times:
        happened, _ = example.times
        return happened, happened + file.label_wait, example.timed_labels()
    due = example.row + file.delay + 1
    return example.row, due, [] if example.label is None else [(due, example.label)]


def _news_of(
    example: Example, labels: list[tuple[float, Class]], deadline: float, file: FileSettings
) -> list[tuple[float, LabelNews]]:
    """What will become of an event, and when. These `labels` come before its `deadline`."""
    news = []
    for time, label in labels:
        withdraws = is_named(label, file.unknown_label)
        # Held classes all wait to the end, or the quicker one would seem the commoner.
        settles = not file.holds_rows or (withdraws and not file.has_corrections)
        news.append((time, LabelNews(example, label, True, settles, withdraws)))
        if settles:
            return news
    if news:
        _, last = news[-1]
        return [*news, (deadline, LabelNews(example, last.label, False, True, last.withdraws))]
    if file.default_label is None and example.label is None:
        return []
    return [(deadline, LabelNews(example, file.default_label, arrives=False, settles=True))]
