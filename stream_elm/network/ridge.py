"""Ridge regression from the accumulators HᵀH and HᵀT."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from stream_elm.network.arrays import Floats, Ints

ROUNDING = 1e-13  # of the trace: keeps the solve defined when huge weights swamp the penalty


def gram(outputs: Floats) -> Floats:
    """HᵀH. NumPy sees that the operands are one array, and calls `syrk`."""
    return outputs.T @ outputs


def solve(gram: Floats, cross: Floats, penalty: float) -> Floats:
    """The β of `(gram + penalty·I) β = cross`, by Cholesky."""
    system = gram.astype(np.float64)
    system.flat[:: len(system) + 1] += penalty + ROUNDING * system.trace()
    _, beta, failed = lapack.dposv(system.T, cross, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the accumulated HᵀH is not positive definite")
    return np.asarray(beta)


def one_hot(labels: Ints, n_classes: int) -> Floats:
    return (labels[:, None] == np.arange(n_classes)).astype(np.float64)


@dataclass
class Sums:
    """HᵀH and HᵀT over some rows, and their total weight.

    Only these data terms are ever decayed, and the penalty is added when solving. Recursive
    least squares with forgetting blows up on quiet input; this cannot.
    """

    gram: Floats
    cross: Floats
    weight: float

    @classmethod
    def of(cls, outputs: Floats, targets: Floats, weights: Floats) -> "Sums":
        root = np.sqrt(weights)[:, None]
        scaled = outputs * root
        return cls(gram(scaled), scaled.T @ (targets * root), float(weights.sum()))

    def add(self, other: "Sums", keep: float) -> None:
        """Decay to the share `keep`, then take in `other`."""
        self.gram *= keep
        self.gram += other.gram
        self.cross = keep * self.cross + other.cross
        self.weight = keep * self.weight + other.weight

    def solve(self, penalty: float) -> Floats:
        return solve(self.gram, self.cross, penalty)
