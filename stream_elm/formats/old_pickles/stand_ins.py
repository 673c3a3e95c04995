"""A stand-in for each class that an old pickle may name. It keeps its state, and does nothing."""

import datetime
import functools
from typing import Any, ClassVar, Self

# The classes that were pickled by their `__dict__`, by module.
_BY_ATTRIBUTES = {
    # Release 1.0
    "stream_elm.journal": ("Change", "Journal"),
    "stream_elm.labels": ("Classes",),
    "stream_elm.learner": ("Learner",),
    "stream_elm.predictor": ("Predictor",),
    "stream_elm.schedule": ("Backoff", "Schedule"),
    # Both releases
    "stream_elm.network.blend": ("Blend",),
    "stream_elm.network.decision": ("Decision", "Goal"),
    "stream_elm.network.drift": ("ErrorWatch",),
    "stream_elm.network.heads": ("Heads",),
    "stream_elm.network.ridge": ("Sums",),
    "stream_elm.schema.window": ("Window",),
    # Release 2.0
    "stream_elm.model.basis": ("Basis",),
    "stream_elm.model.fit": ("Fit",),
    "stream_elm.model.journal": ("Change", "Journal"),
    "stream_elm.model.labels": ("Classes",),
    "stream_elm.model.model": ("Model",),
    "stream_elm.model.schedule": ("Backoff", "Schedule"),
    "stream_elm.model.trainer": ("Trainer",),
    "stream_elm.model.tuning": ("Tuning",),
    "stream_elm.network.logistic": ("Logistic",),
    "stream_elm.tables.echo": ("Echo",),
    "stream_elm.tables.keeper": ("Keeper",),
    "stream_elm.tables.tables": ("Tables",),
}

# The classes that were pickled as their constructor's arguments, with the names of those. They are
# named tuples, and classes with a `__reduce__`.
_BY_ARGUMENTS = {
    # Release 1.0
    "stream_elm.schema.vocabulary": {"Vocabulary": "keys"},
    # Named tuples in release 2.0. In 1.0 they were dataclasses, and pickled by their `__dict__`.
    "stream_elm.network.layer": {"Layer": "weights bias"},
    "stream_elm.network.memory": {"Memory": "codes norms labels weights metric added"},
    "stream_elm.schema.encoder": {
        "Encoder": "slots levels centre scale usual linked precision fold lookup totals"
    },
    "stream_elm.schema.presence": {"Presence": "attributes table masks seen counters lookup"},
    # Release 2.0
    "stream_elm.model.experts": {
        "Experts": "encoder layer betas odds trees memory",
        "Odds": "columns direct nodes",
    },
    "stream_elm.model.importance": {"Audit": "importances kinds"},
    "stream_elm.model.labels": {"OperatingPoint": "objective positive_class cut max_alert_rate"},
    "stream_elm.model.later": {"Later": "work result"},
    "stream_elm.model.model": {"Settings": "n_hidden nominal times seed"},
    "stream_elm.model.rebuild": {"Rebuilt": "fit attributes nodes_kept lost gained arriving"},
    "stream_elm.model.trainer": {"Pending": "rebuilt learned due again"},
    "stream_elm.network.trees": {"Trees": "columns cuts leaves base"},
    "stream_elm.schema.batch": {"Entries": "starts slots values"},
    "stream_elm.schema.lessons": {"Lessons": "entries labels weights numbers", "Log": "lessons"},
    "stream_elm.schema.names": {"Names": "known"},
    "stream_elm.schema.reader": {"Reader": "nominal times settled"},
    "stream_elm.schema.survey": {"Attributes": "ids hits spans sparse"},
    "stream_elm.tables.table": {"Rows": "slots keys stamps data", "Table": "n_slots width rows"},
}

_TIMESTAMP_MODULE = "stream_elm.schema.values"

OLD_MODULES = frozenset({*_BY_ATTRIBUTES, *_BY_ARGUMENTS, _TIMESTAMP_MODULE})


class StandIn:
    """An object of an old class. `pickle` gives it the attributes that the object had."""


class _TupleStandIn(StandIn, tuple[Any, ...]):
    """One that is made from its constructor's arguments, and gives each by its name.

    It is a tuple because protocols 0 and 1 make a named tuple with `tuple.__new__`.
    """

    argument_names: ClassVar[list[str]]

    def __new__(cls, *arguments: Any) -> Self:
        return super().__new__(cls, arguments)

    def __getattr__(self, name: str) -> Any:
        if name not in self.argument_names:
            raise AttributeError(f"an old {type(self).__name__} has no {name!r}")
        return self[self.argument_names.index(name)]


@functools.cache
def stand_in(module: str, name: str) -> Any:
    """What `pickle` gets for an old class. Raises AttributeError if no release pickled one."""
    if name in _BY_ATTRIBUTES.get(module, ()):
        return type(name, (StandIn,), {"__module__": module})
    if name in _BY_ARGUMENTS.get(module, {}):
        argument_names = _BY_ARGUMENTS[module][name].split()
        members = {"__module__": module, "argument_names": argument_names}
        return type(name, (_TupleStandIn,), members)
    if module == _TIMESTAMP_MODULE and name == "Timestamp":
        return _timestamp
    raise AttributeError(f"{module} is kept only to open old pickles, and has no {name!r}")


def _timestamp(number: float, moment: datetime.datetime) -> float:
    """Release 2.0's `Timestamp`, as the plain number that a River classifier took it for.

    The service gave it for a time in an Avro message, and a classifier that keeps its rows, such
    as nearest neighbours, was pickled with it.
    """
    return number
