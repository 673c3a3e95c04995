"""Draw an evaluation: accuracy over time, a rare class's curves, densities and importances."""

import warnings
from collections import Counter
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from connectors.errors import printable
from connectors.evaluation.entrants import Milestone
from connectors.evaluation.palette import BLUE, GREY, PEER_COLOURS, VERMILION
from connectors.evaluation.plot_rare import PERCENT, draw_calibration, draw_precision, rankings
from connectors.evaluation.report import brief_names
from connectors.evaluation.trial import Evaluation
from connectors.pipeline.classes import class_name
from stream_elm.serving import Densities

MARKS = {"merge": (VERMILION, "X"), "growth": ("#009E73", "P"), "drift": ("#444444", "v")}
WINDOWS = 25  # Across the stream: smooth enough to compare curves, short enough to show a dip.
NAMED_MERGES = 3
ATTRIBUTES = 10
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "text.parse_math": False,  # A $ in a user's name is a dollar.
    "text.usetex": False,
}


def draw(evaluation: Evaluation, path: Path) -> None:
    description = evaluation.model.learner.describe()
    ranked = rankings(evaluation)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        heights = [4.0, *[3.8] * bool(ranked), *[3.0] * bool(description)]
        figure = Figure(figsize=(11, sum(heights)))
        figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.1)
        grid = figure.add_gridspec(len(heights), 2, height_ratios=heights, hspace=0.03)
        _accuracy(figure.add_subplot(grid[0, :]), evaluation)
        if ranked:
            positive = printable(class_name(evaluation.positive_class()), 24)
            draw_precision(figure.add_subplot(grid[1, 0]), ranked, positive)
            draw_calibration(figure.add_subplot(grid[1, 1]), ranked)
        if description:
            _densities(figure.add_subplot(grid[-1, 0]), description.densities)
            names = {str(name): value for name, value in description.importances.items()}
            lost = {f"{name} (lost)": value for name, value in description.retired.items()}
            _importances(figure.add_subplot(grid[-1, 1]), names, lost)
        figure.savefig(path, dpi=140)


def _accuracy(axes: Axes, evaluation: Evaluation) -> None:
    window = max(20, int(float(f"{evaluation.rows / WINDOWS:.1g}")))
    lines = [
        (evaluation.scores, BLUE, 2.2, "-"),
        *(
            (peer, colour, 1.2, "-")
            for peer, colour in zip(evaluation.compared, PEER_COLOURS, strict=False)
        ),
        (evaluation.previous, GREY, 1.0, "--"),
        (evaluation.majority, GREY, 1.0, ":"),
    ]
    for order, (scores, colour, width, dashes) in enumerate(lines):
        accuracy = scores.overall().accuracy
        if accuracy is not None:
            label = f"{printable(scores.name, 40)}  {accuracy:.1%}"
            rows, shares = scores.curve.rolling(window)
            axes.plot(rows, shares, c=colour, lw=width, ls=dashes, label=label, zorder=10 - order)
    _mark_changes(axes, evaluation.model.milestones, evaluation.rows)

    name = printable(Path(evaluation.file.name).name, 40)
    delay = evaluation.model.label_delay
    late = f", labels {delay:,} rows late" if delay else ""
    axes.set_title(f"{name}: accuracy over the last {window:,} rows{late}", pad=12)
    axes.set(xlabel="row", xlim=(0, evaluation.rows))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PERCENT)
    axes.grid(axis="y", alpha=0.25)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=4, fontsize=9.5)


def _mark_changes(axes: Axes, milestones: list[Milestone], last_row: int) -> None:
    along_top = axes.get_xaxis_transform()
    for kind, (colour, marker) in MARKS.items():
        if rows := [row for row, change in milestones if change.kind == kind]:
            axes.scatter(
                rows, [1] * len(rows), s=36, c=colour, marker=marker, label=kind,
                transform=along_top, clip_on=False, zorder=20,
            )  # fmt: skip
    merges = [milestone for milestone in milestones if milestone.change.kind == "merge"]
    for place, (row, change) in enumerate(merges[:NAMED_MERGES]):
        axes.axvline(row, c=VERMILION, lw=1)
        names = brief_names(change.attributes, 40)
        axes.text(
            row, 0.03 + 0.08 * place, f"  lost {names}  ", c=VERMILION, transform=along_top,
            ha="left" if row < 0.7 * last_row else "right", zorder=20,
            path_effects=[withStroke(linewidth=4, foreground="white")],
        )  # fmt: skip


def _densities(axes: Axes, densities: Densities | None) -> None:
    axes.set_title("Class densities and the threshold")
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    if densities is None:
        axes.set_xticks([])
        axes.text(0.5, 0.5, "fewer than two classes were scored", c=GREY, ha="center")
        return
    grid = densities.grid
    handles = []
    for label, curve in densities.curves.items():
        colour = VERMILION if label == densities.positive else BLUE
        handles.append(axes.fill_between(grid, curve, color=colour, alpha=0.3, lw=0))
        axes.plot(grid, curve, c=colour, lw=1.5)
    handles.append(axes.axvline(densities.cut, c="black", ls="--", lw=1.2))  # type: ignore[arg-type]
    names = [f"labelled {printable(class_name(label), 24)}" for label in densities.curves]
    axes.legend(handles, [*names, "threshold"], fontsize=9.5)

    visible = np.any([curve > curve.max() / 200 for curve in densities.curves.values()], axis=0)
    span = [*grid[visible], densities.cut]
    axes.set(xlim=(min(span) - 0.05, max(span) + 0.05), ylim=(0, None))
    axes.set_xlabel(f"the model's score for class {printable(class_name(densities.positive), 24)}")


def _importances(axes: Axes, active: dict[str, float], lost: dict[str, float]) -> None:
    axes.set_title("Most important attributes")
    shown = Counter(lost).most_common(ATTRIBUTES // 2)  # What is left matters as much.
    top = Counter(active | dict(shown)).most_common(ATTRIBUTES)
    colours = [BLUE if name in active else GREY for name, _ in top]
    axes.barh(range(len(top)), [value for _, value in top], color=colours, height=0.65)
    axes.set_yticks(range(len(top)), [printable(name, 28) for name, _ in top])
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.set_xlabel("importance (the mean is 1)")
