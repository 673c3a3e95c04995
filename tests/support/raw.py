"""Record batches that no client library would write, and a way to put them in a topic."""

import socket
import struct

from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

HEADER_BYTES = 61
_LENGTH, _CRC, _ATTRIBUTES = 8, 17, 21  # places in the header
CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def batch(records, codec="none"):
    """From (timestamp, key, value, headers) tuples."""
    builder = DefaultRecordBatchBuilder(2, CODECS[codec], False, -1, -1, -1, 2**30)
    for offset, record in enumerate(records):
        builder.append(offset, *record)
    return bytes(builder.build())


def sealed(data):
    """An edited batch, with its length and checksum put right."""
    data = bytearray(data)
    struct.pack_into(">i", data, _LENGTH, len(data) - _LENGTH - 4)
    struct.pack_into(">I", data, _CRC, calc_crc32c(bytes(data[_ATTRIBUTES:])))
    return bytes(data)


def with_latin1_headers(key, value):
    data = batch([(None, key, value, [("caf?", b"1"), ("trace", None), ("caf?", b"2")])])
    return sealed(data.replace(b"caf?", b"caf\xe9"))


def produce(address, topic, data, partition=0):
    """One Produce request, of version 7, to a broker that leads the partition."""
    name = len(topic).to_bytes(2) + topic.encode()
    request = struct.pack(">hhihhhii", 0, 7, 1, -1, -1, -1, 30_000, 1) + name
    request += struct.pack(">iii", 1, partition, len(data)) + data
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as link, link.makefile("rb") as replies:
        link.sendall(len(request).to_bytes(4) + request)
        reply = replies.read(int.from_bytes(replies.read(4)))
    [error] = struct.unpack_from(">h", reply, 8 + len(name) + 8)
    assert error == 0, f"the broker answered with the error code {error}"
