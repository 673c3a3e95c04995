"""Standbys: the fits that merges replaced, kept for the day when their attributes return.

A rebuild on that day would have to draw new nodes for the attribute, from a window that may be full
of rows without it. A standby has the old nodes, sums and memory, and takes no time to build.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from stream_elm.decision.threshold import Threshold
from stream_elm.experts.blend import Blend
from stream_elm.kernels.arrays import Ints
from stream_elm.training.fit import Fit
from stream_elm.training.presence import Presence

MOST_STANDBYS = 2


class Standby(NamedTuple):
    """A fit, with the blend and the densities that were tuned for it. Nobody changes one."""

    fit: Fit
    blend: Blend
    threshold: Threshold
    # The schedule's counts when it was replaced:
    learned: int
    rebuilds: int

    def attributes(self) -> Ints:
        """Return each column's attribute."""
        return self.fit.basis.encoder.attributes()

    def is_up_to_date(self, current: Fit, concept_start: int) -> bool:
        """Return whether no drift has begun since it was replaced, and no expert has joined."""
        has_same_experts = self.fit.has_regression() == current.has_regression()
        return has_same_experts and concept_start <= self.learned


@dataclass
class Standbys:
    """The oldest standby and the latest.

    The oldest serves when several attributes went one after another, and all return. The latest
    serves when one went for good, and another only for a while.
    """

    kept: list[Standby] = field(default_factory=list)  # replaced, never changed in place

    def __deepcopy__(self, _: object) -> "Standbys":
        return replace(self)

    def add(self, standby: Standby) -> None:
        self.kept = [*self.kept[: MOST_STANDBYS - 1], standby]

    def drop_lacking(self, attributes: Ints) -> None:
        """Drop those that lack one of these attributes, which the model now has columns for."""
        self.kept = [each for each in self.kept if np.isin(attributes, each.attributes()).all()]

    def take(self, presence: Presence) -> Standby | None:
        """Remove those whose attributes are all present, and return the one that has the most.

        That is the oldest. Return None if there is none, or if it lacks one that has returned.
        """
        retired = presence.retired()
        for place, standby in enumerate(self.kept):
            attributes = standby.attributes()
            if not np.isin(retired, attributes).any():
                self.kept = self.kept[:place]
                return standby if np.isin(presence.returned(), attributes).all() else None
        return None

    def features(self) -> Ints:
        """Return the features of all their columns."""
        features = [each.fit.basis.encoder.features for each in self.kept]
        return np.concatenate([np.zeros(0, np.int64), *features])
