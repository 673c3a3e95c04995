"""Read Parquet a few rows at a time, as the JSON values that a producer would send."""

from collections.abc import Iterator
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from connectors.errors import UserError
from connectors.files.table import Row, Table

BATCH_ROWS = 1_024  # Python objects are large, and bigger batches are no faster.
BUFFER_BYTES = 2**16  # For each column. Unbuffered, Arrow reads a whole row group at once.
PANDAS_INDEX = "__index_level_"


def read_parquet(stream: IO[bytes]) -> Table:
    done = 0
    total: int | None = None

    def rows() -> Iterator[Row]:
        nonlocal done, total
        try:
            file = pq.ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False)
            total = file.metadata.num_rows
            names = [name for name in file.schema_arrow.names if not name.startswith(PANDAS_INDEX)]
            for batch in file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
                for fields in _plain_rows(batch):
                    done += 1
                    yield Row(done, fields)
        except (pa.ArrowException, KeyError) as error:
            raise UserError(f"the Parquet file is damaged or truncated ({error})") from error

    return Table(rows(), unit="row", progress=lambda: done / total if total else None)


def _plain_rows(batch: Any) -> list[dict[str, Any]]:
    """Times become ISO 8601 text, durations seconds, decimals floats, and maps objects."""
    batch = pa.record_batch(list(map(_plain_column, batch.columns)), names=batch.schema.names)
    rows = batch.to_pylist(maps_as_pydicts="strict")
    plain: list[dict[str, Any]] = msgspec.to_builtins(rows, str_keys=True, enc_hook=str)
    return plain


def _plain_column(column: Any) -> Any:
    kind = column.type
    if pa.types.is_timestamp(kind):  # Python's datetime has no nanoseconds.
        return column.cast(pa.timestamp("us", kind.tz), safe=False)
    if pa.types.is_duration(kind):
        return pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    return column.cast(pa.float64()) if pa.types.is_decimal(kind) else column
