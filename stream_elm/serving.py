"""What the service needs of a model beyond River's interface. Internal.

It works on lists of dicts, which spares the hot path a data frame.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_elm import archive
from stream_elm.classifier import StarELMClassifier
from stream_elm.integrity import check_prediction
from stream_elm.journal import Change
from stream_elm.labels import MAX_CLASSES, MAX_WEIGHT, decide
from stream_elm.network.arrays import Floats
from stream_elm.network.blend import soften
from stream_elm.network.density import GRID
from stream_elm.predictor import Predictor
from stream_elm.schema.batch import Batch, Column
from stream_elm.schema.presence import IMPORTANCE, RETIRED
from stream_elm.schema.reader import Reader as OldReader
from stream_elm.schema.reading import Reader, Row
from stream_elm.schema.values import MISSING_WORDS, Timestamp
from stream_elm.schema.values import read as read_value
from stream_elm.schema.vocabulary import Vocabulary
from stream_elm.storage import PARTS, dumps, loads

__all__ = [
    "MAX_CLASSES",
    "MAX_WEIGHT",
    "MISSING_WORDS",
    "Answers",
    "Batch",
    "Change",
    "Column",
    "Densities",
    "Description",
    "Reader",
    "Snapshot",
    "Timestamp",
    "answer",
    "changes",
    "describe",
    "dump_snapshot",
    "dumps",
    "learn",
    "load_snapshot",
    "loads",
    "observe",
    "read_value",
]  # fmt: skip

SNAPSHOT_KIND, SNAPSHOT_VERSION = "stream-elm snapshot", 1


class Answers(NamedTuple):
    classes: list[Hashable]
    decisions: list[Hashable | None]
    probabilities: Floats  # rows × classes, calibrated


@dataclass(frozen=True)
class Snapshot:
    """Only what prediction needs."""

    labels: list[Hashable]
    nominal: frozenset[Hashable]
    vocabulary: Vocabulary
    predictor: Predictor
    blend: Floats
    shift: Floats


@dataclass(frozen=True)
class Densities:
    """Of the positive class's margin, on its own rows and on the rest; each integrates to 1."""

    grid: Floats
    curves: dict[Hashable, Floats]
    cut: float
    positive: Hashable


@dataclass(frozen=True)
class Description:
    learned: int
    nodes: int
    class_counts: dict[Hashable, int]
    thresholds: dict[Hashable, float]
    importances: dict[Hashable, float]
    retired: dict[Hashable, float]  # each with its importance when it went
    presence: dict[Hashable, float]
    merges: int
    drifts: int
    label_delay: int
    densities: Densities | None


def answer(model: StarELMClassifier | Snapshot, rows: Sequence[Row]) -> Answers:
    view = model if isinstance(model, Snapshot) else _view(model)
    read = OldReader(view.vocabulary, view.nominal, add=False).rows(rows)
    scores = view.predictor.logits(read, view.blend, np.zeros(len(view.shift)))
    answers, chosen = decide(view.labels, scores + view.shift)
    soften(scores)
    return Answers(view.labels, [answers[at] for at in chosen.tolist()], scores)


def observe(model: StarELMClassifier, rows: Sequence[Row]) -> None:
    model._learner.observe(model._reader(add=True).rows(rows))


def learn(
    model: StarELMClassifier,
    rows: Sequence[Row],
    labels: Sequence[Any],
    weights: Sequence[float] | None = None,
) -> None:
    if len(rows) == len(labels) == 1:
        model.learn_one(rows[0], labels[0], 1.0 if weights is None else weights[0])
    else:
        w = 1.0 if weights is None else weights
        model._learn(lambda reader: reader.rows(rows), len(rows), labels, w)


def dump_snapshot(model: StarELMClassifier) -> bytes:
    view = _view(model)
    vocabulary, new_tokens = view.vocabulary.only(view.predictor.encoder.tokens)
    content = vars(view) | {
        "vocabulary": vocabulary,
        "predictor": view.predictor.renumbered(new_tokens),
    }
    return archive.pack(SNAPSHOT_KIND, SNAPSHOT_VERSION, content, PARTS)


def load_snapshot(data: bytes) -> Snapshot:
    return archive.unpack(SNAPSHOT_KIND, SNAPSHOT_VERSION, data, PARTS, _snapshot)


def _snapshot(content: dict[str, Any]) -> Snapshot:
    view = Snapshot(**content)
    sizes = len(view.labels), len(view.vocabulary.keys)
    check_prediction(view.predictor, view.blend, view.shift, *sizes)
    return view


def changes(model: StarELMClassifier, after: int = 0) -> list[Change]:
    """The latest merges, growths and drifts whose number is above `after`."""
    return model._learner.journal.after(after)


def describe(model: StarELMClassifier) -> Description:
    learner, labels = model._learner, model._classes.labels
    names, table = learner.vocabulary.names(learner.presence.attributes), learner.presence.table
    pending = learner.window.latest(learner.schedule.learned - learner.schedule.scored).labels
    counts = learner.class_counts + np.bincount(pending, minlength=len(labels))
    return Description(
        learned=learner.schedule.learned,
        nodes=model.n_hidden,
        class_counts=dict(zip(labels, counts.tolist(), strict=True)),
        thresholds=model.thresholds,
        importances=model.feature_importances,
        retired={
            name: float(line[IMPORTANCE])
            for name, line in zip(names, table, strict=True)
            if line[RETIRED]
        },
        presence=dict(zip(names, learner.presence.shares().tolist(), strict=True)),
        merges=learner.journal.merges,
        drifts=learner.journal.drifts,
        label_delay=model.label_delay,
        densities=_densities(model) if len(labels) > 1 else None,
    )


def _densities(model: StarELMClassifier) -> Densities | None:
    learner, labels = model._learner, model._classes.labels
    focus = learner.decision.focus()
    curves = learner.decision.curves(focus)
    if curves is None:
        return None
    rest = labels[1 - focus] if len(labels) == 2 else "others"
    own, others = (masses / (GRID[1] - GRID[0]) for masses in curves)
    lead = learner.decision.shift[focus] - np.delete(learner.decision.shift, focus).mean()
    cut = float(-lead / learner.blend.scale())
    return Densities(GRID, {labels[focus]: own, rest: others}, cut, labels[focus])


def _view(model: StarELMClassifier) -> Snapshot:
    learner = model._learner
    return Snapshot(
        list(model._classes.labels), model._nominal, learner.vocabulary, learner.predictor,
        learner.blend.weights, learner.decision.shift,
    )  # fmt: skip
