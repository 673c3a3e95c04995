"""The one shape of row that the join stores and shuffles: entries, and what has just arrived."""

import pickle
from collections.abc import Sequence
from typing import Any, Final

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

# Kinds of row, after the states of the join's own entries. Only the first is stored.
GONE: Final = 3  # hides the older entries of an id that is forgotten
EVENT: Final = 4
LABEL: Final = 5
REJECTED: Final = 6  # a dead letter
REPORT: Final = 7  # all that a task has to tell the driver

UNNAMED = b"\xff"  # starts the key of an event with no id of its own, and never occurs in UTF-8

ROWS = pa.schema(
    [
        ("key", pa.binary()),
        ("kind", pa.int8()),
        ("time", pa.int64()),
        ("serial", pa.int64()),  # orders the messages of one millisecond
        ("batch", pa.int64()),  # the micro-batch that wrote the entry
        ("lot", pa.int64()),  # the id's `sample_rank`
        ("label", pa.binary()),  # with its weight
        ("served", pa.binary()),
    ]
)
SCHEMA = from_arrow_schema(ROWS)

Row = tuple[bytes, int, int, int, int, int, bytes | None, bytes | None]
_SERIAL_BITS = 20  # leaves room for times up to the year 2248


def order_of(time: int, serial: int) -> int:
    return time << _SERIAL_BITS | serial % (1 << _SERIAL_BITS)


def is_kind(*kinds: int) -> Column:
    return sql.col("kind").isin(*kinds)


def to_arrow(rows: Sequence[Row]) -> pa.RecordBatch:
    return pa.record_batch(list(zip(*rows, strict=True)) or [()] * len(ROWS), schema=ROWS)


def parcel(kind: int, value: object) -> Row:
    """A Python value on its way to the driver. It is never stored."""
    return b"", kind, 0, 0, 0, 0, None, pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def reports(frame: DataFrame) -> list[Any]:
    found = frame.where(is_kind(REPORT)).select("served").toArrow()
    return [pickle.loads(each.as_buffer()) for each in found["served"]]
