"""Splits the state of an old pickle into what the model learned and what the user gave it.

A state is the `__dict__` of a `StarELMClassifier` or a `KDEThreshold`, with stand-ins in place of
the old release's objects.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_elm.formats.old_pickles import release_1, release_2
from stream_elm.formats.old_pickles.stand_ins import StandIn


def is_old(state: object) -> bool:
    """Whether release 1.0 or 2.0 pickled this state."""
    return isinstance(state, dict) and any(isinstance(value, StandIn) for value in state.values())


def classifier_document(state: Mapping[str, Any]) -> tuple[int, Any]:
    """The format's version and the content of the model file that the release would have saved.

    Names and labels that no file can hold, such as an Enum's members, stay as they are.
    """
    if _is_classifier_of_release_1(state):
        return 1, _as_stored(release_1.model_document(state))
    return 2, _as_stored(release_2.model_document(state["_model"]))


def threshold_document(state: Mapping[str, Any]) -> dict[str, Any]:
    """What a `KDEThreshold` had learned, in the terms of release 2.0.

    `classes` lists the labels in order of first appearance, and `learned` counts the rows. The
    arrays are named as in the `tuning` part of format 2:

    - `histograms`: classes × 2 × bins, of each class's margin on its own rows and on the rest.
    - `support`: classes × 2, the number of rows behind each histogram.
    - `class_shares`: classes, the decayed count of each class's rows.
    - `trials`: 2 × strengths × classes, the hits and the calls at each strength of the shift.
    - `offsets`: 2 × classes, to add to the scores and to the logits.
    - `shift`: classes, both offsets together, in logits.
    """
    decision = state["_decision"]
    # Release 1.0 kept no support. It gave each row a mass of 1, so the masses count the rows.
    support = getattr(decision, "support", decision.histograms.sum(axis=2))
    document: dict[str, Any] = _as_stored(
        {
            "classes": state["_classes"].labels,
            "learned": state["_learned"],
            "histograms": decision.histograms,
            "support": support,
            "class_shares": decision.counts,
            "trials": decision.trials,
            "offsets": decision.offsets,
            "shift": decision.shift,
        }
    )
    return document


def user_attributes(state: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's parameters, and any attribute that the user or a subclass added.

    The parameters are those of release 2.0. For a `KDEThreshold` they include `classifier`.
    """
    attributes = {name: value for name, value in state.items() if not isinstance(value, StandIn)}
    if _is_classifier_of_release_1(state):
        del attributes["_nominal"]
        attributes.setdefault("time_attributes", None)
    elif isinstance(state.get("_decision"), StandIn):
        del attributes["_learned"]
    return attributes


def _is_classifier_of_release_1(state: Mapping[str, Any]) -> bool:
    return isinstance(state.get("_learner"), StandIn)


def _as_stored(value: Any) -> Any:
    """A copy of a document, as it would be after a trip through a file.

    NumPy's scalars become Python's. Each array is copied, because a pickle's arrays can be
    read-only or shared with another model, and learning writes to them.
    """
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return np.array(value, order="C")
    if type(value) is dict:
        return {name: _as_stored(item) for name, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(_as_stored, value))
    return value
