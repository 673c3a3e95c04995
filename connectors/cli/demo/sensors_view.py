"""What the sensors demo shows: a live view or plain lines, and then a summary."""

import textwrap
import time
from collections.abc import Iterable
from typing import Any, Self

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from connectors.cli.demo.sensors import (
    FOREST,
    POSITIVE,
    PRODUCER_NEWS,
    ROWS,
    SERVICE,
    STREAM,
    UNMERGED,
    SensorsDemo,
)
from connectors.cli.demo.stage import Stage
from connectors.cli.terminal import percent
from connectors.pipeline.monitors.quality import ClassQuality, Quality
from stream_elm.serving import Description

INTRODUCTION = (
    "Nine sensors of a NASA space shuttle. About 7% of the events are anomalies.",
    f"Each label comes {STREAM.delay} events late. Sensors vanish, are renamed, and stick.",
)
COLOURS = {SERVICE: "cyan", UNMERGED: "red", FOREST: "yellow"}
HEADINGS = ("Accuracy", "Balanced", "Caught", "False alarms")
RECENT_ROWS = 1_000
LINE_ROWS = 500
WORST_ERROR = 0.5  # The balanced error of guessing, and the top of the chart.
BLOCKS = " ▁▂▃▄▅▆▇█"
CHART_COLUMNS = 50  # With its names and a frame, the chart fits in 80 columns.
CHART_HEIGHT = 2
NAME_WIDTH = 22
FRAME_SECONDS = 0.25
NEWS_LINES = 2
NEWS_LAYOUT: dict[str, Any] = {
    "width": 80,
    "initial_indent": "        >> ",
    "subsequent_indent": " " * 11,
    "break_on_hyphens": False,
}
ATTRIBUTES_A_LINE = 5


def play(stage: Stage, console: Console, live: bool) -> int:
    """Returns the number of events answered."""
    demo = SensorsDemo(stage)
    with (LiveView if live else PlainView)(demo, console) as view:
        demo.run(view.update)
    if not stage.stopping():
        _print_summary(demo, console)
    return demo.answered


