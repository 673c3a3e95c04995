"""Turns a document of format 1, from release 1.0, into one of format 2."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from stream_elm.fields import Document
from stream_elm.kernels.arrays import Ints, no_ints
from stream_elm.rows.forms import ATTRIBUTE, LEVEL
from stream_elm.rows.names import attribute_id
from stream_elm.rows.values import hashed
from stream_elm.training import presence as lines

# Format 2 has three more outputs in its blend. They go after the two ridge heads.
_NEW_OUTPUTS_AT = [2, 2, 2]
_NEW_PRESENCE_COLUMNS = 3


class _Vocabulary:
    """Format 1 numbered each attribute and each level, as a token. Format 2 hashes them."""

    def __init__(self, stored: Document) -> None:
        self.names: dict[int, Hashable] = {}
        features = []
        levels = []
        for name, level in stored["keys"]:
            attribute = attribute_id(name)
            self.names[attribute] = name
            features.append(attribute if level is None else attribute | LEVEL)
            levels.append(0 if level is None else hashed(level))
        # Both are by token.
        self.features = np.array(features, np.int64)
        self.levels = np.array(levels, float)

    def names_of(self, tokens: Ints) -> frozenset[Hashable]:
        attributes = self.features[tokens] & ATTRIBUTE
        return frozenset(self.names[attribute] for attribute in attributes.tolist())


def snapshot(old: Document) -> Document:
    vocabulary = _Vocabulary(old["vocabulary"])
    return {
        "revision": 0,
        "nominal": old["nominal"],
        "times": None,
        "settled": vocabulary.names_of(old["predictor"]["encoder"]["tokens"]),
        "classes": old["labels"],
        "experts": _experts(old["predictor"], vocabulary),
        "blend_weights": np.insert(old["blend"], _NEW_OUTPUTS_AT, 0),
        "shift": old["shift"],
        "tables": None,
    }


def model(content: list[Any]) -> Document:
    parameters, labels, old = content
    vocabulary = _Vocabulary(old["vocabulary"])
    followed = old["presence"]["attributes"]
    unchanged = ("objective", "positive_class", "cut", "max_alert_rate", "seed")
    return {
        **{name: parameters[name] for name in unchanged},
        "nominal": parameters["nominal_attributes"],
        "times": None,
        "settled": vocabulary.names_of(followed),
        "classes": labels,
        "edits": 0,
        "noticed": vocabulary.features[followed].tolist(),
        "trainer": _trainer(old, vocabulary, len(labels)),
        "tables": None,
        "echo": None,
    }


def _trainer(old: Document, vocabulary: _Vocabulary, n_classes: int) -> Document:
    now_in_schedule = ("growth_start", "history_start", "rebuilds", "observed_ahead")
    return {
        "nodes": old["n_nodes"],
        "entropy": old["entropy"],
        "label_delay": old["delay"],
        "fit": {
            **old["heads"],
            "classes": n_classes,
            "experts": _experts(old["predictor"], vocabulary),
            "logistic": None,
            "flat_columns": old["flat"],
            "habits": no_ints(),
        },
        "tuning": _tuning(old, vocabulary),
        "window": _window(old["window"], vocabulary, old["schedule"]["learned"]),
        "presence": _presence(old["presence"], vocabulary),
        "name_ids": np.array(list(vocabulary.names), np.int64),
        "names": list(vocabulary.names.values()),
        "schedule": {
            **old["schedule"],
            **{name: old[name] for name in now_in_schedule},
            "next_audit": 0,
            "observed": 0,
        },
        "growths": old["growths"],
        "drifts": old["drifts"],
        "journal": old["journal"],
        "importances": [],
        "kinds": [],
        "pending": None,
    }


def _window(old: Document, vocabulary: _Vocabulary, learned: int) -> Document:
    levels = vocabulary.levels[old["tokens"]]
    # The rows before the last unbroken run were reserved, and are no fair sample of anything.
    unbroken_positions = np.arange(learned - len(old["numbers"]), learned)
    n_reserved = np.count_nonzero(old["numbers"] < unbroken_positions)
    return {
        **old,
        "slots": vocabulary.features[old["tokens"]],
        "values": np.where(levels > 0, levels, old["values"]),
        "chances": np.zeros(n_reserved),
        "surprises": np.ones(n_reserved),
    }


def _experts(old: Document, vocabulary: _Vocabulary) -> Document:
    tokens = old["encoder"]["tokens"]
    return {
        **old["encoder"],
        "column_slots": vocabulary.features[tokens],
        "column_levels": vocabulary.levels[tokens],
        "fold": 0,
        "node_weights": old["layer"]["weights"],
        "node_bias": old["layer"]["bias"],
        **{f"memory_{name}": value for name, value in old["memory"].items()},
        "memory_rows": old["memory"]["count"],
        "betas": old["betas"],
        "odds_columns": no_ints(),
        "odds_direct": np.zeros((0, 0), np.float32),
        "odds_nodes": np.zeros((0, 0), np.float32),
        "tree_columns": np.zeros((0, 0), np.int64),
        "tree_cuts": np.zeros((0, 0), np.float32),
        "tree_leaves": np.zeros((0, 1)),
        "tree_base": 0.0,
    }


def _tuning(old: Document, vocabulary: _Vocabulary) -> Document:
    threshold = old["decision"]
    row_weights = old["window"]["weights"]
    hessian = np.insert(old["blend"]["hessian"], _NEW_OUTPUTS_AT, 0, axis=0)
    hessian = np.insert(hessian, _NEW_OUTPUTS_AT, 0, axis=1)
    return {
        **threshold,
        "support": threshold["histograms"].sum(axis=2),
        "class_shares": threshold["counts"],
        "blend_weights": np.insert(old["blend"]["weights"], _NEW_OUTPUTS_AT, 0),
        "blend_hessian": hessian,
        "error_blocks": old["watch"]["blocks"],
        "class_counts": old["class_counts"],
        "past": [_experts(each, vocabulary) for each in old["past"]],
        "next_freeze": old["schedule"]["next_freeze"],
        "usual_weight": float(row_weights.mean()) if len(row_weights) else 1.0,
    }


def _presence(old: Document, vocabulary: _Vocabulary) -> Document:
    table = np.pad(old["table"], ((0, 0), (0, _NEW_PRESENCE_COLUMNS)))
    table[:, lines.ABSENCES] = old["clock"] - table[:, lines.LAST_SEEN]
    return {
        **old,
        "attributes": vocabulary.features[old["attributes"]],
        "table": table,
        "masks": np.zeros((len(table), 2, lines.SET_WORDS), np.int64),
        "seen": np.zeros(lines.SET_WORDS, np.int64),
    }
