"""The benchmarks' results, as Markdown tables."""

from collections.abc import Sequence

import pandas as pd


def table(title: str, header: Sequence[str], *rows: Sequence[object]) -> None:
    """Print a table. Numbers get one decimal, and a blank is a run that failed."""
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (header, ["---"] * len(header), *rows)]
    print(title, "", *lines, "", sep="\n", flush=True)


def markdown(title: str, frame: pd.DataFrame) -> None:
    table(title, ["", *frame.columns], *frame.itertuples(name=None))


def spread(values: pd.Series) -> str:
    """The mean, and the standard deviation over seeds."""
    return f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if len(values) > 1 else "")


def _cell(value: object) -> str:
    return "" if value != value else f"{value:,.1f}" if isinstance(value, float) else str(value)
