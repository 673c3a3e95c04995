"""The scorer: all that a prediction needs, apart from the model that goes on learning."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_elm.experts.basis import Basis
from stream_elm.experts.blend import softmax
from stream_elm.experts.ensemble import Ensemble
from stream_elm.experts.memory import EncodedRows
from stream_elm.features.chain import StageChain, describe_columns
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.kernels.blas import one_blas_thread
from stream_elm.reasons import Explainer
from stream_elm.rows.batch import Batch
from stream_elm.rows.forms import ATTRIBUTE, WHOLE_STREAM
from stream_elm.rows.labels import decide
from stream_elm.rows.reader import Reader
from stream_elm.training.fit import Statistics


class Answers(NamedTuple):
    classes: list[Hashable]
    decisions: list[Hashable | None]  # None while nothing has been learned
    probabilities: Floats  # rows × classes, calibrated
    batch: Batch | None = None  # the rows, with the derived entries that they were answered with


@dataclass(frozen=True)
class Scorer:
    """Answers rows. Two scorers of one model that can answer differently differ in `revision`."""

    revision: int
    reader: Reader
    classes: list[Hashable]
    ensemble: Ensemble
    blend_weights: Floats
    shift: Floats  # of each class's logit, by the threshold
    stages: StageChain | None

    @classmethod
    def blank(cls) -> "Scorer":
        """Make the scorer of a model that has learned nothing."""
        ensemble = Ensemble.untrained(Basis.blank())
        return cls(0, Reader(), [], ensemble, np.zeros(ensemble.n_outputs), np.zeros(0), None)

    @property
    def mark(self) -> int:
        """The reading of the feature stages' clock."""
        return self.stages.mark if self.stages else 0

    @functools.cached_property
    def basis(self) -> Basis:
        return Basis(self.ensemble.encoder, self.ensemble.layer, len(self.classes))

    def derive(self, batch: Batch) -> Batch:
        """Return the rows with their derived entries, unless they have them already."""
        if batch.derived or not batch.keyed:
            return batch
        entries = self.stages.derive(batch.entries) if self.stages else batch.entries
        return Batch(entries, batch.names, keyed=True, derived=True)

    def answer(self, batch: Batch) -> Answers:
        batch = self.derive(batch)
        logits = self._logits(batch)
        possible, chosen = decide(self.classes, logits + self.shift)
        decisions = [possible[index] for index in chosen.tolist()]
        softmax(logits)
        return Answers(self.classes, decisions, logits, batch)

    def explain(self, batch: Batch) -> list[dict[Any, float]]:
        """Return each row's attributes' pushes towards its answer, in logits, largest first."""
        if len(self.classes) < 2:
            return [{} for _ in range(batch.size)]
        batch = self.derive(batch)
        ranked = np.argsort(-(self._logits(batch) + self.shift), axis=1, kind="stable")
        leaders = ranked[:, 0].copy()
        rivals = ranked[:, 1].copy()
        all_pushes = self._explainer.pushes(batch.entries, leaders, rivals)

        starts, features, values = batch.entries.trimmed()
        attributes = np.where(np.isfinite(values), features & ATTRIBUTE, WHOLE_STREAM).tolist()
        explained = []
        for pushes, (start, stop) in zip(all_pushes, pairwise(starts.tolist()), strict=True):
            present = sorted(pushes.keys() & attributes[start:stop])
            present.sort(key=pushes.__getitem__, reverse=True)
            explained.append({batch.names[attribute]: pushes[attribute] for attribute in present})
        return explained

    def derived_values(self, batch: Batch) -> list[dict[str, float]]:
        """Return each row's derived entries, by names that people can read."""
        starts, features, values = self.derive(batch).entries.trimmed()
        described = []
        for start, stop in pairwise(starts.tolist()):
            row = dict(zip(features[start:stop].tolist(), values[start:stop].tolist(), strict=True))
            columns = describe_columns(row).items()
            described.append({column.named(batch.names): row[each] for each, column in columns})
        return described

    def statistics(self, batch: Batch, labels: Ints, weights: Floats) -> Statistics:
        """Sum up labelled rows. `labels` are indexes into `classes`."""
        codes = self.ensemble.encoder.encode(self.derive(batch).entries)
        with one_blas_thread:
            return Statistics.of(self.basis, self.ensemble, EncodedRows(codes, labels, weights))

    def _logits(self, batch: Batch) -> Floats:
        """Return the logits, before the threshold's shift, of rows that have been derived."""
        no_shift = np.zeros(len(self.shift))
        _, logits = self.ensemble.predict(batch.entries, self.blend_weights, no_shift)
        return logits

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.ensemble, self.blend_weights, len(self.classes))
