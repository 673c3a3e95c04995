"""Turn what callers pass into arrays, or say what is wrong with it.

Some messages hold a phrase that scikit-learn's estimator checks look for.
"""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from stream_elm.batch.sigmoid import Table
from stream_elm.kernels.arrays import Ints

Labels = NDArray[Any]


def whole(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def positive(name: str, value: object, below: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be a number above 0 and {limit}, not {value!r}")


def table(X: ArrayLike) -> Table:
    """`X` as rows of finite numbers. An array of numbers is not copied."""
    if issparse(X):
        raise TypeError("X is sparse, which is not supported: pass X.toarray()")
    values = _numbers(X)
    if values.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but its shape is {values.shape}. Reshape your"
            " data with X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column"
        )
    if not values.size:
        lacking = "feature" if len(values) else "row"
        raise ValueError(
            f"X has 0 {lacking}(s) (shape={values.shape}) while a minimum of 1 is required."
        )
    if not (finite := np.isfinite(values)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise ValueError(
            f"X has NaN or infinity at row {row}, column {column}. Fill in missing values,"
            " or use StarELMClassifier, which takes them"
        )
    return values


def _numbers(X: ArrayLike) -> Table:
    try:
        values = np.asarray(X)
        if values.dtype.kind in "OSU":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"X must be rows of equal length, holding numbers: {error}") from None
    if values.dtype.kind not in "biuf":
        kind = "Complex" if values.dtype.kind == "c" else values.dtype
        raise ValueError(f"{kind} data not supported: X must hold real numbers")
    return values


def column_names(X: object) -> Labels | None:
    """A data frame's column names, if they are all text."""
    names = list(getattr(X, "column_names", getattr(X, "columns", ())))
    return np.array(names, object) if names and all(isinstance(n, str) for n in names) else None


def same_names(fitted: Labels | None, given: Labels | None) -> None:
    if fitted is None or given is None:
        return
    for column, (expected, name) in enumerate(zip(fitted, given, strict=True)):
        if name != expected:
            raise ValueError(f"column {column} of X is {name!r}, but it was {expected!r} in fit")


def labels(y: ArrayLike, n_rows: int) -> Labels:
    values = np.asarray(y)
    if values.dtype.kind == "U" and not isinstance(y, np.ndarray):
        # NumPy turns a NaN or a 1 among text into text, which would hide it.
        mixed = np.asarray(y, dtype=object)
        values = values if all(isinstance(label, str) for label in mixed.flat) else mixed
    if values.shape not in {(n_rows,), (n_rows, 1)}:
        given = "it is None" if y is None else f"its shape is {values.shape}"
        raise ValueError(
            f"y should be a 1d array with one label for each of {n_rows} rows: {given}"
        )
    return values.ravel()


def classes(y: Labels) -> tuple[Labels, Ints]:
    """The sorted classes, and each row's place among them."""
    try:
        found, places = np.unique(y, return_inverse=True)
    except TypeError:
        kinds = ", ".join(sorted({type(label).__name__ for label in y}))
        raise ValueError(f"y has missing labels, or labels of mixed types: {kinds}") from None
    for label in found.tolist():
        if label is None or (isinstance(label, float) and not label.is_integer()):
            raise ValueError(f"y holds {label}: labels must be classes, not missing or continuous")
    if len(found) < 2:
        raise ValueError(f"y has only one class, {found.tolist()[0]!r}: at least two are needed")
    return found, places
