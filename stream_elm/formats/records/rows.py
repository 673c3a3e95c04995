"""Labelled rows, the classes, and the names of attributes."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from stream_elm.features.stage import NOTE
from stream_elm.fields import (
    LARGEST_COUNT,
    LARGEST_SINGLE,
    Array,
    Document,
    Field,
    FloatArray,
    Inline,
    IntArray,
    ListOf,
    Plain,
    Record,
    Sizes,
    require,
)
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.rows.batch import Entries
from stream_elm.rows.labelled import LabelledRows
from stream_elm.rows.labels import MAX_CLASSES, MIN_WEIGHT
from stream_elm.rows.names import Names


class StoredRows(Record):
    """Labelled rows. With `has_notes`, some may be a stage's notes, which have no weight."""

    def __init__(self, has_notes: bool = False) -> None:
        least_weight = 0 if has_notes else MIN_WEIGHT
        fields = {
            "labels": IntArray("rows"),
            "weights": FloatArray("rows", least=least_weight, most=LARGEST_SINGLE),
            "numbers": IntArray("rows", below=LARGEST_COUNT, attribute="positions"),
            "starts": IntArray(None, attribute="entries.starts"),
            "slots": IntArray("entries", attribute="entries.features"),
            "values": Array(np.float64, "entries", attribute="entries.values"),
        }
        super().__init__(self._build, fields, self._check)
        self.least_label = NOTE if has_notes else 0

    def write(self, value: LabelledRows) -> Document:
        return super().write(value.trimmed())

    @staticmethod
    def _build(starts: Ints, features: Ints, values: Floats, **by_row: Any) -> LabelledRows:
        return LabelledRows(Entries(starts, features, values), **by_row)

    def _check(self, rows: LabelledRows, sizes: Sizes) -> None:
        is_known = (rows.labels >= self.least_label) & (rows.labels < sizes["classes"])
        require(is_known.all(), "labels")
        starts = rows.entries.starts
        require(len(starts) == rows.size + 1, "starts")
        require(starts[0] == 0 and starts[-1] == sizes["entries"], "starts")
        require((starts[1:] >= starts[:-1]).all(), "starts")


class ClassLabels(Field):
    """A list of distinct labels. Its length becomes the size "classes"."""

    def read(self, stored: Any, sizes: Sizes) -> list[Hashable]:
        labels = list(stored)
        require(len(set(labels)) == len(labels) <= MAX_CLASSES)
        sizes["classes"] = len(labels)
        return labels


class StoredNames(Inline):
    """The ids in order, and their names."""

    def __init__(self) -> None:
        fields = {"names": ListOf(Plain(), "names"), "name_ids": IntArray("names")}
        super().__init__(Record(self._build, fields))

    def write(self, value: Names) -> Document:
        ids = sorted(value.known)
        return {"names": [value.known[each] for each in ids], "name_ids": np.array(ids, np.int64)}

    @staticmethod
    def _build(names: list[Hashable], name_ids: Ints) -> Names:
        return Names(dict(zip(name_ids.tolist(), names, strict=True)))
