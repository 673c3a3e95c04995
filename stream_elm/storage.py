"""Model files."""

import os
import tempfile
from pathlib import Path
from typing import Any

from stream_elm import archive
from stream_elm.classifier import StarELMClassifier
from stream_elm.integrity import check_learner
from stream_elm.journal import Change, Journal
from stream_elm.labels import Classes
from stream_elm.learner import Learner
from stream_elm.network.blend import Blend
from stream_elm.network.decision import Decision, Goal
from stream_elm.network.drift import ErrorWatch
from stream_elm.network.heads import Heads
from stream_elm.network.layer import Layer
from stream_elm.network.memory import Memory
from stream_elm.network.ridge import Sums
from stream_elm.predictor import Predictor
from stream_elm.schedule import Backoff, Schedule
from stream_elm.schema.encoder import Encoder
from stream_elm.schema.presence import Presence
from stream_elm.schema.vocabulary import Vocabulary
from stream_elm.schema.window import Window

KIND, VERSION = "stream-elm model", 1
# These classes' names and fields are the format. Changing one takes a new version and a migration.
PARTS = {
    part.__name__: part
    for part in (
        Backoff, Blend, Change, Decision, Encoder, ErrorWatch, Goal, Heads, Journal, Layer, Learner,
        Memory, Predictor, Presence, Schedule, Sums, Vocabulary, Window,
    )
}  # fmt: skip


def save(model: StarELMClassifier, path: str | os.PathLike[str]) -> None:
    """Write a model to a file, all or nothing. It holds recent raw rows, so it is made private.

    >>> import tempfile
    >>> from stream_elm import StarELMClassifier, load, save

    >>> model = StarELMClassifier()
    >>> model.learn_one({"colour": "red"}, "stop")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/lights.elm")
    ...     load(f"{folder}/lights.elm").predict_one({"colour": "red"})
    'stop'
    """
    data, target = dumps(model), Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot save over {os.fspath(path)}: it is not a regular file")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder, target.name)
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file)
        draft.replace(target)


def load(path: str | os.PathLike[str]) -> StarELMClassifier:
    """Read a model, running no code from the file. Raises ValueError if it is not a whole model."""
    try:
        return loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error


def dumps(model: StarELMClassifier) -> bytes:
    if not isinstance(model, StarELMClassifier):
        raise TypeError(f"only a StarELMClassifier can be saved, not a {type(model).__name__}")
    model._learner.tidy()
    model._learner.window.shrink()
    parameters = model._get_params()
    if not isinstance(model.nominal_attributes, list | tuple | set | frozenset | None):
        parameters["nominal_attributes"] = list(model._nominal)
    content = [parameters, model._classes.labels, model._learner]
    return archive.pack(KIND, VERSION, content, PARTS)


def loads(data: bytes) -> StarELMClassifier:
    return archive.unpack(KIND, VERSION, data, PARTS, _model)


def _model(content: list[Any]) -> StarELMClassifier:
    parameters, labels, learner = content
    check_learner(learner, len(labels))
    model = StarELMClassifier(**parameters)
    model._classes, model._learner = Classes(labels), learner
    return model
