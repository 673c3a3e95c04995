"""What executors hold for the length of a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from pyspark import Broadcast
from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")


@contextmanager
def broadcast(spark: SparkSession, value: T) -> Iterator["Broadcast[T]"]:
    shared = spark.sparkContext.broadcast(value)
    try:
        yield shared
    finally:
        shared.destroy()


@contextmanager
def persisted(frame: DataFrame) -> Iterator[DataFrame]:
    """Without it, each action on the frame would run it again."""
    try:
        yield frame.persist()
    finally:
        frame.unpersist()
