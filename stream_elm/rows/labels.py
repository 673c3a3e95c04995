"""Checks what comes with a row, its label and its weight, and numbers the classes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.rows import frames
from stream_elm.rows.values import is_null

MAX_CLASSES = 256
# The range of a row's weight: what float32 can square and sum.
MIN_WEIGHT = 1e-12
MAX_WEIGHT = 1e12


class Classes:
    """The labels seen so far. A class's number is its place in the order of first appearance."""

    def __init__(self, labels: Sequence[Hashable] = ()) -> None:
        self.labels = list(labels)
        self.numbers = {label: number for number, label in enumerate(labels)}

    def number(self, labels: Sequence[Any]) -> tuple[Ints, list[Hashable]]:
        """Return each label's number, and the labels that are new. Changes nothing.

        New labels get the numbers that they will have once they are passed to `extend`. Raises
        ValueError for a missing label, or for too many classes.
        """
        distinct, indexes = frames.factorise(labels)
        new = [label for label in distinct if label not in self.numbers]
        if any(is_null(label) or label != label for label in new):
            raise ValueError("a label is missing (None or NaN); leave unlabelled rows out")
        room = MAX_CLASSES - len(self.labels)
        if len(new) > room:
            raise ValueError(
                f"label {new[room]!r} would exceed the limit of "
                f"{MAX_CLASSES} classes; are the labels ids or measurements?"
            )
        numbers = self.numbers | {label: n for n, label in enumerate(new, len(self.labels))}
        distinct_numbers = np.array([numbers[label] for label in distinct], np.int64)
        return distinct_numbers[indexes], new

    def extend(self, new: list[Hashable]) -> None:
        """Add classes. A NumPy scalar is kept as the plain Python value."""
        for label in new:
            self.numbers[label] = len(self.labels)
            self.labels.append(label.item() if isinstance(label, np.generic) else label)

    def by_label(self, values: Floats) -> dict[Any, float]:
        """Return a value for each class as a dict."""
        return dict(zip(self.labels, values.tolist(), strict=False))


def decide(labels: list[Hashable], scores: Floats) -> tuple[list[Any], Ints]:
    """Return the possible answers, and each row's index among them.

    `scores` is rows × classes. While there is no class, the only answer is None.
    """
    if not labels:
        return [None], np.zeros(len(scores), np.int64)
    return labels, scores.argmax(axis=1)


def checked_weights(w: Any, n_rows: int) -> Floats:
    """Return a weight for each row, from one number or one for each. Raises ValueError."""
    if type(w) is float and MIN_WEIGHT <= w <= MAX_WEIGHT:
        return np.full(n_rows, w)
    if not (np.isscalar(w) or isinstance(w, np.ndarray)):
        w = frames.to_list(w)
    given = np.array(w, float)
    if given.ndim and given.shape != (n_rows,):
        raise ValueError(f"there are {n_rows} rows but {len(given)} weights")
    weights = np.full(n_rows, given)
    in_range = (weights >= 0) & (weights <= MAX_WEIGHT)
    if not in_range.all():
        refused = weights[~in_range][0]
        raise ValueError(f"a weight must be between 0 and {MAX_WEIGHT:g}, not {refused}")
    return np.where(weights > 0, np.maximum(weights, MIN_WEIGHT), 0.0)
