"""All the monitors behind one face: feed it as events are served and as their labels join."""

import logging
from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

import msgspec
import numpy as np

from connectors.pipeline.monitors.attributes import AttributeWatches
from connectors.pipeline.monitors.distance import level
from connectors.pipeline.monitors.drift import WINDOW, DriftDetector
from connectors.pipeline.monitors.quality import summarize
from connectors.pipeline.monitors.report import Drift, Report

log = logging.getLogger(__name__)

# Labels behind the rolling figures: accuracy is then known to within about 3 points.
RECENT_LABELS = 1000


@dataclass
class _Saved:
    """The monitors as they stand in a checkpoint. Classes are never keys, so keep their types."""

    attributes: AttributeWatches = field(default_factory=AttributeWatches)
    prediction_drift: DriftDetector = field(default_factory=DriftDetector)
    predictions: list[tuple[Any, int]] = field(default_factory=list)
    confusion: list[tuple[Any, Any, int]] = field(default_factory=list)
    recent: list[tuple[Any, Any, Any]] = field(default_factory=list)
    last_label: Any = None


class Monitors:
    """Quality, drift and stuck sensors in bounded memory, and cheap for batches of any size."""

    def __init__(self, saved: _Saved | None = None) -> None:
        saved = saved or _Saved()
        self.last_label: Hashable = saved.last_label
        """The baseline's answer now. Keep it beside each prediction, and give both to `scored`."""
        self._attributes = saved.attributes
        self._prediction_drift = saved.prediction_drift
        self._predictions = Counter(dict(saved.predictions))
        self._confusion = Counter({(label, answer): n for label, answer, n in saved.confusion})
        self._recent = deque(saved.recent, maxlen=RECENT_LABELS)
        self._rows: list[Mapping[str, object]] = []
        self._answers: list[Hashable] = []

    def served(self, rows: Sequence[Mapping[str, object]], predictions: Sequence[Hashable]) -> None:
        """Take events' attributes and their predictions (None when there was no model yet)."""
        self._rows += rows
        self._answers += predictions
        if len(self._rows) >= WINDOW:
            self._digest()

    def scored(
        self,
        labels: Sequence[Hashable],
        predictions: Sequence[Hashable],
        baselines: Sequence[Hashable],
    ) -> None:
        """Take labels, each with the prediction and `last_label` from when it was answered."""
        for outcome in zip(labels, predictions, baselines, strict=True):
            self.last_label = outcome[0]
            if outcome[1] is not None:
                self._recent.append(outcome)
                self._confusion[outcome[:2]] += 1

    def report(self) -> Report:
        """The present figures. They cost a millisecond: ask once a second, not once a batch."""
        self._digest()
        watches = self._attributes.current()
        repeats = [label == baseline for label, _, baseline in self._recent]
        return Report(
            recent=summarize(Counter(outcome[:2] for outcome in self._recent)),
            baseline_accuracy=fmean(repeats) if repeats else None,
            overall=summarize(self._confusion),
            predictions=dict(self._predictions),
            prediction_drift=_reading(self._prediction_drift),
            attribute_drift={name: _reading(watch.drift) for name, watch in watches.items()},
            stuck=frozenset(name for name, watch in watches.items() if watch.stuck.stuck),
        )

    def dumps(self) -> bytes:
        """The state, for a checkpoint, whose format version covers it."""
        self._digest()
        saved = _Saved(
            self._attributes,
            self._prediction_drift,
            list(self._predictions.items()),
            [(*pair, count) for pair, count in self._confusion.items()],
            list(self._recent),
            self.last_label,
        )
        return msgspec.json.encode(saved, enc_hook=lambda array: array.astype("<f8").tobytes())

    @classmethod
    def loads(cls, data: bytes) -> Self:
        return cls(msgspec.json.decode(data, type=_Saved, dec_hook=_array))

    def _digest(self) -> None:
        """Run the detectors over the rows held back so far."""
        self._attributes.update(self._rows)
        answers = [answer for answer in self._answers if answer is not None]
        self._predictions.update(answers)
        codes = {answer: level(str(answer)) for answer in set(answers)}
        drift, alarms = self._prediction_drift, self._prediction_drift.alarms
        drift.update(np.array([codes[answer] for answer in answers]))
        if drift.alarms > alarms:
            log.info("the predictions are drifting (score %.2f)", drift.score)
        self._rows, self._answers = [], []


def _reading(detector: DriftDetector) -> Drift:
    return Drift(detector.score, detector.drifting, detector.alarms)


def _array(_: type, text: str) -> np.ndarray:
    return np.frombuffer(msgspec.convert(text, bytes), "<f8").copy()
