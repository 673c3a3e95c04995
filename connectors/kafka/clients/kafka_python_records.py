"""Fetched bytes to messages, for kafka-python.

The library's own parser raises at a batch that it cannot read, and at a header name that is not
UTF-8, and so never gets past either. It also builds three objects for each record.
"""

from collections.abc import Iterator
from typing import Any

from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.protocol.consumer import IsolationLevel
from kafka.record import MemoryRecords
from kafka.record.util import decode_varint

from connectors.kafka.clients.interface import NO_TIME, unparsed
from connectors.pipeline.records import Message

# A damaged batch's own count of its offsets is believed up to this. Producers send far fewer.
_MOST_OFFSETS = 100_000


class FetchedMessages(Fetcher.PartitionRecords):  # type: ignore[misc]  # the library is untyped
    """One partition's part of a fetch, parsed a batch at a time as it is polled."""

    def _unpack_records(self, tp: TopicPartition, fetched: MemoryRecords, *_: Any) -> Iterator[Any]:
        for batch in fetched:
            messages, end = self._read(tp, batch)
            for message in messages:
                self.next_fetch_offset = message.offset + 1
                yield message
            self.next_fetch_offset = max(self.next_fetch_offset, end)
        self.bytes_read = fetched.size_in_bytes()
        self.drain()

    def _read(self, tp: TopicPartition, batch: Any) -> tuple[list[Message], int]:
        """A batch's messages from the fetch's offset on, and the offset that follows it."""
        first = self.next_fetch_offset
        try:
            if self.check_crcs and not batch.validate_crc():
                raise ValueError("its checksum is wrong")
            if batch.magic < 2:  # written before Kafka 0.11
                found = [
                    Message(
                        tp.topic, tp.partition, r.offset, r.timestamp or NO_TIME, r.key, r.value
                    )
                    for r in batch
                ]
                end = found[-1].offset + 1
            else:
                if batch.last_offset_delta < 0:
                    raise ValueError("it ends before it begins")
                self.leader_epoch = batch.leader_epoch
                found = [] if self._is_hidden(batch) else parse(tp, batch)
                end = batch.next_offset
        except Exception as error:  # each codec raises its own kinds
            return self._unparsed(tp, batch, error)
        if found and found[0].offset < first:
            found = [message for message in found if message.offset >= first]
        return found, end

    def _is_hidden(self, batch: Any) -> bool:
        """Whether it is a transaction's marker, or part of one that was aborted."""
        if self.isolation_level == IsolationLevel.READ_COMMITTED and batch.has_producer_id():
            self._consume_aborted_transactions_up_to(batch.last_offset)
            if self._contains_abort_marker(batch):
                self.aborted_producer_ids.discard(batch.producer_id)
            elif self._is_batch_aborted(batch):
                return True
        return bool(batch.is_control_batch)

    def _unparsed(
        self, tp: TopicPartition, batch: Any, error: Exception
    ) -> tuple[list[Message], int]:
        first = max(self.next_fetch_offset, batch.base_offset)
        end = batch.next_offset if batch.magic >= 2 else first + 1
        if not first < end <= first + _MOST_OFFSETS:
            end = first + 1
        return [
            unparsed(tp.topic, tp.partition, offset, error) for offset in range(first, end)
        ], end


def parse(tp: TopicPartition, batch: Any) -> list[Message]:
    """The records of a batch of format 2: kafka.apache.org/documentation/#record."""
    batch._maybe_uncompress()
    data = bytes(batch._buffer)
    at = batch._pos
    topic, number = tp
    base = batch.base_offset
    messages = []
    first_time = batch.first_timestamp
    previous = -1
    last = batch.last_offset_delta
    broker_time = batch.max_timestamp if batch.timestamp_type == batch.LOG_APPEND_TIME else None
    for _ in range(batch.records_count):
        size, at = decode_varint(data, at)
        end = at + size
        delay, at = decode_varint(data, at + 1)  # past the attributes, which are unused
        place, at = decode_varint(data, at)
        size, at = decode_varint(data, at)
        key = None if size < 0 else data[at : (at := at + size)]
        size, at = decode_varint(data, at)
        value = None if size < 0 else data[at : (at := at + size)]
        headers, at = _headers(data, at) if data[at] else ((), at + 1)
        if at != end or not previous < place <= last:
            raise ValueError("a record's length or offset is wrong")
        previous = place
        timestamp = broker_time or first_time + delay
        messages.append(Message(topic, number, base + place, timestamp, key, value, headers))
    if at != len(data):
        raise ValueError("its length is wrong")
    return messages


def _headers(data: bytes, at: int) -> tuple[list[tuple[str, bytes | None]], int]:
    count, at = decode_varint(data, at)
    headers = []
    for _ in range(count):
        size, at = decode_varint(data, at)
        name = data[at : (at := at + max(size, 0))].decode(errors="replace")
        size, at = decode_varint(data, at)
        headers.append((name, None if size < 0 else data[at : (at := at + size)]))
    return headers, at
