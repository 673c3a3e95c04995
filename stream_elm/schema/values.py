"""What one attribute's value means: a number, a category's level, or nothing."""

import datetime
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

LONGEST_LEVEL = 256  # characters; longer text is told apart by its beginning
WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(["", "?", "n/a", "na", "null"], math.nan)


def read(name: Hashable, value: Any, nominal: bool = False) -> float | str:
    """A number, or the text of a level. NaN and the infinities mean missing."""
    if isinstance(value, str):
        text = value.strip()
        try:
            number = WORDS[text.lower()] if text.lower() in WORDS else float(text)
        except ValueError:
            return text[:LONGEST_LEVEL]
        if nominal and text.isascii() and text.isdigit():  # long codes outrun a float's digits
            return text.lstrip("0")[:LONGEST_LEVEL] or "0"
    else:
        number = _number(name, value)
    if nominal and math.isfinite(number):
        exact = value if isinstance(value, int | np.integer) else number
        return str(int(exact)) if number.is_integer() else repr(number)
    return number


def is_null(value: Any) -> bool:
    """None or pandas' NA, told without importing pandas."""
    return value is None or type(value).__name__ == "NAType"


def _number(name: Hashable, value: Any) -> float:
    if is_null(value):
        return math.nan
    if isinstance(value, datetime.date | datetime.time | np.datetime64):
        return math.nan  # a moment never comes again, so there is nothing to learn from it
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(np.timedelta64(value) / np.timedelta64(1, "s"))
    try:
        return float(value)
    except OverflowError:
        return 1e308 if value > 0 else -1e308
    except (TypeError, ValueError):
        raise TypeError(
            f"attribute {name!r} holds a {type(value).__name__}; "
            "values must be numbers, booleans, text or None"
        ) from None
