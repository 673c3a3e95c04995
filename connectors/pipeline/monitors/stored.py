"""The monitors as a checkpoint holds them: documents that are written out field by field.

Format 2 is a byte for the version, a CRC-32, and MessagePack. Format 1 is JSON. Arrays are
little-endian bytes. Classes are never keys, so that they keep their types.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from connectors.pipeline.monitors.attributes import AttributeWatches, Watch
from connectors.pipeline.monitors.distance import FIRST_LEVEL, Sample
from connectors.pipeline.monitors.drift import DriftDetector
from connectors.pipeline.monitors.early_recall import ArrivedPositives
from connectors.pipeline.monitors.entities import PAGE, PAGES, EntityWatches
from connectors.pipeline.monitors.outcomes import Outcomes
from connectors.pipeline.monitors.ranking import BINS, Block, RankingWindow
from connectors.pipeline.monitors.spells import ENTITY, MAX_SENSORS, SENSOR
from connectors.pipeline.monitors.stuck import StuckDetector

KEY = "monitors"
VERSION = 2
# Of entities in one checkpoint: a millisecond's work, and all of 10,000 with nine sensors each.
ENTITY_BYTES = 2_000_000

Get = Callable[[str], bytes | None]
_Class = bool | int | float | str | None
_Count = Annotated[int, Meta(ge=0, lt=2**62)]
_Size = Annotated[float, Meta(ge=0, le=1e30)]
_Document = TypeVar("_Document")


@dataclass
class MonitorState:
    attributes: AttributeWatches = field(default_factory=AttributeWatches)
    prediction_drift: DriftDetector = field(default_factory=DriftDetector)
    outcomes: Outcomes = field(default_factory=Outcomes)
    last_label: Hashable = None
    arrived: ArrivedPositives = field(default_factory=ArrivedPositives)


class _Drift(Struct):
    window: bytes
    reference: bytes
    comparisons: _Count
    score: _Size | None
    usual_mean: _Size
    usual_variance: _Size
    drifting: bool
    alarms: _Count
    passed: _Size | None = None


class _Stuck(Struct):
    value: float
    run: _Count
    longest: _Size
    changes: _Count


class _Watch(Struct):
    drift: _Drift
    stuck: _Stuck
    last_row: _Count


class _Attributes(Struct):
    watches: dict[str, _Watch]
    rows: _Count


class _Arrived(Struct):
    labels: _Count = 0
    alerted: _Count = 0
    recent: list[tuple[bool, _Size]] = []


class _Shared(Struct):
    attributes: _Attributes
    prediction_drift: _Drift
    predictions: list[tuple[_Class, _Count]]
    recent: list[tuple[_Class, _Class, _Class]]
    last_label: _Class


class _Format1(_Shared):
    confusion: list[tuple[_Class, _Class, _Count]]


class _Format2(_Shared):
    classes: list[tuple[_Class, _Count, _Count, _Count]]
    """Labelled, predicted and correct."""
    recent_predictions: list[tuple[_Class, _Size]]
    positive: _Class
    blocks: list[tuple[bytes, bytes, bytes]]
    """Weights, rows and probability."""
    arrived: _Arrived = msgspec.field(default_factory=_Arrived)
    """Release 2.0 has none."""


class _Page(Struct):
    names: Annotated[list[str | None], Meta(min_length=PAGE, max_length=PAGE)]
    entities: bytes
    """Of the type `ENTITY`."""
    sensors: bytes
    """Of the type `SENSOR`, for as many places as the widest entity fills."""


def dump(state: MonitorState) -> dict[str, bytes]:
    outcomes: Any = state.outcomes
    tally = outcomes.overall
    watches = {
        name: _Watch(_dump_drift(watch.drift), _dump_stuck(watch.stuck), watch.last_row)
        for name, watch in state.attributes.watches.items()
    }
    document = _Format2(
        attributes=_Attributes(watches, state.attributes.rows),
        prediction_drift=_dump_drift(state.prediction_drift),
        predictions=list(outcomes.predictions.items()),
        recent=list(outcomes.recent),
        last_label=state.last_label,  # type: ignore[arg-type]
        classes=[
            (name, tally.labelled[name], tally.predicted[name], tally.correct[name])
            for name in tally.labelled | tally.predicted
        ],
        recent_predictions=list(outcomes.recent_predictions.items()),
        positive=outcomes.positive,
        blocks=[
            (_bytes(block.weights), _bytes(block.rows), _bytes(block.probability))
            for block in outcomes.window.blocks
        ],
        arrived=_Arrived(state.arrived.labels, state.arrived.alerted, list(state.arrived.recent)),
    )
    return {KEY: _pack(document)}


def load(get: Get) -> MonitorState:
    data = get(KEY)
    if data is None:
        return MonitorState()
    old = data.startswith(b"{")
    document = msgspec.json.decode(data, type=_Format1) if old else _unpack(data, _Format2)
    watches = {
        name: Watch(_load_drift(each.drift), _load_stuck(each.stuck), each.last_row)
        for name, each in document.attributes.watches.items()
    }
    outcomes = Outcomes(predictions=Counter(dict(document.predictions)))
    outcomes.recent.extend(document.recent)
    arrived = ArrivedPositives()
    if isinstance(document, _Format1):
        outcomes.overall.add({(label, answer): n for label, answer, n in document.confusion})
        for watch in watches.values():  # format 1 hashed levels differently, which is no drift
            if any(
                (each >= FIRST_LEVEL).any() for each in (watch.drift.window, watch.drift.reference)
            ):
                watch.restart()
    else:
        _load_outcomes(document, outcomes)
        arrived = ArrivedPositives(document.arrived.labels, document.arrived.alerted)
        arrived.recent.extend(document.arrived.recent)
    attributes = AttributeWatches(watches, document.attributes.rows)
    return MonitorState(
        attributes, _load_drift(document.prediction_drift), outcomes, document.last_label, arrived
    )


def dump_entities(watches: EntityWatches | None, whole: bool) -> dict[str, bytes]:
    """The pages that have waited longest. `whole` also blanks any that an earlier run left."""
    parts = {f"{KEY}/{page}": b"" for page in range(PAGES)} if whole else {}
    if watches is None:
        return parts
    for page in range(PAGES) if whole else list(watches.unsaved):
        if not whole and sum(map(len, parts.values())) >= ENTITY_BYTES:
            break
        watches.unsaved.pop(page, None)
        on_page = slice(page * PAGE, (page + 1) * PAGE)
        names = watches.names[on_page]
        entities = watches.entities[on_page]
        sensors = watches.sensors[: entities["sensors"].max(), on_page].view(np.uint8)
        empty = names.count(None) == PAGE
        parts[f"{KEY}/{page}"] = (
            b"" if empty else _pack(_Page(names, entities.tobytes(), sensors.tobytes()))
        )
    return parts


def load_entities(get: Get) -> EntityWatches | None:
    watches = None
    for page in range(PAGES):
        if data := get(f"{KEY}/{page}"):
            watches = watches or EntityWatches()
            document = _unpack(data, _Page)
            entities = np.frombuffer(document.entities, ENTITY).reshape(PAGE)
            sensors = np.frombuffer(document.sensors, SENSOR).reshape(-1, PAGE)
            if not entities["sensors"].max() <= len(sensors) <= MAX_SENSORS:
                raise ValueError("the entities and their sensors do not match")
            on_page = slice(page * PAGE, (page + 1) * PAGE)
            watches.names[on_page] = document.names
            watches.entities[on_page] = entities
            watches.sensors[: len(sensors), on_page] = sensors
    if watches:
        watches.reindex()
    return watches


def _pack(document: Struct) -> bytes:
    body = msgspec.msgpack.encode(document)
    return bytes([VERSION]) + zlib.crc32(body).to_bytes(4, "little") + body


def _unpack(data: bytes, kind: type[_Document]) -> _Document:
    if len(data) < 5 or zlib.crc32(data[5:]) != int.from_bytes(data[1:5], "little"):
        raise ValueError("the checksum does not match")
    if data[0] != VERSION:
        raise ValueError(f"the format is {data[0]}, and this release reads up to {VERSION}")
    return msgspec.msgpack.decode(data[5:], type=kind)


def _load_outcomes(document: _Format2, outcomes: Outcomes) -> None:
    tally = outcomes.overall
    for name, *counts in document.classes:
        for counter, count in zip(
            (tally.labelled, tally.predicted, tally.correct), counts, strict=True
        ):
            if count:
                counter[name] = count
    outcomes.recent_predictions = dict(document.recent_predictions)
    outcomes.positive = document.positive
    outcomes.window = RankingWindow(
        [
            Block(
                _floats(weights).reshape(2, BINS), _floats(rows).reshape(2), _floats(p).reshape(2)
            )
            for weights, rows, p in document.blocks
        ]
    )


def _dump_drift(live: DriftDetector) -> _Drift:
    return _Drift(
        _bytes(live.window), _bytes(live.reference), live.comparisons, live.score,
        live.usual_mean, live.usual_variance, live.drifting, live.alarms, live.passed,
    )  # fmt: skip


def _load_drift(saved: _Drift) -> DriftDetector:
    return DriftDetector(
        _floats(saved.window), _floats(saved.reference), saved.comparisons, saved.score,
        saved.usual_mean, saved.usual_variance, saved.drifting, saved.alarms, saved.passed,
    )  # fmt: skip


def _dump_stuck(live: StuckDetector) -> _Stuck:
    return _Stuck(live.value, live.run, live.longest, live.changes)


def _load_stuck(saved: _Stuck) -> StuckDetector:
    return StuckDetector(saved.value, saved.run, saved.longest, saved.changes)


def _bytes(array: Sample) -> bytes:
    return array.astype("<f8", copy=False).tobytes()


def _floats(data: bytes) -> Sample:
    values = np.frombuffer(data, "<f8").astype(np.float64)
    if not np.isfinite(values).all():
        raise ValueError("a stored value is not a number")
    return values
