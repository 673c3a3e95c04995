"""Format 1, of release 1.0, turned into a document of format 2, whose reader then checks it."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_elm.schema import presence as lines
from stream_elm.schema.batch import ATTRIBUTE, LEVEL, attribute_id
from stream_elm.schema.values import hashed

Document = dict[str, Any]
_NEW_EXPERTS = [2, 2, 2]  # where those that format 1 lacks go
_FIELDS = 8  # of a line of presence


class _Vocabulary:
    """Format 1 numbered each attribute and each level. Format 2 hashes them."""

    def __init__(self, stored: Document) -> None:
        keys = stored["keys"]
        self.names: dict[int, Hashable] = {attribute_id(name): name for name, _ in keys}
        slots = [attribute_id(name) | (0 if level is None else LEVEL) for name, level in keys]
        self.slots = np.array(slots, np.int64)
        self.levels = np.array([0 if level is None else hashed(level) for _, level in keys], float)

    def names_of(self, tokens: NDArray[Any]) -> frozenset[Hashable]:
        return frozenset(self.names[own] for own in (self.slots[tokens] & ATTRIBUTE).tolist())


def snapshot(old: Document) -> Document:
    vocabulary = _Vocabulary(old["vocabulary"])
    return {
        "revision": 0,
        "nominal": old["nominal"],
        "times": None,
        "settled": vocabulary.names_of(old["predictor"]["encoder"]["tokens"]),
        "classes": old["labels"],
        "experts": _experts(old["predictor"], vocabulary),
        "blend_weights": np.insert(old["blend"], _NEW_EXPERTS, 0),
        "shift": old["shift"],
        "tables": None,
    }


def model(content: list[Any]) -> Document:
    parameters, labels, old = content
    vocabulary = _Vocabulary(old["vocabulary"])
    followed = old["presence"]["attributes"]
    point = ("objective", "positive_class", "cut", "max_alert_rate", "seed")
    return {name: parameters[name] for name in point} | {
        "nominal": parameters["nominal_attributes"],
        "times": None,
        "settled": vocabulary.names_of(followed),
        "classes": labels,
        "edits": 0,
        "noticed": vocabulary.slots[followed].tolist(),
        "trainer": _trainer(old, vocabulary, len(labels)),
        "tables": None,
        "echo": None,
    }


def _trainer(old: Document, vocabulary: _Vocabulary, n_classes: int) -> Document:
    window, heads = old["window"], old["heads"]
    levels, numbers = vocabulary.levels[window["tokens"]], window["numbers"]
    reserve = np.count_nonzero(numbers < np.arange(-len(numbers), 0) + old["schedule"]["learned"])
    moved = {
        name: old[name] for name in ("growth_start", "history_start", "rebuilds", "observed_ahead")
    }
    return {
        "nodes": old["n_nodes"],
        "entropy": old["entropy"],
        "label_delay": old["delay"],
        "fit": {
            "classes": n_classes,
            "experts": _experts(old["predictor"], vocabulary),
            "logistic": None,
            "flat_columns": old["flat"],
            "habits": np.zeros(0, np.int64),
        } | heads,
        "tuning": _tuning(old, vocabulary),
        "window": window | {
            "slots": vocabulary.slots[window["tokens"]],
            "values": np.where(levels > 0, levels, window["values"]),
            "chances": np.zeros(reserve),  # it is no fair sample of anything
            "surprises": np.ones(reserve),
        },
        "presence": _presence(old["presence"], vocabulary),
        "name_ids": np.array(list(vocabulary.names), np.int64),
        "names": list(vocabulary.names.values()),
        "schedule": old["schedule"] | moved | {"next_audit": 0, "observed": 0},
        "growths": old["growths"],
        "drifts": old["drifts"],
        "journal": old["journal"],
        "importances": [],
        "kinds": [],
        "pending": None,
    }  # fmt: skip


def _experts(old: Document, vocabulary: _Vocabulary) -> Document:
    encoder, memory = old["encoder"], dict(old["memory"])
    memory["rows"] = memory["count"]
    return dict(encoder) | {f"memory_{name}": value for name, value in memory.items()} | {
        "column_slots": vocabulary.slots[encoder["tokens"]],
        "column_levels": vocabulary.levels[encoder["tokens"]],
        "fold": 0,
        "node_weights": old["layer"]["weights"],
        "node_bias": old["layer"]["bias"],
        "betas": old["betas"],
        "tree_columns": np.zeros((0, 0), np.int64),
        "tree_cuts": np.zeros((0, 0), np.float32),
        "tree_leaves": np.zeros((0, 1)),
        "tree_base": 0.0,
        "odds_columns": np.zeros(0, np.int64),
        "odds_direct": np.zeros((0, 0), np.float32),
        "odds_nodes": np.zeros((0, 0), np.float32),
    }  # fmt: skip


def _tuning(old: Document, vocabulary: _Vocabulary) -> Document:
    decision, blend, weights = old["decision"], old["blend"], old["window"]["weights"]
    hessian = np.insert(blend["hessian"], _NEW_EXPERTS, 0, axis=0)
    return dict(decision) | {
        "support": decision["histograms"].sum(axis=2),
        "class_shares": decision["counts"],
        "blend_weights": np.insert(blend["weights"], _NEW_EXPERTS, 0),
        "blend_hessian": np.insert(hessian, _NEW_EXPERTS, 0, axis=1),
        "error_blocks": old["watch"]["blocks"],
        "class_counts": old["class_counts"],
        "past": [_experts(each, vocabulary) for each in old["past"]],
        "next_freeze": old["schedule"]["next_freeze"],
        "usual_weight": float(weights.mean()) if len(weights) else 1.0,
    }  # fmt: skip


def _presence(old: Document, vocabulary: _Vocabulary) -> Document:
    table = np.pad(old["table"], ((0, 0), (0, lines.N_FIELDS - _FIELDS)))
    table[:, lines.ABSENCES] = old["clock"] - table[:, lines.LAST_SEEN]
    return old | {
        "attributes": vocabulary.slots[old["attributes"]],
        "table": table,
        "masks": np.zeros((len(table), 2, lines.MASK_WORDS), np.int64),
        "seen": np.zeros(lines.MASK_WORDS, np.int64),
    }
