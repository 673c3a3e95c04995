"""The experts, and the sums behind them."""

from typing import Any

import numpy as np

from stream_elm.formats.integrity import LARGEST_COUNT, Fields
from stream_elm.model.basis import Basis
from stream_elm.model.experts import Experts, Odds
from stream_elm.model.fit import Fit
from stream_elm.network import logistic
from stream_elm.network import memory as votes
from stream_elm.network.heads import Heads
from stream_elm.network.layer import Layer
from stream_elm.network.logistic import Logistic
from stream_elm.network.memory import Memory
from stream_elm.network.ridge import Sums
from stream_elm.network.trees import Trees
from stream_elm.schema.batch import FORM, PLACE, WIDE
from stream_elm.schema.encoder import Encoder
from stream_elm.schema.survey import MOST_COLUMNS, MOST_LINKED
from stream_elm.tables.state import MOST_CHANNELS, N_HABITS

Document = dict[str, Any]


def write_experts(experts: Experts) -> Document:
    encoder, layer, betas, odds, trees, memory = experts
    return {
        "column_slots": encoder.slots,
        "column_levels": encoder.levels,
        "centre": encoder.centre,
        "scale": encoder.scale,
        "usual": encoder.usual,
        "linked": encoder.linked,
        "precision": encoder.precision,
        "fold": encoder.fold,
        "node_weights": layer.weights,
        "node_bias": layer.bias,
        "betas": betas,
        "odds_columns": odds.columns,
        "odds_direct": odds.direct,
        "odds_nodes": odds.nodes,
        "tree_columns": trees.columns,
        "tree_cuts": trees.cuts,
        "tree_leaves": trees.leaves,
        "tree_base": trees.base,
        "memory_codes": memory.codes,
        "memory_norms": memory.norms,
        "memory_labels": memory.labels,
        "memory_weights": memory.weights,
        "memory_metric": memory.metric,
        "memory_rows": int(memory.added[0]),
    }


def read_experts(fields: Fields, n_classes: int) -> Experts:
    encoder = _read_encoder(fields)
    width, bias = len(encoder.slots), fields.floats("node_bias", None, single=True)
    layer = Layer(fields.floats("node_weights", width, len(bias), single=True), bias)
    betas = fields.floats("betas", 2, None, len(bias), single=True)
    fields.require("betas", len(bias) and betas.shape[1] <= n_classes)
    columns = fields.ints("odds_columns", None, below=width)
    direct = fields.floats("odds_direct", None, len(columns), single=True)
    nodes = fields.floats("odds_nodes", len(direct), None, single=True)
    fields.require("odds_direct", len(direct) <= n_classes)
    fields.require(
        "odds_nodes", not nodes.size or nodes.shape == (2, min(len(bias), 1 + logistic.NODES))
    )
    odds = Odds(columns, direct, nodes)
    splits = fields.ints("tree_columns", None, None, below=width)
    cuts = fields.floats("tree_cuts", *splits.shape, single=True)
    leaves = fields.floats("tree_leaves", len(splits), splits.shape[1] + 1)
    trees = Trees(splits, cuts, leaves, fields.number("tree_base", least=-1e3))
    fields.require("tree_columns", not len(splits) or n_classes >= 2)
    return Experts(encoder, layer, betas, odds, trees, _read_memory(fields, width, n_classes))


def _read_encoder(fields: Fields) -> Encoder:
    slots = fields.ints("column_slots", None)
    width, linked = len(slots), fields.ints("linked", None, below=len(slots))
    fields.require("column_slots", width <= MOST_COLUMNS and len(linked) <= MOST_LINKED)
    fields.require("column_slots", (slots[slots & FORM == WIDE] & PLACE < MOST_CHANNELS).all())
    levels = fields.floats("column_levels", width, least=0)
    fields.require("column_levels", (levels < LARGEST_COUNT).all())
    return Encoder.of(
        slots,
        levels,
        fields.floats("centre", width),
        fields.floats("scale", width, least=1e-200),
        fields.floats("usual", width, single=True),
        linked,
        fields.floats("precision", len(linked), len(linked)),
        fold=fields.whole("fold", most=PLACE),
    )


def _read_memory(fields: Fields, width: int, n_classes: int) -> Memory:
    labels = fields.ints("memory_labels", None, below=max(1, n_classes), dtype=np.int32)
    size, metric = len(labels), fields.array("memory_metric", np.float32, width, 3)
    fields.require("memory_labels", votes.FEWEST_ROWS <= size <= votes.MOST_ROWS)
    fields.require("memory_labels", size % votes.LANES == 0)
    fields.require("memory_metric", np.isfinite(metric).all())
    return Memory(
        fields.floats("memory_codes", max(1, width), size, single=True),
        fields.floats("memory_norms", size, single=True),
        labels,
        fields.floats("memory_weights", size, single=True, least=0),
        metric,
        np.array([fields.whole("memory_rows")]),
    )


def write_fit(fit: Fit) -> Document:
    head = fit.logistic
    return {
        "classes": fit.basis.n_classes,
        "experts": write_experts(fit.experts),
        "long": _write_sums(fit.heads.long),
        "short": _write_sums(fit.heads.short),
        "unsolved": fit.heads.unsolved,
        "logistic": head
        and {"prior": head.prior, "beta": head.beta, "sums": _write_sums(head.sums)},
        "flat_columns": fit.flat,
        "habits": fit.habits,
    }


def read_fit(fields: Fields, most_classes: int) -> Fit:
    n_classes = fields.whole("classes", most=most_classes)
    experts, head = read_experts(fields.part("experts"), n_classes), None
    nodes, odds = len(experts.layer.bias), experts.odds
    long, short = (_read_sums(fields.part(name), nodes, n_classes) for name in ("long", "short"))
    if part := fields.optional("logistic"):
        size = len(odds.columns) + odds.nodes.shape[1]
        sums = _read_sums(part.part("sums"), size, 1)
        head = Logistic(odds.columns, part.floats("prior", size), part.floats("beta", size), sums)
    fields.require("logistic", bool(head) == odds.is_logistic() and (not head or n_classes == 2))
    flat = fields.ints("flat_columns", None, below=len(experts.encoder.slots))
    basis, heads = (
        Basis(experts.encoder, experts.layer, n_classes),
        Heads(long, short, fields.whole("unsolved")),
    )
    return Fit(basis, heads, head, experts, flat, fields.ints("habits", None)[:N_HABITS])


def _write_sums(sums: Sums) -> Document:
    return {"gram": sums.gram, "cross": sums.cross, "weight": float(sums.weight)}


def _read_sums(fields: Fields, size: int, n_classes: int) -> Sums:
    gram = fields.floats("gram", size, size)
    fields.require("gram", (gram.diagonal() >= 0).all())
    return Sums(gram, fields.floats("cross", size, n_classes), fields.number("weight"))
