"""Data frames (pandas, polars, Arrow) in and out, through narwhals."""

from collections.abc import Collection, Hashable, Sequence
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
    return reader.columns(_columns(frame, reader.nominal), len(frame))


def _columns(frame: Frame, nominal: Collection[Hashable]) -> list[Column]:
    numeric = [
        name
        for name, dtype in frame.schema.items()
        if (dtype.is_numeric() or dtype == nw.Boolean) and name not in nominal
    ]
    found = []
    if numeric:
        numbers = dataframe.to_numpy(frame if len(numeric) == frame.shape[1] else frame.select(numeric))
        found = [Column(name, cells) for name, cells in zip(numeric, numbers.T, strict=True)]
    for name in set(frame.columns).difference(numeric):
        cells = frame.get_column(name).to_list()
        try:
            distinct, positions = factorise(cells)
        except TypeError:  # something unhashable, which the reader will name
            distinct, positions = cells, np.arange(len(cells))
        found.append(Column(name, positions, distinct))
    return found


def to_list(series: Any) -> list[Any]:
    """The items of a series of any library, or of an array or a sequence."""
    wrapped = nw.from_native(series, series_only=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        return wrapped.to_list()
    return list(series.tolist() if isinstance(series, np.ndarray) else series)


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
