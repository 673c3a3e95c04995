"""What one value means: a number, a level, a time, or nothing."""

import datetime
import math
import re
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import xxhash

LONGEST_LEVEL = 256  # characters; longer text is told apart by its beginning
# What databases, R, pandas and spreadsheets write for no value, in lower case. "None" is left
# out, because it is as often a category.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "nan", "<na>", "null", "\\n", "?"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"}
)
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(MISSING_WORDS, math.nan)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d|$)", re.ASCII)

Meaning = float | str | datetime.datetime


class Timestamp(float):
    """A number that its schema calls a time. It stays a number to those who knew it as one."""

    moment: datetime.datetime

    def __new__(cls, number: float, moment: datetime.datetime) -> Self:
        self = super().__new__(cls, number)
        self.moment = moment
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[float, datetime.datetime]]:
        return type(self), (float(self), self.moment)


def read(name: Hashable, value: Any, nominal: bool = False, timeless: bool = False) -> Meaning:
    """NaN and the infinities mean missing. With `timeless`, text and numbers are never times."""
    if isinstance(value, str):
        text = value.strip()
        if _ISO_TIME.match(text) and not (nominal or timeless):
            try:
                return datetime.datetime.fromisoformat(text)
            except ValueError:
                return text[:LONGEST_LEVEL]
        if nominal and text.isascii() and text.isdigit():  # long codes outrun a float's digits
            return text.lstrip("0")[:LONGEST_LEVEL] or "0"
        if nominal and text == "NA":  # North America, or Namibia
            return text
        try:
            number = _WORDS[word] if (word := text.lower()) in _WORDS else float(text)
        except ValueError:
            return text[:LONGEST_LEVEL]
    elif isinstance(value, Timestamp) and not (nominal or timeless):
        return value.moment
    elif isinstance(value, datetime.date | np.datetime64):
        return _moment(value)
    else:
        number = _number(name, value)
    if nominal and math.isfinite(number):
        exact = value if isinstance(value, int | np.integer) else number
        return str(int(exact)) if number.is_integer() else repr(number)
    return number


def hashed(text: str) -> float:
    """52 bits, which a float holds exactly."""
    return float(xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass")) >> 12)


def is_null(value: Any) -> bool:
    """None or pandas' NA, told without importing pandas."""
    return value is None or type(value).__name__ == "NAType"


def _moment(value: Any) -> datetime.datetime | float:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]").item()  # None for NaT, and a number past 9999
    if not isinstance(value, datetime.date) or value != value:
        return math.nan
    if isinstance(value, datetime.datetime):
        return value
    return datetime.datetime(value.year, value.month, value.day)


def _number(name: Hashable, value: Any) -> float:
    if is_null(value) or isinstance(value, datetime.time):
        return math.nan
    try:
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if isinstance(value, np.timedelta64):
            return float(value / np.timedelta64(1, "s"))
        return float(value)
    except OverflowError:
        return 1e308 if value > 0 else -1e308
    except (TypeError, ValueError):
        raise TypeError(
            f"attribute {name!r} holds a {type(value).__name__}; values must be numbers, "
            "booleans, text, times, lists of text or of numbers, dicts of these, or None"
        ) from None
