"""A learner's side of the model topic: which records carry the next snapshot.

A chunk's key is a numbered cell. A snapshot takes the lowest cells that the one before it does not
use, so a torn one spoils nothing, and compaction leaves no more than two.
"""

import itertools
import time
import uuid
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from connectors.kafka.clients.interface import ProducerRecord
from connectors.kafka.settings import ServiceSettings
from connectors.kafka.snapshots import CHUNK_BYTES, Chunks, Counted, Head, head_chunks, layer_chunks
from connectors.kafka.topics import OutputTopic
from stream_elm import serving

# Everything is sent again this often, in case the topic's retention has dropped some of it.
_REPUBLISH_SECONDS = 3600
# A new layer takes in each one under this many times its size. So the layers' number, and the
# times that a row is sent again, grow with the logarithm of the tables' size.
_LAYER_RATIO = 2


def output_topics(settings: ServiceSettings) -> list[OutputTopic]:
    topics = settings.topics
    if settings.role == "learner":
        outputs = [OutputTopic(topics.model, "--model-topic", compacted=True)]
    else:
        outputs = [OutputTopic(topics.predictions, "--predictions-topic")]
    if topics.dead_letter:
        outputs.append(OutputTopic(topics.dead_letter, "--dead-letter-topic"))
    return outputs


class _Layer(NamedTuple):
    digests: list[bytes]  # of its pieces
    cells: list[int]
    size: int
    since: int  # the tables' mark, after which it holds every change


class _Memory(msgspec.Struct):
    format: int = 1
    in_use: list[int] = []  # by the last snapshot delivered
    filled: list[int] = []


class Publisher:
    def __init__(self, topic: str, memory: bytes | None = None) -> None:
        self.made_at: float | None = None
        """When the last snapshot was made, in epoch seconds."""
        self._topic = topic
        saved = msgspec.json.decode(memory, type=_Memory) if memory else _Memory()
        self._in_use = set(saved.in_use)
        self._filled = set(saved.filled)
        self._run = uuid.uuid4().hex
        self._layers: list[_Layer] = []
        self._version: int | None = None
        self._mark = 0
        self._whole_due = 0.0

    def memory(self) -> bytes:
        """Take this once all earlier records are delivered, and save it before sending more."""
        saved = _Memory(in_use=sorted(self._in_use), filled=sorted(self._filled))
        return msgspec.json.encode(saved)

    def start_over(self) -> None:
        """Make the next snapshot a whole one, for a topic that has lost the earlier ones."""
        self._whole_due = 0.0

    def records(
        self, scorer: serving.Scorer, version: int, counted: Counted | None = None
    ) -> list[ProducerRecord]:
        """The snapshot, if one is due, and tombstones for the cells that nothing needs.

        One is due if the version has changed, or history has moved, which the version leaves out.
        """
        if time.monotonic() >= self._whole_due:
            self._layers = []
            self._version = None
            self._mark = 0
            self._whole_due = time.monotonic() + _REPUBLISH_SECONDS
        earlier = self._in_use
        cells: dict[int, bytes | None] = {}
        if version != self._version or scorer.mark != self._mark:
            free = (cell for cell in itertools.count() if cell not in earlier)
            if scorer.mark != self._mark:
                cells |= self._add_layer(scorer, free)
            self._version = version
            self._mark = scorer.mark
            self.made_at = time.time()
            head = _placed(head_chunks(self._head(scorer, version, self.made_at, counted)), free)
            cells |= head
            self._in_use = set(head).union(*(layer.cells for layer in self._layers))
        needed = earlier | self._in_use
        cells |= dict.fromkeys(self._filled - needed)
        self._filled = needed
        return [
            ProducerRecord(self._topic, b"snapshot/%d" % cell, value, partition=0)
            for cell, value in cells.items()
        ]

    def _head(
        self, scorer: serving.Scorer, version: int, made_at: float, counted: Counted | None
    ) -> Head:
        model = serving.dump_snapshot(scorer, tables=False)
        layers = tuple(digest for layer in self._layers for digest in layer.digests)
        return Head(version, round(made_at * 1000), model, layers, self._run, counted)

    def _add_layer(self, scorer: serving.Scorer, free: Iterator[int]) -> dict[int, bytes]:
        since = self._mark
        pieces = _pieces(scorer, since)
        size = _size(pieces)
        while self._layers and self._layers[-1].size < _LAYER_RATIO * max(size, CHUNK_BYTES):
            taken_in = self._layers.pop()
            since = taken_in.since
            size += taken_in.size
        if since != self._mark:
            pieces.clear()  # before their larger replacements are made
            pieces = _pieces(scorer, since)
        placed = {next(free): value for piece in pieces for value in piece.values}
        digests = [piece.digest for piece in pieces]
        self._layers.append(_Layer(digests, list(placed), _size(pieces), since))
        return placed


def _pieces(scorer: serving.Scorer, since: int) -> list[Chunks]:
    """Return a layer in pieces, so that neither side holds more than one copy of it."""
    return list(map(layer_chunks, serving.dump_changes_in_pieces(scorer, since)))


def _size(pieces: list[Chunks]) -> int:
    return sum(len(value) for piece in pieces for value in piece.values)


def _placed(chunks: Chunks, free: Iterator[int]) -> dict[int, bytes]:
    return {next(free): value for value in chunks.values}
