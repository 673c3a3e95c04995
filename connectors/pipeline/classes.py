"""The one rule for when two labels are the same class.

Labels that spell the same value are one class: `1`, `1.0`, `"1"`, `true` and `"True"`. The class
keeps the JSON type in which it was first learned.
"""

import functools
import json
import math
import re
import zlib
from collections.abc import Hashable, Iterable
from typing import Any, cast

from connectors.errors import printable
from connectors.pipeline.records import Unreadable
from connectors.pipeline.settings import Class

MAX_LABEL_LENGTH = 256  # every prediction repeats each class's name

# JSON's own grammar, so that codes such as "007" stay text.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "false": False}


def class_key(label: Class) -> Class:
    """Equal for labels of one class. Python's own equality does the rest: 1 == 1.0 == True."""
    if not isinstance(label, str):
        return label
    text = label.strip()
    if _NUMBER.fullmatch(text):
        return cast(float, json.loads(text))
    return _BOOLEANS.get(text.lower(), text)


@functools.lru_cache(1024)
def class_hash(label: Class) -> int:
    """Stands for the class in four bytes. It is stored, and never 0."""
    key = class_key(label)
    whole = not isinstance(key, str) and key == int(key)
    return zlib.crc32(repr(int(key) if whole else key).encode()) or 1


def class_name(label: Hashable) -> str:
    """The class as text, as in the keys of a prediction's `probabilities`."""
    return json.dumps(label) if isinstance(label, bool) else str(label)


def read_label(value: Any) -> Class | None:
    """The value as a label, or None if it says nothing: null, NaN or blank text."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, str):
        if len(value) > MAX_LABEL_LENGTH:
            raise Unreadable("bad_label", f"a label has at most {MAX_LABEL_LENGTH} characters")
        return value if value.strip() else None
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    raise Unreadable(
        "bad_label", f"a label is text, a boolean or a 64-bit number, not {printable(value, 40)}"
    )


class Spellings:
    """The classes met so far, each as it was first spelt."""

    def __init__(self, known: Iterable[Any], limit: int) -> None:
        self.limit = limit
        self._spellings: dict[Class, Class] = {class_key(label): label for label in known}

    def __len__(self) -> int:
        return len(self._spellings)

    def find(self, label: Class) -> Class | None:
        return self._spellings.get(class_key(label))

    def admit(self, label: Class) -> Class | None:
        """The label's class, added if it is new. None if there is no room for it."""
        if len(self._spellings) < self.limit:
            return self._spellings.setdefault(class_key(label), label)
        return self.find(label)
