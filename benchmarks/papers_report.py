"""The Star-ELM paper's figures, and the tables and plot that put ours beside them."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.printing import spread, table

BATCH = ("ELM", "Stacked", "Star")
UNNOTICED, MERGED, STREAMING = "Streaming, unnoticed", "Streaming, merged", "Streaming"
FULL, INTACT = "all rows", "nothing removed"
BY_IMPORTANCE = "least important first"
REMOVALS = ("at random", "lowest variance first", BY_IMPORTANCE)

# Wang, Yao, Liu and Tu (2020): test accuracy of the models in BATCH, and Star-ELM's seconds.
PUBLISHED_FULL = {"MNIST": (80.12, 87.77, 81.29), "USPS": (73.14, 89.88, 92.99)}
PUBLISHED_SECONDS = {"MNIST": 11.3, "USPS": 12.2}
PUBLISHED_SHRINKING = {
    "MNIST": {
        784: (80.12, 87.77, 81.29),
        392: (80.00, 80.14, 80.00),
        196: (72.10, 80.09, 79.02),
        98: (63.04, 80.05, 78.11),
        49: (53.72, 72.60, 77.00),
        25: (43.42, 60.24, 74.74),
        12: (40.10, 54.05, 71.33),
    },
    "USPS": {
        256: (73.94, 89.98, 89.99),
        128: (72.10, 80.09, 79.83),
        64: (66.75, 80.05, 78.42),
        32: (63.33, 55.77, 77.23),
        8: (60.22, 43.21, 74.01),
    },
}
COLOURS = {"ELM": "#0072b2", "Stacked": "#009e73", "Star": "#d55e00", STREAMING: "#000000"}


def shrinking(results: pd.DataFrame, data: str, removal: str) -> pd.core.groupby.SeriesGroupBy:
    chosen = results[(results.data == data) & results.experiment.isin([INTACT, removal])]
    return chosen.groupby(["attributes", "model"]).accuracy


def tables(results: pd.DataFrame) -> None:
    rows = []
    full = results[results.experiment == FULL]
    for (data, model), runs in full.groupby(["data", "model"]):
        published = dict(zip(BATCH, PUBLISHED_FULL[data], strict=True))
        accuracy = f"{published[model]:.2f}" if model in published else ""
        seconds = str(PUBLISHED_SECONDS[data]) if model == "Star" else ""
        ours = spread(runs.accuracy), f"{runs.seconds.mean():.2f}"
        rows.append([data, model, accuracy, ours[0], seconds, ours[1]])
    header = ["Data", "Model", "Published accuracy", "Ours", "Published seconds", "Our CPU seconds"]
    table("All rows and attributes", header, *rows)

    models = [*BATCH, STREAMING, MERGED, UNNOTICED]
    for data, sizes in PUBLISHED_SHRINKING.items():
        rows = [
            ["published", str(size), *(f"{value:.2f}" for value in values), "", "", ""]
            for size, values in sizes.items()
        ]
        for removal in REMOVALS:
            cells = shrinking(results, data, removal).agg(spread)
            whole, *fewer = sizes
            if removal == REMOVALS[0]:
                rows.append([INTACT, str(whole), *cells[whole][models]])
            rows += [[removal, str(size), *cells[size][models]] for size in fewer]
        table(f"{data} as attributes are removed", ["Removed", "Left", *models], *rows)


def plot(results: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    grid = figure.subplots(len(PUBLISHED_SHRINKING), len(REMOVALS), sharey=True)
    for row, (data, published) in zip(grid, PUBLISHED_SHRINKING.items(), strict=True):
        sizes = list(published)
        row[0].set_ylabel("Test accuracy, %")
        for axes, removal in zip(row, REMOVALS, strict=True):
            means = shrinking(results, data, removal).mean().unstack().loc[sizes]
            for model, colour in COLOURS.items():
                axes.plot(sizes, means[model], "o-", color=colour, markersize=3, label=model)
            for model, values in zip(BATCH, zip(*published.values(), strict=True), strict=True):
                axes.plot(sizes, values, ":", color=COLOURS[model], label=f"{model}, published")
            axes.set(title=f"{data}: {removal}", xlabel="Attributes left", xscale="log")
            axes.set_xticks(sizes, map(str, sizes))
            axes.minorticks_off()
            axes.invert_xaxis()
            axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.savefig(path, dpi=100)
