"""Reduce the model's class densities to a fixed set of series."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from connectors.prometheus.labels import label_value

if TYPE_CHECKING:
    from stream_elm.serving import Densities

BINS_A_SIDE = 16
# This share of each tail falls into the outer bins, so that empty grid does not squeeze the curves.
TAIL = 0.005


def binned(densities: Densities) -> dict[tuple[str, str], float]:
    """Each curve's share in equal bins, numbered so that bin 0 starts at the cut.

    The scores' scale moves as the model learns. Labels that held scores would never stop
    making new series; these stay the same, and show the threshold without another query.
    """
    offsets = densities.grid - densities.cut
    below = {
        label_value(name): (np.cumsum(curve) - curve / 2) / curve.sum()
        for name, curve in densities.curves.items()
        if curve.sum() > 0
    }
    reach = max(
        (np.abs(np.interp([TAIL, 1 - TAIL], c, offsets)).max() for c in below.values()), default=0
    )
    inner_edges = np.linspace(-reach, reach, 2 * BINS_A_SIDE + 1)[1:-1]
    return {
        (name, str(number)): float(share)
        for name, cumulative in below.items()
        for number, share in enumerate(
            np.diff(np.interp(inner_edges, offsets, cumulative), prepend=0, append=1), -BINS_A_SIDE
        )
    }
