"""What the file commands share on the terminal: a console, a progress bar, and warnings."""

import io
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from connectors.errors import printable

_REFRESH_SECONDS = 0.2


def plain_console(**options: Any) -> Console:
    """A console that finds no markup in users' text."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(markup=False, emoji=False, highlight=False, **options)


@contextmanager
def progress_bar(share_read: Callable[[], float | None]) -> Iterator[Callable[[], None]]:
    """Yields a function to call for each row. The bar shows only on a terminal."""
    console = plain_console(stderr=True)
    bar = Progress(
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rows]:,} rows"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task("", total=None, rows=0)
    rows = 0
    due = 0.0

    def advance() -> None:
        nonlocal rows, due
        rows += 1
        if (now := time.monotonic()) >= due:
            due = now + _REFRESH_SECONDS
            share = share_read()
            bar.update(task, total=None if share is None else 1, completed=share, rows=rows)

    with bar:
        yield advance


@contextmanager
def counted_progress(total: int, unit: str) -> Iterator[Callable[[], None]]:
    """Yields a function to call for each row. With no terminal, each tenth gets a line."""
    done = 0
    writes_lines = not plain_console(stderr=True).is_terminal

    def advance() -> None:
        nonlocal done
        done += 1
        move_bar()
        if writes_lines and done * 10 // total > (done - 1) * 10 // total:
            click.echo(f"{done / total:.0%}: {done:,} of {total:,} {unit}", err=True)

    with progress_bar(lambda: done / total) as move_bar:
        yield advance


@contextmanager
def collect_log(name: str, level: int) -> Iterator[list[str]]:
    """Yields a list that grows by what this logger is told, in place of its usual output."""
    lines: list[str] = []
    handler = _Collector(lines)
    logger = logging.getLogger(name)
    usual = logger.level, logger.propagate
    logger.setLevel(level)
    logger.propagate = False
    logger.addHandler(handler)
    try:
        yield lines
    finally:
        logger.removeHandler(handler)
        logger.setLevel(usual[0])
        logger.propagate = usual[1]


class _Collector(logging.Handler):
    def __init__(self, lines: list[str]) -> None:
        super().__init__()
        self._lines = lines

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(record.getMessage())


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning, 500)}", err=True)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
