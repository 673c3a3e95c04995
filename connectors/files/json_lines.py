"""Read JSON Lines with the service's own parser, so that its limits hold here too."""

from collections.abc import Iterator

from connectors.errors import UserError, printable
from connectors.files.table import FileTable, NumberedRow
from connectors.pipeline.decoding.parsing import parse_json
from connectors.pipeline.records import Unreadable


def read_json_lines(lines: Iterator[str]) -> FileTable:
    # Files joined with cat keep their byte-order marks.
    texts = (line.lstrip("\ufeff").strip() for line in lines)
    return FileTable(_row(number, text) for number, text in enumerate(texts, 1) if text)


def _row(number: int, text: str) -> NumberedRow:
    if text.startswith("["):
        raise UserError(
            f"line {number} starts a JSON array, but JSON Lines has one object on each line; "
            "convert it with jq -c '.[]'"
        )
    try:
        fields = parse_json(text.encode())
    except Unreadable as error:
        raise UserError(
            f"line {number} is not one whole JSON object ({error}): {printable(text, 60)}; "
            "correct or remove it, or put each object on one line with jq -c ."
        ) from None
    if not isinstance(fields, dict):
        raise UserError(f"line {number} is not a JSON object: {printable(text, 60)}; remove it")
    return NumberedRow(number, fields)
