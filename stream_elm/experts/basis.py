"""The basis: the columns, the hidden nodes and the classes over which sums are taken."""

import functools
from dataclasses import dataclass

import numpy as np
import xxhash

from stream_elm.experts.layer import Layer
from stream_elm.rows.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Basis:
    """Two sums may be added only if their bases are the same. Nobody changes one."""

    encoder: Encoder
    layer: Layer
    n_classes: int  # they are numbered as they first appear, so the count is enough

    @classmethod
    def blank(cls) -> "Basis":
        return cls(Encoder.blank(), Layer.constant(0), 0)

    @functools.cached_property
    def fingerprint(self) -> int:
        """A hash of the content, which is the same across copies, processes and rollbacks."""
        digest = xxhash.xxh3_64(seed=self.n_classes)
        for part in (*self.encoder, *self.layer):
            digest.update(np.asarray(part).tobytes())
        return digest.intdigest()

    def __deepcopy__(self, _: object) -> "Basis":
        return self
