"""Release 1.0's writer of model files, for the stand-ins of its pickles.

Format 1 is the release's dataclasses as they were: each is a dict of its fields, with the class's
name under the key "". Attributes and their levels are numbered, and such a number is a token.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_elm.formats.old_pickles.stand_ins import StandIn

Document = dict[str, Any]

_PARAMETERS = (
    "n_hidden",
    "objective",
    "label_delay",
    "nominal_attributes",
    "positive_class",
    "cut",
    "max_alert_rate",
    "seed",
)
# Attributes that the dataclasses worked out from their fields. They were pickled, but not saved.
_DERIVED = ("arrays", "line_of")
# The vocabulary was allowed to grow by half, and by this many tokens, before it was tidied again.
_SPARE_TOKENS = 4096


def model_document(state: Mapping[str, Any]) -> list[Any]:
    """The parameters, the labels and the learner, from a `StarELMClassifier`'s `__dict__`."""
    learner = _fields(state["_learner"])
    _drop_spare_room(learner["window"])
    _drop_unused_tokens(learner)
    return [_parameters(state), state["_classes"].labels, learner]


def _parameters(state: Mapping[str, Any]) -> Document:
    """The constructor's arguments, with the nominal attributes that the model really went by."""
    parameters = {name: state[name] for name in _PARAMETERS}
    given = state["nominal_attributes"]
    in_effect = state["_nominal"]
    can_be_stored = isinstance(given, list | tuple | set | frozenset | None)
    # They differ if the user changed the collection after the model was made.
    if not can_be_stored or frozenset(given or ()) != in_effect:
        parameters["nominal_attributes"] = list(in_effect)
    return parameters


def _fields(value: Any) -> Any:
    """The value, with each stand-in in it turned into a new dict of its fields."""
    if isinstance(value, list):
        return [_fields(item) for item in value]
    if not issubclass(type(value), StandIn):
        return value
    class_name = type(value).__name__
    if class_name == "Vocabulary":  # the one class that was pickled as its constructor's argument
        return {"keys": value.keys, "": class_name}
    fields = {name: _fields(item) for name, item in vars(value).items() if name not in _DERIVED}
    return fields | {"": class_name}


def _drop_spare_room(window: Document) -> None:
    """Cut the window's arrays down to the rows that they hold."""
    n_rows = window["size"]
    n_entries = window["starts"][n_rows]
    window["starts"] = window["starts"][: n_rows + 1]
    for name in ("labels", "weights", "numbers"):
        window[name] = window[name][:n_rows]
    for name in ("tokens", "values"):
        window[name] = window[name][:n_entries]


def _drop_unused_tokens(learner: Document) -> None:
    """Keep only the tokens that something refers to, and number them again from 0."""
    # For each token: its attribute's name, and its level or None for the attribute itself.
    keys = learner["vocabulary"]["keys"]
    predictors = [learner["predictor"], *learner["past"]]
    # Each array of tokens, as the part that holds it and the name of its field.
    holders = [(learner["window"], "tokens"), (learner["presence"], "attributes")]
    holders += [(predictor["encoder"], "tokens") for predictor in predictors]

    is_kept = np.zeros(len(keys), bool)
    for part, field in holders:
        is_kept[part[field]] = True

    # A level needs the token of its attribute.
    token_of = {key: token for token, key in enumerate(keys)}
    for token in np.flatnonzero(is_kept).tolist():
        name, _ = keys[token]
        is_kept[token_of[name, None]] = True

    new_tokens = (np.cumsum(is_kept) - 1).astype(np.int32)
    for part, field in holders:
        part[field] = new_tokens[part[field]]
    kept_keys = [keys[token] for token in np.flatnonzero(is_kept).tolist()]
    learner["vocabulary"]["keys"] = kept_keys
    learner["vocabulary_limit"] = len(kept_keys) * 3 // 2 + _SPARE_TOKENS
