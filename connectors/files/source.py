"""Open a data file, or standard input, as a stream of rows."""

import csv
import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from connectors.errors import UserError
from connectors.files.arff import is_arff, read_arff
from connectors.files.delimited import read_delimited
from connectors.files.json_lines import read_json_lines
from connectors.files.settings import STANDARD_INPUT, FileSettings
from connectors.files.table import FileTable, NumberedRow

MAX_LINE_CHARACTERS = 4 * 2**20  # Several times the largest event that the service takes.
OPENING_LINES = 20  # Enough to get past blank lines to the first one that shows the format.
GZIP_MAGIC = b"\x1f\x8b"
PARQUET_MAGIC = b"PAR1"
JSON_SUFFIXES = {".jsonl", ".ndjson"}
UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unzip it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\xfd7zXZ": "compressed with xz; pipe it through xzcat, and give - as FILE",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat, and give - as FILE",
    b"BZh91AY": "compressed with bzip2; pipe it through bzcat, and give - as FILE",
    b"ARROW1": "an Arrow file; save it as Parquet",
}


@contextmanager
def open_table(settings: FileSettings, is_code: Callable[[str], bool]) -> Iterator[FileTable]:
    """Open CSV, JSON Lines, Parquet or ARFF, plain or gzipped. The content decides which.

    `is_code` tells the columns of ids or categories, in which 1.10 is not the number 1.1.
    """

    def explained(rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
        with _explain_failures(settings):
            yield from rows

    with ExitStack() as stack:
        with _explain_failures(settings):
            table = _read(settings, is_code, stack)
        yield replace(table, rows=explained(table.rows))


def _read(settings: FileSettings, is_code: Callable[[str], bool], stack: ExitStack) -> FileTable:
    path = Path(settings.path)
    raw: Any = sys.stdin.buffer
    if settings.path != STANDARD_INPUT:
        raw = stack.enter_context(path.open("rb"))
    progress = _share_read(raw)
    stream: Any = gzip.open(raw) if raw.peek().startswith(GZIP_MAGIC) else raw  # noqa: SIM115
    opening = stream.peek(io.DEFAULT_BUFFER_SIZE)

    for magic, kind in UNSUPPORTED.items():
        if opening.startswith(magic):
            raise UserError(f"the file is {kind}")
    if opening.startswith(PARQUET_MAGIC):
        from connectors.files.parquet import read_parquet  # Arrow is slow to import.

        if stream is not raw or not raw.seekable():
            stream = _spool(stream, stack)
        return read_parquet(stream)

    # utf-8-sig is UTF-8 that allows a byte-order mark.
    encoding = "utf-8-sig" if settings.encoding == "utf-8" else settings.encoding
    lines = _lines(io.TextIOWrapper(stream, encoding, newline=""))
    first_lines = list(islice(lines, OPENING_LINES))
    is_json = "".join(first_lines).lstrip().startswith(("{", "[{", "[\n", "[\r"))
    lines = chain(first_lines, lines)
    if is_json or JSON_SUFFIXES.intersection(map(str.lower, path.suffixes)):
        return replace(read_json_lines(lines), progress=progress)
    if is_arff(first_lines) or ".arff" in map(str.lower, path.suffixes):
        return replace(read_arff(lines), progress=progress)
    csv.field_size_limit(MAX_LINE_CHARACTERS)  # The default is less than a long email.
    return replace(read_delimited(lines, settings, is_code), progress=progress)


def _share_read(raw: IO[bytes]) -> Callable[[], float | None]:
    if not raw.seekable():
        return lambda: None
    start = raw.tell()
    size = raw.seek(0, io.SEEK_END)
    raw.seek(start)
    return lambda: 1.0 if raw.closed else raw.tell() / max(size, 1)


def _spool(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Copy to a temporary file, since Parquet keeps its index at the end."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _lines(text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters; "
                "put one row on each line, or save the file as Parquet"
            )
        yield line


@contextmanager
def _explain_failures(settings: FileSettings) -> Iterator[None]:
    name = settings.name
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"{name} is not {settings.encoding} text; name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16"
        ) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(
            f"{name} is a damaged or truncated gzip file ({error}); copy it again"
        ) from error
    except OSError as error:
        raise UserError(f"cannot read {name}: {error.strerror or error}; check the path") from error