class PlainView:
    def __init__(self, demo: SensorsDemo, console: Console) -> None:
        self._demo = demo
        self._console = console
        self._rows_shown = self._news_shown = 0

    def __enter__(self) -> Self:
        self._print(
            *INTRODUCTION,
            f"Each line gives the accuracy, and the anomalies caught, in {LINE_ROWS} events.",
            "",
            self._line(
                "Event", ("Star-ELM", "No merge", "River forest"), "Threshold", "Attributes"
            ),
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._print("")

    def update(self) -> None:
        demo = self._demo
        while demo.answered >= self._rows_shown + LINE_ROWS:
            self._rows_shown = end = self._rows_shown + LINE_ROWS
            scores = [demo.quality(name, end - LINE_ROWS, end) for name in COLOURS]
            if end <= STREAM.delay:
                self._print(f"{end:>6,}  waiting for the first labels")
                continue
            cells = [f"{percent(each.accuracy)} {_caught(each, '/'):>5}" for each in scores]
            model = _description(demo)
            active = len(model.importances) if model else 0
            self._print(self._line(f"{end:,}", cells, _threshold(model), str(active)))
        # The producer runs ahead, and news of a fault must not precede the last line before it.
        if not any(self._rows_shown < row < len(demo.labels) for row in PRODUCER_NEWS):
            news = demo.news[self._news_shown :]
            self._news_shown += len(news)
            for line in news:
                self._print(*textwrap.wrap(line, **NEWS_LAYOUT))

    @staticmethod
    def _line(event: str, scores: Iterable[str], threshold: str, attributes: str) -> str:
        cells = "".join(f"{cell:>15}" for cell in scores)
        return f"{event:>6}{cells}{threshold:>12}{attributes:>12}"

    def _print(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line, soft_wrap=True)


class LiveView:
    def __init__(self, demo: SensorsDemo, console: Console) -> None:
        self._demo = demo
        self._live = Live(console=console, auto_refresh=False, vertical_overflow="crop")
        self._due = 0.0

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.update(self._frame())
        self._live.stop()

    def update(self) -> None:
        if time.monotonic() >= self._due:
            self._live.update(self._frame(), refresh=True)
            self._due = time.monotonic() + FRAME_SECONDS

    def _frame(self) -> Panel:
        demo = self._demo
        model = _description(demo)
        recent = (f"Last {RECENT_ROWS:,} events", demo.answered - RECENT_ROWS, demo.answered)
        news = [Text(f"» {line}", "magenta", no_wrap=True) for line in demo.news[-NEWS_LINES:]]
        parts = Group(
            Text("\n".join(INTRODUCTION), "dim"),
            _captioned(
                f"{demo.answered:,} of {ROWS:,}",
                ProgressBar(ROWS, demo.answered, CHART_COLUMNS, complete_style="cyan"),
            ),
            "",
            _scores(demo, [recent]),
            "",
            _captioned("Balanced error", Text(f"0 to {WORST_ERROR:.0%}, over time", "dim"), "dim"),
            *(_captioned(name, _chart(demo, name), colour) for name, colour in COLOURS.items()),
            _captioned("Attributes, by\nimportance", _attributes(model), "dim"),
            _captioned("Threshold", f"alert from a probability of {_threshold(model)}", "dim"),
            *news,
            *[""] * (NEWS_LINES - len(news)),
        )
        page = f"status page: {demo.stage.page}"
        return Panel(
            parts, box.ROUNDED, title="stream-elm demo", subtitle=page, width=80, border_style="dim"
        )


def _print_summary(demo: SensorsDemo, console: Console) -> None:
    after = STREAM.after
    spans = [
        ("Before the loss", RECENT_ROWS, after),  # Until then, some had no model.
        (f"The next {RECENT_ROWS:,} events", after, after + RECENT_ROWS),
        ("The rest", after + RECENT_ROWS, ROWS),
    ]
    counts = demo.stage.status.counts
    console.print("Summary", style="bold")
    console.print(_scores(demo, spans))
    ours, unmerged, forest = (_mistakes(demo.quality(name, *spans[1][1:])) for name in COLOURS)
    console.print(
        f"\nThe service answered {counts.answered:,} events, learned {counts.learned:,} labels "
        f"and made {counts.merges} merge{'s' * (counts.merges != 1)}.\n"
        f"Its guard found {counts.guard['rename']} renamed sensor and "
        f"{counts.guard['quarantine']} that was stuck, with no label.\n"
        f"Mistakes in the {RECENT_ROWS:,} events after the loss: {ours} with the merge, "
        f"{unmerged} without it,\nand {forest} for the forest.\n\n"
        "All three had the same events and labels. With no merge, each lost sensor is\n"
        "filled in with its mean, and the guard is off. The forest is ARFClassifier on\n"
        "its defaults, which aim at plain accuracy; Star-ELM's aim at balanced accuracy.\n\n"
        "On your own data: stream-elm evaluate FILE --label COLUMN --compare"
    )


def _scores(demo: SensorsDemo, spans: Iterable[tuple[str, int, int]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(width=NAME_WIDTH)
    for width in (8, 8, 11, 12):
        table.add_column(justify="right", width=width)
    for title, start, end in spans:
        table.add_row(title, *HEADINGS, style="dim")
        for name, colour in COLOURS.items():
            quality = demo.quality(name, start, end)
            anomalies = _anomalies(quality)
            table.add_row(
                Text(name, colour),
                percent(quality.accuracy),
                percent(quality.balanced_accuracy),
                _caught(quality),
                str(anomalies.predicted - anomalies.correct),
            )
    return table


def _chart(demo: SensorsDemo, learner: str) -> Text:
    """The balanced error in each stretch of the stream, as bars."""
    stretch = ROWS // CHART_COLUMNS
    steps = len(BLOCKS) - 1
    starts = range(0, demo.answered - stretch + 1, stretch)
    scores = [demo.quality(learner, row, row + stretch).balanced_accuracy for row in starts]
    # The lowest block is the floor: it marks a stretch that was scored and had no mistake.
    scale = (CHART_HEIGHT * steps - 1) / WORST_ERROR
    heights = [0 if score is None else 1 + round((1 - score) * scale) for score in scores]
    lines = []
    for level in reversed(range(CHART_HEIGHT)):
        bars = "".join(BLOCKS[min(max(height - level * steps, 0), steps)] for height in heights)
        loss = STREAM.after // stretch
        before = bars[:loss].ljust(loss)
        after = bars[loss:]
        colour = COLOURS[learner]
        lines.append(Text.assemble((before, colour), ("┊", "magenta"), (after, colour)))
    return Text("\n").join(lines)


def _attributes(model: Description | None) -> Table:
    active, retired = (model.importances, model.retired) if model else ({}, {})
    top = max(active.values(), default=0) or 1
    quarantined = model.guard.quarantined if model else []
    cells = [
        Text(f"{name} {'stuck' if name in quarantined else 'lost'}", "magenta")
        if name in retired
        else Text.assemble(f"{name} ", ("━" * round(6 * active[name] / top) or "╴", "cyan"))
        for name in sorted(active | retired, key=str)
    ]
    table = Table.grid(padding=(0, 1))
    for _ in range(ATTRIBUTES_A_LINE):
        table.add_column(width=9)
    for line in (cells[:ATTRIBUTES_A_LINE], cells[ATTRIBUTES_A_LINE:]):
        table.add_row(*line or [Text()])
    return table


def _captioned(name: str, content: RenderableType, style: str = "") -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(width=NAME_WIDTH, style=style)
    table.add_row(name, content)
    return table


def _anomalies(quality: Quality) -> ClassQuality:
    return quality.classes.get(POSITIVE, ClassQuality(0, 0, 0))


def _caught(quality: Quality, of: str = " of ") -> str:
    anomalies = _anomalies(quality)
    return f"{anomalies.correct}{of}{anomalies.labelled}"


def _mistakes(quality: Quality) -> int:
    return quality.rows - sum(each.correct for each in quality.classes.values())


def _description(demo: SensorsDemo) -> Description | None:
    return demo.stage.status.learning.model if demo.stage.status.learning else None


def _threshold(model: Description | None) -> str:
    threshold = model.thresholds.get(POSITIVE) if model else None
    return "-" if threshold is None else f"{threshold:.3f}"
