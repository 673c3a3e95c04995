"""When a row happened and when its label became known, as a file's columns give them."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from connectors.errors import UserError, printable

LATEST_SECONDS = 1e11  # The year 5138. A greater number counts thousandths, or finer.


def read_seconds(value: Any, column: str, place: str) -> float:
    """From a number or an ISO 8601 time. 01/02/2024 could be either of two days."""
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            while abs(number) > LATEST_SECONDS:
                number /= 1000
            return number
    with suppress(TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    found = "is empty" if value is None else f"has {printable(repr(value), 40)}"
    raise UserError(
        f"{place}: the column {column!r} {found}; "
        "give it a number or an ISO 8601 time such as 2026-03-01T14:00:00Z, or use --delay"
    )
