"""Rows of tokens to codes: a fixed set of columns, scaled, with missing values filled in."""

from dataclasses import dataclass

import numpy as np

from stream_elm.network.arrays import Floats, Ints, kernel
from stream_elm.schema.vocabulary import Rows, index_of

LARGEST = 1e150  # values are clipped to this, so that differences and squares stay finite
FARTHEST = 1e4  # scales from the centre; a code is then within ±10


@dataclass
class Encoder:
    """A value's code is `arcsinh((value - centre) / scale)`, in float32.

    The centre is the median, so the commonest value of a sparse column or of a level has the
    code 0, which the kernels skip.
    """

    tokens: Ints  # one for each column, in canonical order
    centre: Floats
    scale: Floats
    usual: Floats  # the code of an absent value, when nothing else is known
    linked: Ints  # columns whose missing values are inferred from each other
    precision: Floats  # the inverse covariance of the linked columns' codes

    def __post_init__(self) -> None:
        self.arrays = (
            index_of(self.tokens), self.centre, self.scale, self.usual, self.linked, self.precision,
        )  # fmt: skip

    def encode(self, rows: Rows) -> Floats:
        return encode(rows.starts, rows.tokens, rows.values, *self.arrays)


@kernel
def encode(
    starts: Ints, tokens: Ints, values: Floats,
    column_of: Ints, centre: Floats, scale: Floats, usual: Floats, linked: Ints, precision: Floats,
) -> Floats:  # fmt: skip
    codes = np.empty((len(starts) - 1, len(centre)), np.float32)
    missing = np.empty(len(linked), np.int64)
    for row in range(len(codes)):
        for column in range(len(centre)):
            codes[row, column] = np.nan
        for entry in range(starts[row], starts[row + 1]):
            token = tokens[entry]
            column = column_of[token] if 0 <= token < len(column_of) else -1
            if column >= 0 and np.isfinite(values[entry]):
                value = min(max(values[entry], -LARGEST), LARGEST) - centre[column]
                size = min(abs(value) / scale[column], FARTHEST)
                code = np.log(np.float32(size + np.sqrt(size * size + 1))) if size else 0.0
                codes[row, column] = np.copysign(code, value)
        n_missing = 0
        for link in range(len(linked)):
            if np.isnan(codes[row, linked[link]]):
                missing[n_missing] = link
                n_missing += 1
        for column in range(len(centre)):
            if np.isnan(codes[row, column]):
                codes[row, column] = usual[column]
        if 0 < n_missing < len(linked):
            _infer(codes[row], missing[:n_missing], usual, linked, precision)
    return codes


@kernel
def _infer(codes: Floats, missing: Ints, usual: Floats, linked: Ints, precision: Floats) -> None:
    """Move the missing codes from their means to their Gaussian means given the present ones."""
    size = len(missing)
    system = np.zeros((size, size + 1))
    for i in range(size):
        for j in range(size):
            system[i, j] = precision[missing[i], missing[j]]
        for link in range(len(linked)):
            column = linked[link]
            system[i, size] -= precision[missing[i], link] * (codes[column] - usual[column])
    for i in range(size):  # the matrix is positive definite, so elimination needs no pivoting
        for j in range(i + 1, size):
            factor = system[i, j] / system[i, i]
            for k in range(j, size + 1):
                system[j, k] -= factor * system[i, k]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            system[i, size] -= system[i, j] * system[j, size]
        system[i, size] /= system[i, i]
        codes[linked[missing[i]]] += system[i, size]
