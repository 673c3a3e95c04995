"""Tells the events on the topic that `backfill` has counted already, from its file.

An event is one of them if its id is in the file, and it is no newer than the file. Its timestamp
cannot always show that, since it may have been sent late or sent again. So it is also one of them
if the file has its id with the same attributes. Any other event with such an id is a new event.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from connectors.pipeline.join.rules import id_text
from connectors.pipeline.records import Event, Id, Row
from connectors.pipeline.state.store import StateStore
from stream_elm.serving import read_value

KEY = "backfilled/"  # what the parts' names in the state store begin with
CONTENTS_KEY = f"{KEY}contents"
_IDS_KEY = f"{KEY}ids"
_TIMES_KEY = f"{KEY}times"

MOST_EVENTS = 5_000_000  # of the file's last, which then take 120 MB
_SENDING_MILLISECONDS = 10_000  # by which an event's timestamp may follow its time in the file
_KEPT_MILLISECONDS = 86_400_000  # after the backfill; no later message can be in its file
_HASH = np.dtype("<u8")

Hashes = NDArray[np.uint64]


class BackfillTimes(NamedTuple):
    """Both are epoch milliseconds."""

    last_moment: int  # of the file
    made_at: int


class BackfilledEvents:
    """The file's events, as sorted arrays of `id_hash` and of `content_hash`."""

    def __init__(self, times: BackfillTimes, ids: Hashes, contents: Hashes) -> None:
        self._times = times
        self._ids = ids
        self._contents = contents

    @classmethod
    def of(cls, times: BackfillTimes, ids: Iterable[int], contents: Iterable[int]) -> Self:
        return cls(times, np.sort(np.fromiter(ids, _HASH)), np.sort(np.fromiter(contents, _HASH)))

    @classmethod
    def load(cls, store: StateStore) -> Self | None:
        """Return those that a store has, if any. Raises ValueError if they are damaged."""
        times = store.get(_TIMES_KEY)
        if times is None:
            return None
        ids = np.frombuffer(store.get(_IDS_KEY) or b"", _HASH)
        contents = np.frombuffer(store.get(CONTENTS_KEY) or b"", _HASH)
        return cls(msgspec.json.decode(times, type=BackfillTimes), ids, contents)

    def save(self, store: StateStore) -> None:
        store.put(_TIMES_KEY, msgspec.json.encode(self._times))
        store.put(_IDS_KEY, self._ids.tobytes())
        store.put(CONTENTS_KEY, self._contents.tobytes())

    def are_past(self, clock: int) -> bool:
        """Return whether topics that have been read up to this time can hold no more of them."""
        return clock > self._times.made_at + _KEPT_MILLISECONDS

    def split(
        self, events: Sequence[Event], timestamp_attribute: str | None
    ) -> tuple[list[Event], list[Event]]:
        """Return the events that were in the file, and the new ones."""
        hashes = [0 if event.id is None else id_hash(event.id) for event in events]
        in_file = []
        new = []
        for event, is_known in zip(events, _contains(self._ids, hashes), strict=True):
            if is_known and self._is_same_event(event, timestamp_attribute):
                in_file.append(event)
            else:
                new.append(event)
        return in_file, new

    def _is_same_event(self, event: Event, timestamp_attribute: str | None) -> bool:
        """Tell an event of the file from a later one that uses its id again."""
        if 0 <= event.timestamp <= self._times.last_moment + _SENDING_MILLISECONDS:
            return True
        assert event.id is not None
        content = content_hash(event.id, event.attributes, [timestamp_attribute])
        return _contains(self._contents, [content])[0]


def id_hash(event_id: Id) -> int:
    return xxhash.xxh3_64_intdigest(id_text(event_id).encode(errors="surrogatepass"))


def content_hash(event_id: Id, attributes: Row, left_out: Sequence[str | None]) -> int:
    """Return a hash of an event's id and of what its values mean, however they are spelt."""
    meanings = []
    for name in sorted(attributes.keys() - left_out):
        meaning = _meaning(attributes[name])
        if meaning is not None:
            meanings.append((name, meaning))
    return xxhash.xxh3_64_intdigest(ascii(meanings).encode(), seed=id_hash(event_id))


def _meaning(value: Any) -> object:
    """Return a value as a number or text, or as a list of those. None if it is missing."""
    if isinstance(value, list):
        return list(map(_meaning, value))
    meaning = read_value(None, value)
    if isinstance(meaning, datetime):
        return meaning.replace(tzinfo=meaning.tzinfo or UTC).timestamp()
    if isinstance(meaning, float) and not math.isfinite(meaning):
        return None
    return meaning


def _contains(ordered: Hashes, hashes: Sequence[int]) -> list[bool]:
    wanted = np.array(hashes, _HASH)
    is_found = ordered.searchsorted(wanted, "left") < ordered.searchsorted(wanted, "right")
    return list(is_found.tolist())
