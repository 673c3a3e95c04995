"""All that a prediction needs, apart from the model that goes on learning."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_elm.model.basis import Basis
from stream_elm.model.experts import N_EXPERTS, Experts, predict
from stream_elm.model.fit import Fit
from stream_elm.model.labels import decide
from stream_elm.model.reasons import Reasons
from stream_elm.model.statistics import Statistics
from stream_elm.network.arrays import Floats, Ints, one_blas_thread
from stream_elm.network.blend import softmax
from stream_elm.schema.batch import ATTRIBUTE, Batch
from stream_elm.schema.reader import Reader
from stream_elm.tables.tables import Tables


class Answers(NamedTuple):
    classes: list[Hashable]
    decisions: list[Hashable | None]
    probabilities: Floats  # rows × classes, calibrated
    batch: Batch | None = None  # the rows, with the columns that they were answered with


@dataclass(frozen=True)
class Scorer:
    """Two scorers of one model that can answer differently have different revisions."""

    revision: int
    reader: Reader
    classes: list[Hashable]
    experts: Experts
    blend: Floats
    shift: Floats  # of each class's logit, by the threshold
    tables: Tables | None

    @classmethod
    def blank(cls) -> "Scorer":
        return cls(0, Reader(), [], Fit.blank().experts, np.zeros(N_EXPERTS), np.zeros(0), None)

    @property
    def mark(self) -> int:
        return self.tables.clock if self.tables else 0

    @functools.cached_property
    def basis(self) -> Basis:
        return Basis(self.experts.encoder, self.experts.layer, len(self.classes))

    def derive(self, batch: Batch) -> Batch:
        """The rows with the columns that the tables give them, unless they have theirs already."""
        if batch.derived or not batch.keyed:
            return batch
        rows = self.tables.derive(batch.entries) if self.tables else batch.entries
        return Batch(rows, batch.names, True, True)

    def logits(self, batch: Batch) -> Floats:
        """Of rows that have their columns, before the threshold's shift."""
        logits = np.empty((batch.size, len(self.shift)))
        predict(self.experts, batch.entries, self.blend, np.zeros(len(self.shift)), logits)
        return logits

    def answer(self, batch: Batch) -> Answers:
        batch = self.derive(batch)
        scores = self.logits(batch)
        answers, chosen = decide(self.classes, scores + self.shift)
        softmax(scores)
        return Answers(self.classes, [answers[at] for at in chosen.tolist()], scores, batch)

    def explain(self, batch: Batch) -> list[dict[Any, float]]:
        """For each row, its attributes' pushes towards its answer, in logits, largest first."""
        if len(self.classes) < 2:
            return [{} for _ in range(batch.size)]
        batch = self.derive(batch)
        ranked = np.argsort(-(self.logits(batch) + self.shift), axis=1, kind="stable")
        pushes = self._reasons.pushes(batch.entries, ranked[:, 0].copy(), ranked[:, 1].copy())
        starts, slots, values = batch.entries.tight()
        owners = np.where(np.isfinite(values), slots & ATTRIBUTE, 0).tolist()
        explained = []
        for push, start, stop in zip(pushes, starts.tolist(), starts[1:].tolist(), strict=False):
            present = sorted(push.keys() & owners[start:stop])
            present.sort(key=push.__getitem__, reverse=True)
            explained.append({batch.names[own]: push[own] for own in present})
        return explained

    def statistics(self, batch: Batch, labels: Ints, weights: Floats) -> Statistics:
        """`labels` are places in `classes`."""
        codes = self.experts.encoder.encode(self.derive(batch).entries)
        with one_blas_thread:
            return Statistics.of(self.basis, self.experts.odds, (codes, labels, weights))

    @functools.cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self.experts, self.blend)
