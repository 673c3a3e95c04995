"""The experts whose scores are logits: the logistic head, the trees, and the wide model."""

import numpy as np

from stream_elm.model.basis import Basis
from stream_elm.model.experts import Experts, Odds
from stream_elm.network import logistic, trees
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.logistic import Logistic
from stream_elm.network.trees import Trees
from stream_elm.schema.batch import PLACE, STREAM, WIDE
from stream_elm.schema.lessons import Lessons
from stream_elm.tables.state import CODES

MOST_DIRECT = 128  # columns that the logistic head sees beside its nodes
TRUST = 2.0  # rows that one sampled row of the rarer class counts as, at most, against a penalty


def fit(
    basis: Basis, sample: Lessons, codes: Floats, gradients: Floats, old: Experts,
    rng: np.random.Generator,
) -> tuple[Logistic, Trees]:  # fmt: skip
    """The head starts from the wide model's logit, and its Newton steps from the old head's."""
    offsets, labels = np.zeros(len(gradients)), sample.labels
    wide, direct = wide_logits(basis)
    offsets[wide] = direct[1]
    ranked = np.argsort(np.where(offsets, -np.inf, -gradients * codes.std(axis=0)), kind="stable")
    totals, counts = np.bincount(labels, sample.weights, 2), np.bincount(labels, None, 2)
    weights = sample.weights / max(1.0, totals.min() / max(1, counts[totals.argmin()]) / TRUST)

    head = Logistic.untrained(np.sort(ranked[:MOST_DIRECT]), offsets, len(basis.layer.bias))
    inputs = logistic.inputs(codes[:, head.columns], basis.layer.outputs(codes))
    start = old.logits(sample.entries) if old.odds.is_logistic() else inputs @ head.prior
    head.fit(inputs, labels, weights, start)
    return head, trees.grow(codes, labels, weights, ranked, rng)


def odds_of(basis: Basis, logistic: Logistic | None) -> Odds:
    if logistic:
        direct, nodes = np.split(np.outer((0, 1), logistic.beta), [len(logistic.columns)], axis=1)
        return Odds(logistic.columns, direct.astype(np.float32), nodes.astype(np.float32))
    columns, direct = wide_logits(basis)
    if basis.n_classes < 3 or not len(columns):
        return Odds.none()
    return Odds(columns, direct.astype(np.float32), np.zeros((len(direct), 0), np.float32))


def wide_logits(basis: Basis) -> tuple[Ints, Floats]:
    """The columns of the wide model's channels, and what each adds to each class's logit."""
    encoder = basis.encoder
    columns = np.flatnonzero(encoder.slots & ~PLACE == STREAM | WIDE)
    bits = CODES[: basis.n_classes, None] >> (encoder.slots[columns] & PLACE) & 1
    return columns, bits * encoder.scale[columns]
