"""What sums are sums of: two of them may be added only if it is the same."""

import functools
from dataclasses import dataclass

import numpy as np
import xxhash

from stream_elm.network.layer import Layer
from stream_elm.schema.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Basis:
    """Classes are numbered in order of first appearance, so a model's count gives their order."""

    encoder: Encoder
    layer: Layer
    n_classes: int

    @classmethod
    def blank(cls) -> "Basis":
        return cls(Encoder.blank(), Layer.constant(0), 0)

    @functools.cached_property
    def number(self) -> int:
        """Taken from its content, so that it holds across copies, processes and rollbacks."""
        digest = xxhash.xxh3_64(seed=self.n_classes)
        for part in (*self.encoder, *self.layer):
            digest.update(np.asarray(part).tobytes())
        return digest.intdigest()

    def __deepcopy__(self, _: object) -> "Basis":
        return self
