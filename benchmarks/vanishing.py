"""Plot accuracy over time while half of a stream's attributes vanish.

python -m benchmarks.vanishing PICTURE [--data FOLDER --stream NAME]
"""

from pathlib import Path

import click
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from benchmarks.learners import FOREST, LEARNERS, OURS
from benchmarks.scenarios import trial, vanishing
from benchmarks.streams import data_option, dicts, tables

LINES = {
    OURS: ("Star-ELM", "#d55e00"),
    "No merge": ("Star-ELM with mean fill, no merge", "#e69f00"),
    "AMF": ("River's Mondrian forest", "#0072b2"),
    FOREST: ("River's adaptive random forest", "#777777"),
}


@click.command(help=__doc__)
@click.argument("picture", type=Path)
@data_option
@click.option("--stream", default="ImageSegments")
def main(picture: Path, data: Path | None, stream: str) -> None:
    streams = tables(data)
    table = streams[click.Choice(streams).convert(stream, None, None)]
    loss, case = len(table) // 2, trial("delayed", table)
    case = case._replace(rows=dicts(vanishing(table.drop(columns="label"), loss)))
    window = max(100, len(table) // 40)

    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for name, (label, colour) in LINES.items():
        hits = pd.Series(case.hits(LEARNERS[name](case.task)), range(case.scored_from, len(table)))
        width, layer = (2.4, 3) if name == OURS else (1.3, 2)
        axes.plot(hits.rolling(window).mean(), label=label, color=colour, lw=width, zorder=layer)
    axes.axvline(loss, color="black", linestyle=":", linewidth=1)
    axes.annotate("half of the attributes vanish ", (loss, 1.01), ha="right", va="bottom")
    axes.set(xlabel="Row", ylabel=f"Accuracy over the last {window} rows", ylim=(None, 1.07))
    axes.set_title(f"{stream}, with labels {case.task.delay} rows late", loc="left")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main()
