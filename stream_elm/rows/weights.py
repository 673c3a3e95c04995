"""Notices weights that were scaled to sum to 1.

A weight counts rows. If all are tiny, the model takes itself to have seen next to nothing, and its
penalties outweigh the data.
"""

from dataclasses import dataclass

LIGHT_WEIGHT = 0.1
LEAST_ROWS = 100  # that must be light
LIGHT_SHARE = 0.99  # of all the rows learned


@dataclass
class WeightWatch:
    n_light: int = 0  # rows that were learned with less than `LIGHT_WEIGHT`
    has_told: bool = False

    def doubt(self, learned: int) -> str | None:
        """Return a warning, the first time that nearly all of the `learned` rows are light."""
        if self.has_told or self.n_light < max(LEAST_ROWS, LIGHT_SHARE * learned):
            return None
        self.has_told = True
        return (
            f"{self.n_light:,} of {learned:,} rows have a weight under {LIGHT_WEIGHT}; a weight "
            "counts rows, so the model will learn too little. Scale the weights to a mean of 1"
        )
