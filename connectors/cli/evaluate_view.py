"""The report of `stream-elm evaluate`, for people."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.table import Table

from connectors.cli.terminal import percent, plain_console
from connectors.errors import printable
from connectors.evaluation.report import brief_names
from connectors.files.settings import FileSettings
from connectors.pipeline.classes import class_name
from connectors.pipeline.settings import ModelSettings

Report = dict[str, Any]

_CLASSES = 30
_CHANGES = 12
_ATTRIBUTES = 10
_NAME_WIDTH = 32
_BAR_WIDTH = 24
_PIPED_WIDTH = 160  # Wide enough that no table wraps in a file.


def print_report(report: Report, file: FileSettings, model: ModelSettings) -> None:
    console = plain_console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    console.print(_headline(report, file), style="bold")
    bar = "#" if console.options.ascii_only else "━"
    for table in (*_score_tables(report, file), *_model_tables(report, bar)):
        if table.row_count:
            with console.capture() as padded:
                console.print("", table)
            print(*map(str.rstrip, padded.get().splitlines()), sep="\n")
    if _traded_accuracy(report, model):
        console.print("\nStar-ELM aimed at balanced accuracy. Try also --objective accuracy.")


def _traded_accuracy(report: Report, model: ModelSettings) -> bool:
    """Whether a rival's lead in plain accuracy may be only the default threshold's doing."""
    if model.classifier or model.cut or model.max_alert_rate or model.objective != "balanced":
        return False
    return any(
        rival["accuracy"] > report["accuracy"]
        and rival["balanced_accuracy"] < report["balanced_accuracy"]
        for rival in (*report["compared"], *report["baselines"].values())
        if rival["scored"] and report["scored"]
    )


def _headline(report: Report, file: FileSettings) -> str:
    delay = report["label_delay"]
    timing = f"labels {delay:,} rows late" if delay else "each label known at once"
    if file.label_time:
        timing = f"labels at their own times (lately {delay:,} rows late)"
    rows, labelled = report["rows"], report["labelled"]
    unlabelled = f" ({rows - labelled:,} without a label)" if labelled < rows else ""
    return f"{printable(file.name)}: {rows:,} rows{unlabelled}, {timing}"


def _score_tables(report: Report, file: FileSettings) -> Iterator[Table]:
    entrants = [report, *report["compared"], *report["baselines"].values()]
    columns = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced", "macro_f1": "Macro F1"}

    def scores(title: str, keys: dict[str, str], part: str | None = None) -> Table:
        parts = [(each["name"], each[part] if part else each) for each in entrants]
        rows = [
            (name, *(percent(figures[key]) for key in keys), f"{figures['scored']:,}")
            for name, figures in parts
        ]
        table = _table((title, *keys.values(), "Scored"), rows)
        table.rows[0].style = "bold"
        return table

    ranked = {} if report["positive_class"] is None else {"average_precision": "Avg precision"}
    yield scores("Learner", columns | ranked)
    if file.after and report["after_drop"]["scored"]:
        yield scores(f"Up to row {file.after:,}", columns, "before_drop")
        yield scores("After the drop", columns, "after_drop")

    classes = [
        (
            class_name(each["class"]) + " (positive)" * (each["class"] == report["positive_class"]),
            f"{each['scored']:,}",
            *(percent(each[key]) for key in ("precision", "recall", "f1")),
            "-" if each["threshold"] is None else f"{each['threshold']:.3f}",
        )
        for each in report["classes"]
    ]
    yield _table(("Class", "Scored", "Precision", "Recall", "F1", "Threshold"), classes, _CLASSES)


def _model_tables(report: Report, bar: str) -> Iterator[Table]:
    importances = report["importances"]
    if not importances:  # A River classifier says nothing of itself.
        return
    changes = report["changes"]
    # Merges are few, and say the most, so drifts make room for them.
    chosen = sorted(changes, key=lambda change: change["kind"] != "merge")[:_CHANGES]
    rows = [
        (change["kind"], f"{change['row']:,}", _subject(change))
        for change in sorted(chosen, key=lambda change: change["row"])
    ]
    table = _table(("Change", "After row", ""), rows or [("no merge or drift", "", "")])
    if len(chosen) < len(changes):
        kinds = Counter(change["kind"] for change in changes)
        totals = ", ".join(f"{count:,} × {kind}" for kind, count in kinds.items())
        table.add_row("...", "", f"{totals} in all; --json lists them", style="dim")
    yield table

    top = max(importances.values()) or 1
    bars = [
        (name, f"{value:.2f}", bar * round(_BAR_WIDTH * value / top))
        for name, value in importances.items()
    ]
    table = _table(("Attribute", "Importance", ""), bars, _ATTRIBUTES)
    table.columns[-1].style = "cyan"
    yield table


def _subject(change: Report) -> str:
    verb = {"merge": "lost ", "growth": "gained "}.get(change["kind"], "the errors rose")
    return verb + brief_names(change["attributes"], 40)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], limit: int | None = None) -> Table:
    """The first column names the row. Other columns with a heading hold numbers."""
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column(header[0], min_width=22)
    for name in header[1:]:
        table.add_column(name, justify="right" if name else "left")
    rows = list(rows)
    for name, *cells in rows[:limit]:
        table.add_row(printable(name, _NAME_WIDTH), *cells)
    if hidden := len(rows) - table.row_count:
        table.add_row(f"{hidden:,} more in --json", style="dim")
    return table
