"""The report of `stream-elm evaluate`, for people."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from connectors.cli.terminal import percent, plain_console
from connectors.errors import printable
from connectors.evaluation.report import brief_names
from connectors.files.settings import FileSettings
from connectors.pipeline.classes import class_name
from connectors.pipeline.history_report import HistoryReport, history_in_words
from connectors.pipeline.settings import ModelSettings

Report = dict[str, Any]

_RANKED = {"roc_auc": "ROC AUC", "average_precision": "Avg prec.", "log_loss": "Log loss"}
_RARE = 0.02  # Below this share, the best accuracy comes of hardly ever raising an alert.
_CLASSES = 30
_CHANGES = 12
_ATTRIBUTES = 15
_GROUPS = 15
_NAME_WIDTH = 32
_GROUP_WIDTH = 76
_BAR_WIDTH = 24
_PIPED_WIDTH = 160  # Wide enough that no table wraps in a file.


def print_report(report: Report, file: FileSettings, model: ModelSettings) -> None:
    console = plain_console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    console.print(_headline(report, file), style="bold")
    for line in _label_notes(report):
        console.print(line, soft_wrap=True)
    bar = "#" if console.options.ascii_only else "━"
    for table in (*_score_tables(report, file), *_model_tables(report, bar)):
        if table.row_count:
            with console.capture() as padded:
                console.print("", table)
            print(*map(str.rstrip, padded.get().splitlines()), sep="\n")
    if report["history"]:
        _print_history(console, report["history"])
    if _traded_accuracy(report, model):
        rare = report["baselines"]["majority_class"]["accuracy"] > 1 - _RARE
        flag = "--max-alert-rate" if rare else "--objective accuracy"
        console.print(f"\nStar-ELM aimed at balanced accuracy. Try also {flag}.")


def _print_history(console: Console, history: HistoryReport) -> None:
    console.print(f"\n{history_in_words(history)}", soft_wrap=True)
    used = history["used"]
    for title in used[:_GROUPS]:
        console.print(f"  {printable(title, _GROUP_WIDTH)}", soft_wrap=True)
    if hidden := used[_GROUPS:]:
        console.print(f"  {len(hidden):,} more in --json", style="dim")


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
    rows = report["rows"]
    labelled = report["labelled"] + report["withdrawn"]
    order = " in a random order" * file.shuffle
    unlabelled = f" ({rows - labelled:,} without a label)" if labelled < rows else ""
    return f"{printable(file.name)}: {rows:,} rows{order}{unlabelled}, {timing}"


def _label_notes(report: Report) -> Iterator[str]:
    if count := report["unsettled"]:
        yield (
            f"Left out {count:,} row(s) whose wait had not ended by the last event: they are "
            "neither scored nor learned. `stream-elm backfill` keeps them waiting."
        )
    if count := report["withdrawn"]:
        yield f"Left out {count:,} row(s) that --unknown-label withdrew."
    if count := report["corrected"]:
        yield f"{count:,} label(s) corrected an earlier one."


def _score_tables(report: Report, file: FileSettings) -> Iterator[Table]:
    entrants = [report, *report["compared"], *report["baselines"].values()]
    columns = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced", "macro_f1": "Macro F1"}

    def scores(title: str, keys: dict[str, str], part: str | None = None) -> Table:
        return _scores(title, keys, [(e["name"], e[part] if part else e) for e in entrants])

    ranked = {key: title for key, title in _RANKED.items() if report[key] is not None}
    yield scores("Learner", columns | ranked)
    if file.after and report["after_drop"]["scored"]:
        yield scores(f"Up to row {file.after:,}", columns, "before_drop")
        yield scores("After the drop", columns, "after_drop")
    sides = [(report["name"], report)]
    if against := report["against"]:
        sides = [(report["name"], against["ours"]), (against["name"], against)]
        yield _scores("On the same rows", _RANKED, sides)
    yield _alert_rates(sides)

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


def _scores(title: str, keys: dict[str, str], sides: list[tuple[str, Report]]) -> Table:
    def cell(key: str, value: float | None) -> str:
        return _number(value) if key == "log_loss" else percent(value)

    rows = [
        (name, *(cell(key, figures[key]) for key in keys), f"{figures['scored']:,}")
        for name, figures in sides
    ]
    table = _table((title, *keys.values(), "Scored"), rows)
    table.rows[0].style = "bold"
    return table


def _alert_rates(sides: list[tuple[str, Report]]) -> Table:
    rows = [
        (
            f"{each['rate']:.1%}" + f"  {name}" * (len(sides) > 1),
            f"{each['alerts']:,}",
            _number(each["cut"]),
            percent(each["precision"]),
            percent(each["recall"]),
        )
        for at_rate in zip(*(figures["alert_rates"] for _, figures in sides), strict=True)
        for (name, _), each in zip(sides, at_rate, strict=True)
    ]
    return _table(("Alert rate", "Alerts", "Cut", "Precision", "Recall"), rows)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _model_tables(report: Report, bar: str) -> Iterator[Table]:
    importances = report["importances"]
    kinds = report["attribute_kinds"]
    if not (importances or kinds):  # A River classifier says nothing of itself.
        return
    changes = report["changes"]
    # Merges and the guard's actions are few, and say the most, so the others make room for them.
    chosen = sorted(changes, key=lambda change: change["kind"] in ("drift", "growth"))[:_CHANGES]
    rows = [
        (change["kind"], f"{change['row']:,}", _subject(change))
        for change in sorted(chosen, key=lambda change: change["row"])
    ]
    table = _table(("Change", "After row", ""), rows or [("no merge or drift", "", "")])
    if len(chosen) < len(changes):
        totals = _totals(change["kind"] for change in changes)
        table.add_row("...", "", f"{totals} in all; --json lists them", style="dim")
    yield table

    top = max(importances.values(), default=0) or 1
    bars = [
        (name, kinds.get(name, "-"), f"{value:.2f}", bar * round(_BAR_WIDTH * value / top))
        for name, value in importances.items()
    ]
    bars += [(name, kind, "-", "") for name, kind in kinds.items() if name not in importances]
    table = _table(("Attribute", "Kind", "Importance", ""), bars, _ATTRIBUTES)
    table.columns[-1].style = "cyan"
    if hidden := bars[_ATTRIBUTES:]:
        table.add_row("", "", "", _totals(kind for _, kind, _, _ in hidden), style="dim")
    yield table


def _totals(kinds: Iterable[str]) -> str:
    return ", ".join(f"{count:,} × {kind}" for kind, count in Counter(kinds).items())


def _subject(change: Report) -> str:
    if change["kind"] == "rename":
        old, new = change["attributes"]
        return f"{brief_names([old], 20)} continues as {brief_names([new], 20)}"
    if "detail" in change:
        return brief_names(change["attributes"], 40)
    verb = {"merge": "lost ", "growth": "gained "}.get(change["kind"], "the errors rose")
    return verb + brief_names(change["attributes"], 40)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], limit: int | None = None) -> Table:
    """The first column names the row. Other columns with a heading hold numbers."""
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column(header[0], min_width=16)
    for name in header[1:]:
        table.add_column(name, justify="right" if name else "left")
    rows = list(rows)
    for name, *cells in rows[:limit]:
        table.add_row(printable(name, _NAME_WIDTH), *cells)
    if hidden := len(rows) - table.row_count:
        table.add_row(f"{hidden:,} more in --json", style="dim")
    return table
