"""The container of every stored document: a ZIP of one JSON text and NumPy arrays.

Nothing in it is pickled. A document is made of dicts, lists, arrays, and the types that names and
labels have. In the JSON, whatever is not a list or a plain value is an object with a single tag,
such as `{"array": 3}` for the member `3.npy`.
"""

import io
import json
import tokenize
import zipfile
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

DOCUMENT = "stream-elm.json"
VERSION = 3
COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}

_HEAD_BYTES = 64  # the first member's name is within these
# What ZIP, JSON, NumPy and our own readers raise for damaged data.
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    TypeError,
    ValueError,
)

_Built = TypeVar("_Built")


def pack(kind: str, content: Any, foreign: list[Any] | None = None) -> bytes:
    """Return a document of this kind as bytes.

    An object that no archive can hold raises TypeError. Given a list `foreign`, it is added to
    that instead, and the archive has only its index there.
    """
    arrays: list[NDArray[Any]] = []
    document = {"format": kind, "version": VERSION, "content": _to_json(content, arrays, foreign)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(
    kind: str, data: bytes, build: Callable[[int, Any], _Built], foreign: Sequence[Any] = ()
) -> _Built:
    """Return what `build` makes of the document's version and content.

    Raises ValueError, saying whether the data is of another kind, truncated, corrupt or newer.
    """
    archive = _open(kind, data)
    try:
        document = json.loads(_member(archive, DOCUMENT))
        found_kind = document["format"]
        version = int(document["version"])
        if found_kind == kind and version <= VERSION:
            return build(version, _from_json(document["content"], archive, foreign))
    except _SIGNS_OF_DAMAGE as error:
        raise ValueError(f"the {kind} is corrupt: {error}") from error
    if found_kind != kind:
        raise ValueError(f"it is a {found_kind!r}, not a {kind}")
    raise ValueError(
        f"the {kind} has format {version}, newer than this release's {VERSION}; upgrade stream-elm"
    )


def is_whole(data: bytes) -> bool:
    """Return whether a stored document of any kind passes its checksums. Nothing is built."""
    try:
        archive = _open("document", data)
        _member(archive, DOCUMENT)
        for name in archive.namelist():
            _member(archive, name)
    except _SIGNS_OF_DAMAGE:
        return False
    return True


def _open(kind: str, data: bytes) -> zipfile.ZipFile:
    if not data:
        raise ValueError(f"it is empty, so a truncated {kind} or none at all")
    is_stub_of_zip = len(data) < _HEAD_BYTES and data.startswith(b"PK")
    if DOCUMENT.encode() not in data[:_HEAD_BYTES] and not is_stub_of_zip:
        raise ValueError(f"it is not a {kind}")
    try:
        return zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise ValueError(f"the {kind} is truncated or corrupt: its end is missing") from None


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read a member whole, which checks its CRC.

    A compressed one is refused, since it could unpack to far more than the file's size.
    """
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.read(name)


def _to_json(value: Any, arrays: list[NDArray[Any]], foreign: list[Any] | None) -> Any:
    """Return a value in JSON's types. Its arrays are added to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [_to_json(item, arrays, foreign) for item in value]
    if kind is dict:
        return {"fields": {key: _to_json(item, arrays, foreign) for key, item in value.items()}}
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": len(arrays) - 1}
    if kind in COLLECTIONS.values():
        items = list(value) if kind is tuple else sorted(value, key=repr)
        return {kind.__name__: _to_json(items, arrays, foreign)}
    if foreign is not None and kind is not bytes:
        foreign.append(value)
        return {"foreign": len(foreign) - 1}
    return _subclass_to_json(value, arrays)


def _subclass_to_json(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Return bytes, or a subclass of bytes or of list, in JSON's types. Refuse anything else."""
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, list):
        return _to_json(list(value), arrays, None)
    raise TypeError(
        f"cannot save {value!r}: names and labels must be text, numbers, bytes, or tuples of them"
    )


def _from_json(tree: Any, archive: zipfile.ZipFile, foreign: Sequence[Any]) -> Any:
    if isinstance(tree, list):
        return [_from_json(item, archive, foreign) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, body),) = tree.items()
    if tag == "array":
        return np.load(io.BytesIO(_member(archive, f"{body}.npy")), allow_pickle=False)
    if tag == "bytes":
        return bytes.fromhex(body)
    if tag == "foreign":
        return foreign[body]
    if tag == "fields":
        return {key: _from_json(item, archive, foreign) for key, item in dict(body).items()}
    return COLLECTIONS[tag](_from_json(body, archive, foreign))
