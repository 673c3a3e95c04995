"""Data frames (pandas, polars, Arrow) in and out, through narwhals."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from river.utils import dataframe

from stream_elm.network.arrays import Floats, Ints
from stream_elm.schema.reader import Column, Reader
from stream_elm.schema.vocabulary import Rows

Frame = nw.DataFrame[Any]


def wrap(native: Any) -> Frame:
    return dataframe.into_frame(native)


def read(frame: Frame, reader: Reader) -> Rows:
    if frame.implementation.is_pandas() and not reader.nominal:
        # Listing a pandas frame's types takes longer than predicting its rows.
        native = frame.to_native()
        if (numbers := native.to_numpy()).dtype.kind in "biuf":
            return reader.table(native.columns.tolist(), numbers, [])
    names = [
        name
        for name, dtype in frame.schema.items()
        if (dtype.is_numeric() or dtype == nw.Boolean) and name not in reader.nominal
    ]
    numbers = dataframe.to_numpy(frame.select(names)) if names else np.zeros((len(frame), 0))
    others = [_column(frame, name) for name in set(frame.columns).difference(names)]
    return reader.table(names, numbers, others)


def _column(frame: Frame, name: str) -> Column:
    cells = frame.get_column(name).to_list()
    try:
        return Column(name, *factorise(cells))
    except TypeError:  # something unhashable, which the reader will name
        return Column(name, cells, np.arange(len(cells)))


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


def probability_frame(probabilities: Floats, classes: list[Any], like: Frame) -> Any:
    if like.implementation.is_pandas_like():
        return dataframe.to_native_frame(probabilities, like=like, columns=classes)
    return dataframe.to_native_frame(dict(zip(classes, probabilities.T, strict=True)), like=like)


def label_series(labels: list[Any], like: Frame) -> Any:
    return dataframe.to_native_series(labels, name="", like=like)
