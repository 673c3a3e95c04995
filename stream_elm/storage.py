"""Model files."""

import os
import tempfile
from pathlib import Path

from stream_elm.classifier import StarELMClassifier, classifier_of, model_of
from stream_elm.formats.files import dumps, loads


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
    if not issubclass(type(model), StarELMClassifier):  # to River, a pipeline is its last step
        raise TypeError(
            f"only a StarELMClassifier can be saved, not a {type(model).__name__}; "
            "pass the classifier itself, such as pipeline[-1], or pickle the whole pipeline"
        )
    data = dumps(model_of(model))
    target = Path(path).resolve()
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
        return classifier_of(loads(Path(path).read_bytes()))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error
