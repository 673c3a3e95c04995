"""The container of every stored document: a ZIP of one JSON text and NumPy arrays.

Nothing in it is pickled. A document is made of dicts, lists, arrays, and the types of names.
"""

import io
import json
import tokenize
import zipfile
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

DOCUMENT = "stream-elm.json"
VERSION = 2
COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}

_Built = TypeVar("_Built")


def pack(kind: str, content: Any) -> bytes:
    arrays: list[NDArray[Any]] = []
    document = {"format": kind, "version": VERSION, "content": _flatten(content, arrays)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(kind: str, data: bytes, build: Callable[[int, Any], _Built]) -> _Built:
    """What `build` makes of the version and the content.

    Raises ValueError, saying whether the data is foreign, truncated, corrupt or newer.
    """
    if not data:
        raise ValueError(f"it is empty, so a truncated {kind} or none at all")
    if DOCUMENT.encode() not in data[:64] and not (len(data) < 64 and data.startswith(b"PK")):
        raise ValueError(f"it is not a {kind}")
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise ValueError(f"the {kind} is truncated or corrupt: its end is missing") from None
    try:
        document = json.loads(_member(archive, DOCUMENT))
        found, found_version = document["format"], int(document["version"])
        if found == kind and found_version <= VERSION:
            return build(found_version, _restore(document["content"], archive))
    except (
        zipfile.BadZipFile, ArithmeticError, AttributeError, EOFError, LookupError, MemoryError,
        RuntimeError, SyntaxError, tokenize.TokenError, TypeError, ValueError,
    ) as error:  # fmt: skip
        raise ValueError(f"the {kind} is corrupt: {error}") from error
    if found != kind:
        raise ValueError(f"it is a {found!r}, not a {kind}")
    raise ValueError(
        f"the {kind} has format {found_version}, newer than this release's {VERSION}; "
        "upgrade stream-elm"
    )


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Reading whole checks the CRC. Stored members cannot unpack to more than the file's size."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.read(name)


def _flatten(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list):
        return [_flatten(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": len(arrays) - 1}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if type(value) in COLLECTIONS.values():
        items = list(value) if isinstance(value, tuple) else sorted(value, key=repr)
        return {type(value).__name__: _flatten(items, arrays)}
    if isinstance(value, dict):
        return {"fields": {key: _flatten(item, arrays) for key, item in value.items()}}
    raise TypeError(
        f"cannot save {value!r}: names and labels must be text, numbers, bytes, or tuples of them"
    )


def _restore(tree: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(tree, list):
        return [_restore(item, archive) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, body),) = tree.items()
    if tag == "array":
        return np.load(io.BytesIO(_member(archive, f"{body}.npy")), allow_pickle=False)
    if tag == "bytes":
        return bytes.fromhex(body)
    if tag != "fields":
        return COLLECTIONS[tag](_restore(body, archive))
    return {key: _restore(item, archive) for key, item in dict(body).items()}
