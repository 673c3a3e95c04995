"""Read Parquet a few rows at a time, as the JSON values that a producer would send."""

import base64
from collections.abc import Iterator
from datetime import date
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from connectors.errors import UserError
from connectors.files.table import FileTable, NumberedRow

BATCH_ROWS = 1_024  # Python objects are large, and bigger batches are no faster.
BUFFER_BYTES = 2**16  # For each column. Unbuffered, Arrow reads a whole row group at once.
PANDAS_INDEX = "__index_level_"
TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# What Python can hold in any zone. Databases write the days beyond for "never".
FIRST_DAY, LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date(1, 1, 3), date(9999, 12, 29)))


def read_parquet(stream: IO[bytes]) -> FileTable:
    done = 0
    total: int | None = None
    nominal: set[str] = set()

    def rows() -> Iterator[NumberedRow]:
        nonlocal done, total
        try:
            file = pq.ParquetFile(
                stream, buffer_size=BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            total = file.metadata.num_rows
            nominal.update(_dictionaries(_written_schema(file)))
            names = [name for name in file.schema_arrow.names if not name.startswith(PANDAS_INDEX)]
            for batch in file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
                plain = _plain(batch.to_struct_array()).to_pylist(maps_as_pydicts="strict")
                for fields in msgspec.to_builtins(plain, str_keys=True, enc_hook=str):
                    done += 1
                    yield NumberedRow(done, fields)
        except (pa.ArrowException, KeyError, ValueError) as error:
            raise UserError(
                f"the Parquet file is damaged or truncated ({error}); export it again"
            ) from error

    return FileTable(
        rows(), unit="row", nominal=nominal, progress=lambda: done / total if total else None
    )


def _written_schema(file: Any) -> Any:
    """Arrow reads a dictionary of numbers back as plain numbers, but keeps the writer's schema."""
    kept = (file.metadata.metadata or {}).get(b"ARROW:schema")
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(kept))) if kept else file.schema_arrow


def _dictionaries(fields: Any, prefix: str = "") -> Iterator[str]:
    for field in fields:
        if pa.types.is_dictionary(field.type):
            yield prefix + field.name
        elif pa.types.is_struct(field.type):
            yield from _dictionaries(field.type, f"{prefix}{field.name}.")


def _plain(column: Any) -> Any:
    """The column, at any depth, in types that Python has."""
    kind = column.type
    if pa.types.is_struct(kind):
        children = list(map(_plain, column.flatten()))
        return pa.StructArray.from_arrays(children, [field.name for field in kind])
    if pa.types.is_map(kind):
        return pa.MapArray.from_arrays(column.offsets, column.keys, _plain(column.items))
    if pa.types.is_nested(kind):
        lists = column.cast(pa.large_list(kind.value_field))
        return type(lists).from_arrays(lists.offsets, _plain(lists.values), mask=lists.is_null())
    if pa.types.is_temporal(kind):
        return _plain_time(column)
    return column.cast(pa.float64()) if pa.types.is_decimal(kind) else column


def _plain_time(column: Any) -> Any:
    """Python has no nanoseconds and no year 10000. A time with no date is missing, as in Python."""
    kind = column.type
    if pa.types.is_duration(kind):
        seconds = column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
        return pa.array(seconds, from_pandas=True)
    if pa.types.is_date32(kind):
        days = column.cast(pa.int32()).to_numpy(zero_copy_only=False)
    elif pa.types.is_timestamp(kind):
        ticks = column.cast(pa.int64()).to_numpy(zero_copy_only=False)
        days = ticks / TICKS_A_SECOND[kind.unit] / 86_400
        kind = pa.timestamp("us", kind.tz)
    else:
        return pa.nulls(len(column))
    held = pa.array((days >= FIRST_DAY) & (days <= LAST_DAY))
    return pc.if_else(held, column, None).cast(kind, safe=False)
