"""Errors that the user can put right, and text that is safe to show them."""

import importlib
from types import ModuleType


class UserError(Exception):
    """A fault of the input, the settings or the surroundings: one line, with no traceback."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f'{module} is not installed: run `pip install ".[{extra}]"` in the stream-elm checkout'
        ) from error


def printable(value: object, limit: int = 200) -> str:
    """Users' text as one line of bounded length, with control characters spelt out.

    Rich markup is left alone: wrap the result in `rich.text.Text`.
    """
    text = str(value)
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
