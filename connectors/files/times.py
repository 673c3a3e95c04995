"""A file's times as seconds since 1970."""

import math
from datetime import UTC, datetime
from typing import Any

from stream_elm.serving import read_value

# The years 1653 and 5138. As the model reads a time, a number beyond them counts a finer unit.
EARLIEST_SECONDS = -1e10
LATEST_SECONDS = 1e11


def count_in_seconds(count: float) -> float:
    """Return a finite count since 1970 in seconds. Its size tells its unit, down to nanoseconds."""
    while not EARLIEST_SECONDS < count < LATEST_SECONDS:
        count /= 1000
    return count


def moment_in_seconds(moment: datetime) -> float:
    """Return the seconds since 1970. A time with no zone is taken to be in UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def attribute_in_seconds(value: Any, numbers_are_times: bool) -> float | None:
    """Return the time that the model reads in an attribute's value, or None if it reads none."""
    if value is None or isinstance(value, list):
        return None
    meaning = read_value(None, value)
    if isinstance(meaning, datetime):
        return moment_in_seconds(meaning)
    if numbers_are_times and isinstance(meaning, float) and math.isfinite(meaning):
        return count_in_seconds(meaning)
    return None
