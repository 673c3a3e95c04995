"""Which history a model uses, in the form that `evaluate`, `inspect` and the status page share."""

from collections.abc import Hashable
from typing import TypedDict

from connectors.errors import printable
from stream_elm.serving import HistorySummary

_CLOCK_WIDTH = 60  # characters of the clock's name that a sentence shows


class HistoryReport(TypedDict):
    """`--json` prints this, so its keys are public."""

    enabled: bool
    events: int  # that have been observed
    clock: Hashable | None  # the attribute that dates a row; None if time is counted in rows
    used: list[str]  # the groups that have columns, by titles such as "pace of card"
    kept: list[str]  # all the groups that history keeps, used or not


def report_history(summary: HistorySummary | None, enabled: bool) -> HistoryReport:
    """Return a model's summary as plain values. It has none if history is off or has no keys."""
    if summary is None:
        return HistoryReport(enabled=enabled, events=0, clock=None, used=[], kept=[])
    return HistoryReport(
        enabled=enabled,
        events=summary.events,
        clock=summary.clock,
        used=summary.used,
        kept=summary.kept,
    )


def history_in_words(report: HistoryReport) -> str:
    """Say in one printable line how much history is used, and by which clock."""
    if not report["enabled"]:
        return "History is off."
    n_kept = len(report["kept"])
    if not n_kept:
        return "The model uses no history: it has observed no key, such as a card."

    n_used = len(report["used"]) or "none"
    groups = "1 group" if n_kept == 1 else f"{n_kept} groups"
    use = f"History keeps {groups}, and the model uses {n_used}."
    if report["clock"] is None:
        return f"{use} It has no clock, so it counts time in rows."
    return f"{use} Its clock is '{printable(report['clock'], _CLOCK_WIDTH)}'."
