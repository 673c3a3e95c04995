"""All that `connectors` uses of the learner. Internal."""

from collections.abc import Sequence
from typing import Any

from stream_elm.classifier import StarELMClassifier, classifier_of, model_of
from stream_elm.formats import files
from stream_elm.formats.files import dump_changes, load_snapshot, merge_changes
from stream_elm.model.description import Densities, Description
from stream_elm.model.journal import Change
from stream_elm.model.labels import MAX_CLASSES, MAX_WEIGHT, OperatingPoint
from stream_elm.model.model import Forgotten, Model
from stream_elm.model.rehearsal import rehearse
from stream_elm.model.scorer import Answers, Scorer
from stream_elm.model.statistics import Statistics
from stream_elm.network.compiler import kernel
from stream_elm.schema.batch import ATTRIBUTE, Batch, Column, Entries, attribute_id, starts_of
from stream_elm.schema.kinds import kinds_of
from stream_elm.schema.reader import Reader
from stream_elm.schema.values import MISSING_WORDS, Timestamp
from stream_elm.schema.values import read as read_value

__all__ = [
    "MAX_CLASSES", "MAX_WEIGHT", "MISSING_WORDS", "Answers", "Batch", "Change", "Column",
    "Densities", "Description", "Forgotten", "Model", "OperatingPoint", "Reader", "Scorer",
    "Statistics", "Timestamp", "classifier_of", "dump_changes", "dump_snapshot", "dumps", "kernel",
    "kinds_of", "load_snapshot", "loads", "merge_changes", "model_of", "read_value", "rehearse", "ATTRIBUTE", "Entries", "attribute_id", "starts_of",
]  # fmt: skip

# The calls of release 1.0, until their last user has moved to `Model`.
Snapshot = Scorer
loads = files.loads


def _of(model: Any) -> Any:
    return model_of(model) if isinstance(model, StarELMClassifier) else model


def dumps(model: Any, tables: bool = True) -> bytes:
    return files.dumps(_of(model), tables)


def dump_snapshot(model: Any, tables: bool = True) -> bytes:
    return files.dump_snapshot(model if isinstance(model, Scorer) else _of(model).scorer(), tables)


def answer(model: Any, rows: Sequence[Any]) -> Any:
    return _of(model).answer(_of(model).reader.rows(rows))


def observe(model: Any, rows: Sequence[Any]) -> None:
    _of(model).observe(_of(model).reader.rows(rows))


def learn(model: Any, rows: Sequence[Any], labels: Sequence[Any], weights: Any = None) -> None:
    _of(model).learn(_of(model).reader.rows(rows), labels, weights)


def changes(model: Any, after: int = 0) -> Any:
    return _of(model).changes(after)


def describe(model: Any) -> Any:
    return _of(model).describe()
