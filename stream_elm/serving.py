"""All that `connectors` uses of the learner. Internal."""

from stream_elm.classifier import classifier_of, model_of
from stream_elm.formats.files import (
    dump_changes,
    dump_snapshot,
    dumps,
    load_snapshot,
    loads,
    merge_changes,
)
from stream_elm.model.description import Densities, Description
from stream_elm.model.digest import Digest, Plan, absorb, digest, for_tables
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
    "ATTRIBUTE",
    "MAX_CLASSES",
    "MAX_WEIGHT",
    "MISSING_WORDS",
    "Answers",
    "Batch",
    "Change",
    "Column",
    "Densities",
    "Description",
    "Digest",
    "Entries",
    "Forgotten",
    "Model",
    "OperatingPoint",
    "Plan",
    "Reader",
    "Scorer",
    "Statistics",
    "Timestamp",
    "absorb",
    "attribute_id",
    "classifier_of",
    "digest",
    "dump_changes",
    "dump_snapshot",
    "dumps",
    "for_tables",
    "kernel",
    "kinds_of",
    "load_snapshot",
    "loads",
    "merge_changes",
    "model_of",
    "read_value",
    "rehearse",
    "starts_of",
]  # fmt: skip
