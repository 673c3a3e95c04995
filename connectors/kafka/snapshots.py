"""Snapshots on the model topic: cut into chunks, and put together only when whole.

A snapshot is a head, which is the model without its large tables, and the layers that the head
names. The first layer holds every row of the tables, and each later one the rows changed since.
A large layer is sent in pieces, and the head names each piece as a layer.
In format 1, which release 1.0 sends, a head is the whole model.
"""

import hashlib
import mmap
import struct
from typing import NamedTuple

import msgspec

_MAGIC = b"SELMSNAP"
_CHUNK = struct.Struct(">8sHHH32s")  # magic, format, place, count, SHA-256 of the whole body
_FORMAT_1_HEAD = struct.Struct(">QQ")  # model version, epoch milliseconds; then the model
_FORMAT = 2
# The first byte of a chunk's part, in format 2.
_HEAD = b"H"
_LAYER = b"L"

# Half of a broker's default limit on a message.
CHUNK_BYTES = 512 * 1024
MAX_CHUNKS = 1024
_LARGE_PART_BYTES = 64 * 1024


class NewerFormat(ValueError):
    pass


class Counted(msgspec.Struct, frozen=True):
    """Which events a snapshot's history has counted."""

    topic: str = ""
    offsets: dict[int, int] = {}  # of the first that it has not, by partition
    # The last few, with the columns that they had, as `repeats.dump_columns` writes them.
    latest: bytes = b""


class Head(msgspec.Struct, frozen=True):
    version: int
    made_at: int  # epoch milliseconds
    model: bytes
    layers: tuple[bytes, ...] = ()  # their digests, oldest first
    run: str = ""  # the learner's process. Layers of different runs never go together
    counted: Counted | None = None  # only if the model has a history


class Chunks(NamedTuple):
    digest: bytes
    values: list[bytes]


def head_chunks(head: Head) -> Chunks:
    return _cut(_HEAD, msgspec.msgpack.encode(head))


def layer_chunks(changes: bytes) -> Chunks:
    return _cut(_LAYER, changes)


def _cut(kind: bytes, body: bytes) -> Chunks:
    digest = hashlib.sha256(body).digest()
    view = memoryview(body)
    parts = [view[start : start + CHUNK_BYTES] for start in range(0, len(body), CHUNK_BYTES)]
    headers = [_CHUNK.pack(_MAGIC, _FORMAT, n, len(parts), digest) for n in range(len(parts))]
    return Chunks(digest, [header + kind + p for header, p in zip(headers, parts, strict=True)])


class _Chunk(NamedTuple):
    offset: int
    format: int
    kind: bytes
    digest: bytes
    place: int
    total: int
    part: memoryview


def _set_apart(part: memoryview) -> memoryview:
    """Copy a large part to memory of its own, which goes back to the system as soon as it is freed.

    From the heap it would not, and a scorer would hold its tables twice over.
    """
    if len(part) < _LARGE_PART_BYTES:
        return part
    own = memoryview(mmap.mmap(-1, len(part)))
    own[:] = part
    return own


class Assembler:
    """Keeps the newest chunk of each key, as compaction does, and so no more than the topic."""

    def __init__(self) -> None:
        self._chunks: dict[bytes | None, _Chunk] = {}

    def add(self, offset: int, key: bytes | None, value: bytes | None) -> None:
        """Raises ValueError for what cannot be a chunk."""
        self._chunks.pop(key, None)
        if value is None:
            return
        if len(value) <= _CHUNK.size or not value.startswith(_MAGIC):
            raise ValueError("it is not a stream-elm snapshot")
        _, format_, place, total, digest = _CHUNK.unpack_from(value)
        if format_ > _FORMAT:
            raise NewerFormat(f"its format ({format_}) needs a newer stream-elm")
        if not place < total <= MAX_CHUNKS:
            raise ValueError("its header is corrupt")
        kind = _HEAD
        part = memoryview(value)[_CHUNK.size :]
        if format_ == _FORMAT:
            kind = bytes(part[:1])
            part = part[1:]
        self._chunks[key] = _Chunk(offset, format_, kind, digest, place, total, _set_apart(part))
        if len(self._chunks) > 2 * MAX_CHUNKS:  # more keys than a learner uses
            del self._chunks[next(iter(self._chunks))]

    def heads(self) -> list[tuple[int, bytes]]:
        """The last offset and the digest of each head whose chunks are all here, newest first."""
        ends = {c.digest: c.offset for c in self._chunks.values() if c.kind == _HEAD}
        return sorted(((end, d) for d, end in ends.items() if self.has(d)), reverse=True)

    def has(self, digest: bytes) -> bool:
        return bool(self._whole(digest))

    def head(self, digest: bytes) -> Head:
        self.check(digest)
        body = self.body(digest)
        if self._whole(digest)[0].format == _FORMAT:
            return msgspec.msgpack.decode(body, type=Head)
        if len(body) < _FORMAT_1_HEAD.size:
            raise ValueError("it is cut short")
        version, made_at = _FORMAT_1_HEAD.unpack_from(body)
        return Head(version, made_at, body[_FORMAT_1_HEAD.size :])

    def check(self, digest: bytes) -> None:
        """Raise ValueError unless the chunks of a body have its checksum."""
        found = hashlib.sha256()
        for chunk in self._whole(digest):
            found.update(chunk.part)
        if found.digest() != digest:
            raise ValueError("its checksum is wrong")

    def body(self, digest: bytes) -> bytes:
        """Return a body, which must have been checked."""
        return b"".join(chunk.part for chunk in self._whole(digest))

    def discard(self, digest: bytes) -> None:
        self._chunks = {key: c for key, c in self._chunks.items() if c.digest != digest}

    def discard_through(self, offset: int) -> None:
        self._chunks = {key: c for key, c in self._chunks.items() if c.offset > offset}

    def _whole(self, digest: bytes) -> list[_Chunk]:
        found = {c.place: c for c in self._chunks.values() if c.digest == digest}
        shapes = {(chunk.format, chunk.kind, chunk.total) for chunk in found.values()}
        whole = [total for _, _, total in shapes] == [len(found)]
        return [found[place] for place in sorted(found)] if whole else []
