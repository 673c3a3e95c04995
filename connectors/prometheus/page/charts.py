"""The page's drawings, as points in a square of 100 that the browser stretches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from connectors.prometheus.densities import TAIL
from connectors.prometheus.health.past import Moment
from connectors.prometheus.labels import label_value

if TYPE_CHECKING:
    from stream_elm.serving import Densities

_POINTS = 120
# Of the scores' range, on each side, so that the threshold is never at the very edge.
_MARGIN = 0.08


class Curve(NamedTuple):
    name: str
    positive: bool
    points: str
    above: float
    """The share of its rows that score above the threshold."""


class DensityChart(NamedTuple):
    curves: list[Curve]
    cut: float
    """In percent of the width."""


def density_chart(densities: Densities) -> DensityChart | None:
    grid = densities.grid
    cut = densities.cut
    masses = {name: each / each.sum() for name, each in densities.curves.items() if each.sum() > 0}
    if not masses or not np.isfinite(cut):
        return None
    below = {name: each.cumsum() - each / 2 for name, each in masses.items()}
    ends = np.append([np.interp([TAIL, 1 - TAIL], each, grid) for each in below.values()], cut)
    margin = _MARGIN * np.ptp(ends)
    across = np.linspace(ends.min() - margin, ends.max() + margin, _POINTS)
    curves = [
        Curve(
            label_value(name),
            name == densities.positive,
            _outline(np.interp(across, grid, each, left=0, right=0)),
            1 - float(np.interp(cut, grid, below[name])),
        )
        for name, each in masses.items()
    ]
    return DensityChart(curves, float(np.interp(cut, across[[0, -1]], [0, 100])))


def throughput(moments: Sequence[Moment]) -> str:
    """Events a second over the last minutes; empty until there are two rates to join."""
    events = np.diff([moment.counts.events for moment in moments])
    return _outline(events / np.diff([each.at for each in moments])) if len(events) > 1 else ""


def _outline(heights: ArrayLike) -> str:
    """Of the area under a curve, drawn to its own height."""
    values = np.asarray(heights, float)
    tops = 100 - 96 * values / (values.max() or 1)
    line = (f"{x:.1f},{y:.1f}" for x, y in zip(np.linspace(0, 100, len(tops)), tops, strict=True))
    return f"-5,105 -5,{tops[0]:.1f} {' '.join(line)} 105,{tops[-1]:.1f} 105,105"
