"""Snapshots on the model topic: cut into chunks, and put together only when whole.

Snapshots take turns in two slots, and a chunk's key is its slot and place. So compaction leaves
a bounded number of chunks, and a torn snapshot never overwrites the last whole one.
"""

import hashlib
import struct
from typing import NamedTuple

from connectors.kafka.clients.interface import Record

_MAGIC = b"SELMSNAP"
_FORMAT = 1
_CHUNK = struct.Struct(">8sHHH32s")  # magic, format, place, count, SHA-256 of the whole body
_BODY = struct.Struct(">QQ")  # model version, epoch milliseconds; then the model

# Half of a broker's default limit on a message.
CHUNK_BYTES = 512 * 1024
MAX_CHUNKS = 1024
# One for each slot, and one for chunks that compaction has left over from a larger model.
_UNFINISHED = 3


class Published(NamedTuple):
    version: int
    made_at: int
    model: bytes


def chunk_records(topic: str, slot: int, snapshot: Published) -> list[Record]:
    body = _BODY.pack(snapshot.version, snapshot.made_at) + snapshot.model
    digest = hashlib.sha256(body).digest()
    parts = [body[start : start + CHUNK_BYTES] for start in range(0, len(body), CHUNK_BYTES)]
    return [
        Record(
            topic,
            f"snapshot/{slot}/{place}".encode(),
            _CHUNK.pack(_MAGIC, _FORMAT, place, len(parts), digest) + part,
            partition=0,
        )
        for place, part in enumerate(parts)
    ]


class Assembler:
    def __init__(self) -> None:
        self._unfinished: dict[tuple[bytes, int], dict[int, bytes]] = {}

    def add(self, chunk: bytes) -> Published | None:
        """The snapshot that this chunk completes. Raises ValueError for what cannot be one."""
        if len(chunk) < _CHUNK.size or not chunk.startswith(_MAGIC):
            raise ValueError("it is not a stream-elm snapshot")
        _, format_, place, count, digest = _CHUNK.unpack_from(chunk)
        if format_ != _FORMAT:
            raise ValueError(f"its format ({format_}) needs a newer stream-elm")
        if not place < count <= MAX_CHUNKS:
            raise ValueError("its header is corrupt")
        parts = self._unfinished.setdefault((digest, count), {})
        parts[place] = chunk[_CHUNK.size :]
        if len(parts) < count:
            if len(self._unfinished) > _UNFINISHED:
                del self._unfinished[next(iter(self._unfinished))]
            return None
        del self._unfinished[digest, count]
        body = b"".join(parts[place] for place in range(count))
        if len(body) < _BODY.size or hashlib.sha256(body).digest() != digest:
            raise ValueError("its checksum is wrong")
        version, made_at = _BODY.unpack_from(body)
        return Published(version, made_at, body[_BODY.size :])
