"""Data frames (pandas, polars, Arrow) in and out, through narwhals.

The commonest case, a pandas frame of numbers, goes direct: narwhals takes longer to list its
types than the model takes to predict its rows.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe
from river.utils import dataframe

from stream_elm.network.arrays import Floats, Ints

_CATEGORICAL = nw.Categorical, nw.Enum
_COMPARABLE = frozenset({str, int, float, bool, type(None)})


class Cells(NamedTuple):
    """A column that is not all numbers: its distinct values, and each row's place among them."""

    name: Hashable
    distinct: list[Any]
    places: Ints
    categorical: bool


def split(native: Any, named: Collection[Hashable]) -> tuple[list[Any], Floats, list[Cells]]:
    """The names and values of the columns of plain numbers, and the other columns."""
    if is_pandas_dataframe(native) and not named and native.columns.is_unique:
        kinds = {dtype.kind for dtype in set(native.dtypes.tolist())}
        if kinds and kinds <= set("biuf") and (numbers := native.to_numpy()).dtype.kind in "biuf":
            return native.columns.tolist(), numbers, []
    frame = dataframe.into_frame(native)
    schema = frame.schema
    names = [
        name
        for name, dtype in schema.items()
        if (dtype.is_numeric() or dtype == nw.Boolean) and name not in named
    ]
    numbers = dataframe.to_numpy(frame.select(names)) if names else np.zeros((len(frame), 0))
    others = [
        Cells(name, *_distinct(frame.get_column(name).to_list()), schema[name] in _CATEGORICAL)
        for name in set(schema).difference(names)
    ]
    return names, numbers, others


def _distinct(cells: list[Any]) -> tuple[list[Any], Ints]:
    # Equal times in two zones are two hours of the day, and lists cannot be hashed.
    if _COMPARABLE.issuperset(map(type, cells)):
        return factorise(cells)
    return cells, np.arange(len(cells))


def to_list(series: Any) -> list[Any]:
    """The items of a series of any library, or of an array or a sequence."""
    for method in ("tolist", "to_list", "to_pylist"):  # NumPy and pandas, polars, Arrow
        if hasattr(series, method):
            return list(getattr(series, method)())
    return list(series)


def factorise(items: Sequence[Any]) -> tuple[list[Any], Ints]:
    """The distinct items in order of first appearance, and each item's position among them."""
    positions = {item: position for position, item in enumerate(dict.fromkeys(items))}
    return list(positions), np.fromiter(map(positions.__getitem__, items), np.int64, len(items))


def probability_frame(probabilities: Floats, classes: list[Any], like: Any) -> Any:
    frame = dataframe.into_frame(like)
    if frame.implementation.is_pandas_like():
        return dataframe.to_native_frame(probabilities, like=frame, columns=classes)
    return dataframe.to_native_frame(dict(zip(classes, probabilities.T, strict=True)), like=frame)


def label_series(classes: list[Any], chosen: Ints, like: Any) -> Any:
    if is_pandas_dataframe(like):
        series = get_pandas().Series
        return series(series(classes).array.take(chosen), like.index, copy=False)
    labels = list(map(classes.__getitem__, chosen.tolist()))
    return dataframe.to_native_series(labels, name="", like=dataframe.into_frame(like))
