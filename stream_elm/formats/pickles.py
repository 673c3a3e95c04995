"""Pickles. What a model has learned is pickled in the stored format, so live classes may change.

An object that the format cannot hold, such as an Enum's member as a label, is pickled next to it.
So are the estimator's other attributes: its parameters, and any classifier that it wraps.

Pickles name `open_model` and `open_threshold` by this module's path, so neither may ever move.
"""

import copyreg
from collections.abc import Callable
from typing import Any

from stream_elm.decision.operating_point import OperatingPoint
from stream_elm.decision.wrapped import WrappedThreshold
from stream_elm.formats import archive, old_pickles
from stream_elm.formats.files import MODEL, model_from
from stream_elm.formats.records.model import write_model
from stream_elm.formats.records.threshold import WRAPPED_THRESHOLD
from stream_elm.model import Model

THRESHOLD = "stream-elm threshold"

Attributes = dict[str, Any]


def open_model(data: bytes, foreign: list[Any]) -> Model:
    return archive.unpack(MODEL, data, model_from, foreign)


def open_threshold(data: bytes, foreign: list[Any]) -> WrappedThreshold:
    return archive.unpack(THRESHOLD, data, lambda _, content: _threshold_from(content), foreign)


def restore(estimator: object, state: Any, upgrade: Callable[[Attributes], Attributes]) -> None:
    """Do the work of `__setstate__`. `upgrade` turns an old release's attributes into today's."""
    # For a subclass with `__slots__`, the state is a pair.
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(estimator).update(upgrade(attributes) if old_pickles.is_old(attributes) else attributes)
    for name, value in slots.items():
        object.__setattr__(estimator, name, value)


def upgrade_classifier(old: Attributes) -> Attributes:
    """Return the attributes of a `StarELMClassifier` that release 1.0 or 2.0 pickled."""
    model = model_from(*old_pickles.classifier_document(old))
    added_since = {
        "history": True,
        "clock": None,
        "observe_on_predict": False,
        "guard": True,
        "time_format": None,
    }
    return added_since | old_pickles.user_attributes(old) | {"_model": model}


def upgrade_threshold(old: Attributes) -> Attributes:
    """Return the attributes of a `KDEThreshold` that release 1.0 or 2.0 pickled."""
    document = old_pickles.threshold_document(old) | OperatingPoint.of(old)._asdict()
    return old_pickles.user_attributes(old) | {"_threshold": _threshold_from(document)}


def _threshold_from(document: Any) -> WrappedThreshold:
    threshold: WrappedThreshold = WRAPPED_THRESHOLD.read(document, {})
    return threshold


def _reduce_model(model: Model) -> tuple[Any, ...]:
    foreign: list[Any] = []
    data = archive.pack(MODEL, write_model(model, with_rows=True), foreign)
    return open_model, (data, foreign)


def _reduce_threshold(threshold: WrappedThreshold) -> tuple[Any, ...]:
    foreign: list[Any] = []
    data = archive.pack(THRESHOLD, WRAPPED_THRESHOLD.write(threshold), foreign)
    return open_threshold, (data, foreign)


copyreg.pickle(Model, _reduce_model)
copyreg.pickle(WrappedThreshold, _reduce_threshold)
old_pickles.install()
