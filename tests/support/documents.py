"""A digest of a stored document, by which a test can compare it with a recorded one."""

import hashlib

import numpy as np


def digest(document):
    """It depends on every value and its type, but not on the order of a dict or a set."""
    return hashlib.sha256(_spelled(document).encode()).hexdigest()


def _spelled(value):
    if isinstance(value, np.ndarray):
        return f"array({value.dtype.name}, {value.shape}, {value.tobytes().hex()})"
    if isinstance(value, dict):
        items = [f"{name}: {_spelled(value[name])}" for name in sorted(value)]
    elif isinstance(value, set | frozenset):
        items = sorted(map(_spelled, value))
    elif isinstance(value, list | tuple):
        items = list(map(_spelled, value))
    else:
        return repr(value)
    return f"{type(value).__name__}({', '.join(items)})"
