"""A batch cut into rows that can each wait for a label, and such rows made a batch again.

A row keeps its columns as they were answered, so it is never read a second time.
"""

import functools
import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from connectors.pipeline.settings import Class
from stream_elm.serving import ATTRIBUTE, Batch, Entries, Reader, attribute_id, starts_of

_CELL = 8  # bytes of a slot, and of a value
_SHARED_NAMES = 1024  # past this, a row that waits must not keep its whole batch's names alive
_BYTES_A_FIELD = 100  # of a dict in memory


class Layout:
    """What rows with the same slots have in common."""

    def __init__(self, names: Mapping[int, Hashable], keyed: bool, slots: bytes) -> None:
        self.names, self.keyed, self.slots = names, keyed, slots
        if len(names) > _SHARED_NAMES:
            self.names = self._own_names()

    @functools.cached_property
    def stored(self) -> bytes:
        """The names, `keyed`, and the slots unless they are just the names' ids."""
        names = self._own_names()
        slots = b"" if self.slots == _slots_of(names) else self.slots
        return msgspec.msgpack.encode((list(names.values()), self.keyed, slots))

    def _own_names(self) -> dict[int, Hashable]:
        ids = (np.frombuffer(self.slots, "<i8") & ATTRIBUTE).tolist()
        return {own: self.names[own] for own in ids if own in self.names}


Columns = tuple[Layout, bytes]
KeptRow = Columns | dict[str, Any]  # a dict for a River classifier, or if release 1.0 stored it


class Served(msgspec.Struct, gc=False, array_like=True):
    """What is kept of an event until its label comes. The field order is part of the state."""

    row: KeptRow
    prediction: Class | None
    baseline: Class | None  # the last label known when the event was answered
    learned_before: int  # rows that the answering model had learned
    mark: float = float("nan")  # what the monitors keep of its probabilities
    presumed: bool = False  # whether its keys' profiles count it as the default class


def cut(batch: Batch) -> list[KeptRow]:
    starts, slots, values = batch.entries.tight()
    edges = list(itertools.pairwise((starts * _CELL).tolist()))
    all_slots, cells = slots.astype("<i8").tobytes(), values.astype("<f8").tobytes()
    own_slots = [all_slots[start:stop] for start, stop in edges]
    own_cells = [cells[start:stop] for start, stop in edges]
    if own_slots and own_slots.count(own_slots[0]) == len(own_slots):
        layout = Layout(batch.names, batch.keyed, own_slots[0])
        return list(zip(itertools.repeat(layout), own_cells))
    layouts = {each: Layout(batch.names, batch.keyed, each) for each in set(own_slots)}
    return list(zip(map(layouts.__getitem__, own_slots), own_cells, strict=True))


def gather(rows: Sequence[KeptRow], reader: Reader) -> Batch:
    """The rows as they were answered. Those of release 1.0 get neutral columns."""
    parts = []
    for kind, run in itertools.groupby(rows, type):
        same: list[Any] = list(run)
        parts.append(reader.rows(same).neutral() if kind is dict else _gathered(same))
    return Batch.concat(parts)


def _gathered(rows: list[Columns]) -> Batch:
    layouts, cells = zip(*rows, strict=True)
    distinct = dict.fromkeys(layouts)
    names: dict[int, Hashable] = {}
    for shared in {id(layout.names): layout.names for layout in distinct}.values():
        names.update(shared)
    entries = Entries(
        starts_of(list(map(len, cells))) // _CELL,
        np.frombuffer(b"".join([layout.slots for layout in layouts]), "<i8").astype(np.int64),
        np.frombuffer(b"".join(cells), "<f8").astype(np.float64),
    )
    return Batch(entries, names, any(layout.keyed for layout in distinct), derived=True)


def bytes_held(rows: Sequence[KeptRow]) -> int:
    """About what they take in memory."""
    return sum([2 * len(r[1]) if isinstance(r, tuple) else _BYTES_A_FIELD * len(r) for r in rows])


def dump_served(served: Served) -> bytes:
    try:
        return _encode(served)
    except OverflowError:  # MessagePack stops at 64 bits
        assert isinstance(served.row, dict)
        row = {
            name: str(value) if type(value) is int and value.bit_length() > 63 else value
            for name, value in served.row.items()
        }
        return _encode(msgspec.structs.replace(served, row=row))


def load_served(data: bytes) -> Served:
    """Raises ValueError if it is damaged."""
    served = _decode(data)
    if isinstance(served.row, dict):
        msgspec.convert(served.row, dict[str, bool | int | float | str | None])
    elif len(served.row[0].slots) != len(served.row[1]) or len(served.row[1]) % _CELL:
        raise ValueError("a row's values do not fit its slots")
    return served


@functools.lru_cache(64)
def _layout(stored: bytes) -> Layout:
    spelt, keyed, slots = msgspec.msgpack.decode(stored, type=tuple[list[str], bool, bytes])
    names = {attribute_id(name): name for name in spelt}
    return Layout(names, keyed, slots or _slots_of(names))


def _slots_of(names: Mapping[int, Hashable]) -> bytes:
    return np.fromiter(names, "<i8", len(names)).tobytes()


_encode = msgspec.msgpack.Encoder(enc_hook=lambda layout: layout.stored).encode
_decode = msgspec.msgpack.Decoder(Served, dec_hook=lambda _, stored: _layout(stored)).decode
