"""Data frames (pandas, polars, Arrow) in and out, through narwhals. An array is read as pandas'.

The commonest case, a pandas frame of numbers, goes direct: narwhals takes longer to list its
types than the model takes to predict its rows.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe
from river.utils import dataframe

from stream_elm.kernels.arrays import Floats, Ints

_CATEGORICAL = nw.Categorical, nw.Enum
_NUMERIC_KINDS = set("biuf")  # of NumPy's types: booleans, integers and floats
# Equal values of these types read alike. Equal times in two zones are two hours of the day, and
# lists cannot be hashed.
_COMPARABLE = frozenset({str, int, float, bool, type(None)})


class FrameColumn(NamedTuple):
    """A column that is not all numbers."""

    name: Hashable
    distinct: list[Any]  # its values, each once
    indexes: Ints  # each row's value, as an index into `distinct`
    categorical: bool  # whether its type says so


class SplitFrame(NamedTuple):
    """A frame's columns of plain numbers, and its others."""

    names: list[Any]
    numbers: Floats  # rows × names
    others: list[FrameColumn]

    def categories(self) -> list[Hashable]:
        """Return the names of the columns that have a category type."""
        return [column.name for column in self.others if column.categorical]

    def without_categories(self, is_plain: Callable[[Hashable], bool]) -> "SplitFrame":
        """Return the frame without the category type of the columns whose names pass this test."""
        others = [
            column._replace(categorical=False)
            if column.categorical and is_plain(column.name)
            else column
            for column in self.others
        ]
        return self._replace(others=others)


def as_frame(rows: Any) -> Any:
    """Return a NumPy array as a pandas frame whose columns are named 0, 1, 2; a frame as it is."""
    if not isinstance(rows, np.ndarray):
        return rows
    if rows.ndim != (1 if rows.dtype.names else 2):
        raise ValueError(f"an array must be rows × columns, not of shape {rows.shape}")
    import pandas  # slow to import

    return pandas.DataFrame(rows, copy=False)


def split(native: Any, not_numbers: Collection[Hashable]) -> SplitFrame:
    """Take a frame apart. The columns named in `not_numbers` go with the others."""
    if is_pandas_dataframe(native) and not not_numbers and native.columns.is_unique:
        kinds = {dtype.kind for dtype in set(native.dtypes.tolist())}
        if kinds and kinds <= _NUMERIC_KINDS:
            numbers = native.to_numpy()
            if numbers.dtype.kind in _NUMERIC_KINDS:
                return SplitFrame(native.columns.tolist(), numbers, [])

    frame = dataframe.into_frame(native)
    schema = frame.schema
    names = [
        name
        for name, dtype in schema.items()
        if (dtype.is_numeric() or dtype == nw.Boolean) and name not in not_numbers
    ]
    numbers = (
        dataframe.to_numpy(frame.select(nw.col(names))) if names else np.zeros((len(frame), 0))
    )
    others = []
    numeric = set(names)
    for name in [name for name in schema if name not in numeric]:
        distinct, indexes = _distinct(frame.get_column(name).to_list())
        others.append(FrameColumn(name, distinct, indexes, schema[name] in _CATEGORICAL))
    return SplitFrame(names, numbers, others)


def _distinct(cells: list[Any]) -> tuple[list[Any], Ints]:
    """Factorise a column's values if they can be compared, and otherwise keep each one."""
    if _COMPARABLE.issuperset(map(type, cells)):
        return factorise(cells)
    return cells, np.arange(len(cells))


def to_list(series: Any) -> list[Any]:
    """Return the items of a series of any library, or of an array or a sequence."""
    for method in ("tolist", "to_list", "to_pylist"):  # NumPy and pandas, polars, Arrow
        if hasattr(series, method):
            return list(getattr(series, method)())
    return list(series)


def factorise(items: Sequence[Any]) -> tuple[list[Any], Ints]:
    """Return the distinct items in order of first appearance, and each item's index among them."""
    index_of = {item: index for index, item in enumerate(dict.fromkeys(items))}
    indexes = np.fromiter(map(index_of.__getitem__, items), np.int64, len(items))
    return list(index_of), indexes


def probability_frame(probabilities: Floats, classes: list[Any], like: Any) -> Any:
    """Return probabilities (rows × classes) as a frame of the same library as `like`."""
    frame = dataframe.into_frame(like)
    if frame.implementation.is_pandas_like():
        return dataframe.to_native_frame(probabilities, like=frame, columns=classes)
    columns = dict(zip(classes, probabilities.T, strict=True))
    return dataframe.to_native_frame(columns, like=frame)


def label_series(classes: list[Any], chosen: Ints, like: Any) -> Any:
    """Return the classes at these indexes, as a series of the same library as the frame `like`."""
    if is_pandas_dataframe(like):
        series = get_pandas().Series
        return series(series(classes).array.take(chosen), like.index, copy=False)
    labels = list(map(classes.__getitem__, chosen.tolist()))
    return dataframe.to_native_series(labels, name="", like=dataframe.into_frame(like))
