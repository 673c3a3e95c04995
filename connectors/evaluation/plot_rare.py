"""Draw what accuracy hides of a rare class: precision against recall, and the calibration."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from connectors.errors import printable
from connectors.evaluation.palette import BLUE, GREY, PEER_COLOURS, VERMILION
from connectors.evaluation.ranking import ALERT_RATES, ScoreCounts
from connectors.evaluation.trial import Evaluation

RARE = 0.2  # Below this share of the rows, always answering "no" already looks accurate.
MIN_POSITIVES = 5  # In a band. With fewer, its rate is mostly chance.
LABEL_WIDTH = 0.09  # In recall. Closer marks would overprint.
PERCENT = FuncFormatter(lambda share, _: f"{100 * share:g}%")


class Ranked(NamedTuple):
    name: str
    colour: str
    tally: ScoreCounts
    probabilities: bool  # The user's own scores may be on any scale.


def rankings(evaluation: Evaluation) -> list[Ranked]:
    """The model's first. None unless the positive class is rare, or --against is given."""
    positive = evaluation.positive_class()
    counts = evaluation.sample.counts
    both = evaluation.against
    if positive is None or not (both or counts[positive] < RARE * counts.total()):
        return []
    sides = [(evaluation.scores.name, BLUE, both.ours if both else evaluation.scores.odds)]
    if both:
        sides.append((str(evaluation.file.against), VERMILION, both.theirs))
    peers = zip(evaluation.compared, PEER_COLOURS, strict=False)
    sides += [(peer.name, colour, peer.odds) for peer, colour in peers]
    return [
        Ranked(printable(name, 32), colour, tally, ranking.log_loss() is not None)
        for name, colour, odds in sides
        if (tally := (ranking := odds.ranking(positive)).tally())
    ]


def draw_precision(axes: Axes, ranked: list[Ranked], positive: str) -> None:
    axes.set_title(f"Precision against recall, for class {positive}")
    lines = []
    for order, (_, colour, tally, _) in enumerate(ranked):
        precision, recall = tally.precision_and_recall()
        steps = tally.positives > 0  # The area under these steps is the average precision.
        x = np.r_[0, recall[steps]]
        y = np.r_[precision[steps][0], precision[steps]]
        lines += axes.step(x, y, c=colour, lw=1.2 if order else 2.2, zorder=10 - order)
    names = [f"{each.name}  {each.tally.average_precision():.1%}" for each in ranked]

    ours = ranked[0].tally
    previous = np.inf
    for point in map(ours.at_alert_rate, reversed(ALERT_RATES)):
        if point["alerts"] and previous - point["recall"] > LABEL_WIDTH:
            previous = point["recall"]
            text = f"{100 * point['rate']:g}%"
            place = point["recall"], point["precision"]
            axes.plot(*place, "o", c=BLUE, mec="white", zorder=20)
            axes.annotate(text, place, (3, 5), textcoords="offset points", c=BLUE, size=8.5)
    share = ours.positives.sum() / ours.rows.sum()
    lines.append(axes.axhline(share, c=GREY, ls=":", lw=1))
    names.append(f"Chance  {share:.1%}")
    axes.legend(lines, names, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, fontsize=9)
    axes.set(xlabel="recall (dots mark alert rates)", ylabel="precision")
    axes.set(xlim=(0, 1.03), ylim=(0, 1.1))
    _as_percent(axes)


def draw_calibration(axes: Axes, ranked: list[Ranked]) -> None:
    axes.set_title("Calibration")
    least = 0.05
    for order, (_, colour, tally, probabilities) in enumerate(ranked):
        if probabilities:
            x, y = tally.calibration(MIN_POSITIVES)
            axes.plot(x, y, "o-", c=colour, lw=1.2 if order else 2.2, ms=4, zorder=10 - order)
            least = y.min(initial=least)
    span = least / 5, 1.3
    axes.plot(span, span, c=GREY, ls=":", lw=1)
    axes.set(xscale="log", yscale="log", xlim=span, ylim=span)
    axes.set(xlabel="predicted probability", ylabel="observed rate")
    _as_percent(axes)


def _as_percent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PERCENT)
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
