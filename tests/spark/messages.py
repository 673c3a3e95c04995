"""A micro-batch as Spark's Kafka source gives it, and surroundings with no broker."""

import msgspec
import pyarrow as pa

_HEADER = pa.struct([("key", pa.string()), ("value", pa.binary())])
_COLUMNS = pa.schema(
    {
        "topic": pa.string(),
        "partition": pa.int32(),
        "offset": pa.int64(),
        "timestamp": pa.timestamp("ms", "UTC"),
        "key": pa.binary(),
        "value": pa.binary(),
        "headers": pa.list_(_HEADER),
    }
)


def table_of(messages):
    return pa.Table.from_pylist(list(map(msgspec.structs.asdict, messages)), _COLUMNS)


def frame_of(spark, messages):
    return spark.createDataFrame(table_of(messages))


class Quiet:
    """`behind` holds the times of the partitions that have unread messages."""

    def __init__(self):
        self.behind, self.letters = [], []

    def busy(self, reached):
        return self.behind

    def reject(self, letters):
        self.letters += letters

    def settle(self):
        return None
