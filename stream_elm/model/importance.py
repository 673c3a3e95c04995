"""An attribute's importance: what the model loses when its values are shuffled.

The heads are fitted afresh to most of the window, on the model's own basis, and tried on the
rest. Tried on rows that they had learned, they would seem to need any column of noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_elm.model.experts import ODDS_REACH, SCORE_RANGE, Experts
from stream_elm.network import logistic, sampling
from stream_elm.network.arrays import Floats, Ints, one_blas_thread
from stream_elm.network.heads import PENALTY
from stream_elm.network.ridge import Sums, one_hot
from stream_elm.schema.batch import STREAM
from stream_elm.schema.kinds import kinds_by_id
from stream_elm.schema.window import Window

ROWS = 4096  # of the window, at most
HELD_OUT = 0.25
SHUFFLED_ROWS = 65_536  # over all the attributes; with very many, each is tried on fewer rows
FEWEST_ROWS = 64
CAUTION = 1.0  # standard errors taken off each loss, so that noise gets none


class Audit(NamedTuple):
    importances: dict[int, float]  # of the attributes that have columns, with mean 1
    kinds: dict[int, str]


def audit(experts: Experts, window: Window) -> Audit:
    with one_blas_thread:
        losses, _ = _losses(experts, window, np.zeros(0, np.int64))
    scale = _scale(losses)
    importances = {own: loss * scale if scale else 1.0 for own, loss in losses.items()}
    kinds = kinds_by_id(window.log.latest(window.affordable(ROWS)).entries)
    return Audit(importances, kinds)


def of_lost(experts: Experts, window: Window, lost: Ints) -> dict[int, float]:
    """Two twins each seem to matter little, so those that go together share their joint loss."""
    if not len(lost):
        return {}
    losses, joint = _losses(experts, window, lost)
    own = np.array([losses[each] for each in lost.tolist()])
    if joint > own.sum():
        parts = np.sqrt(own) if own.any() else np.ones(len(own))  # a loss is about a part squared
        own = joint * parts / parts.sum()
    losses |= dict(zip(lost.tolist(), own.tolist(), strict=True))
    scale = _scale(losses)
    return {each: losses[each] * scale if scale else 1.0 for each in lost.tolist()}


def _scale(losses: dict[int, float]) -> float:
    return len(losses) / total if (total := sum(losses.values())) else 0.0


def _losses(experts: Experts, window: Window, group: Ints) -> tuple[dict[int, float], float]:
    """The rise in the loss for each attribute, and for a group of them shuffled together."""
    encoder, layer = experts.encoder, experts.layer
    owners, partners = encoder.attributes(), encoder.partners()
    attributes = np.setdiff1d(owners, [STREAM]).tolist()
    if window.log.size < 8 or not attributes:
        return dict.fromkeys(attributes, 0.0), 0.0
    logits = experts.odds.is_logistic()
    lessons = (
        window.sample(experts.surprises) if logits else window.log.latest(window.affordable(ROWS))
    )
    codes, rng = encoder.encode(lessons.entries), np.random.default_rng(0)
    held = sampling.lots(np.arange(lessons.size)) < HELD_OUT
    training = codes[~held], lessons.labels[~held], lessons.weights[~held]
    loss = (_log_loss if logits else _squared_loss)(experts, *training)

    tried = rng.permutation(np.flatnonzero(held))[
        : max(FEWEST_ROWS, SHUFFLED_ROWS // len(attributes))
    ]
    codes, labels, weights = codes[tried], lessons.labels[tried], lessons.weights[tried]
    weights = weights / weights.sum()
    others = codes[rng.choice(len(codes), len(codes), p=weights)]
    inputs = codes @ layer.weights + layer.bias
    before = loss(codes, np.maximum(inputs, 0), labels)

    def rise(shuffled: Ints) -> float:
        columns = np.flatnonzero(np.isin(owners, shuffled) | np.isin(partners, shuffled))
        columns, change = encoder.moved(columns, others[:, columns] - codes[:, columns])
        moved = codes.copy() if logits else codes
        if logits:
            moved[:, columns] += change
        rises = (
            loss(moved, np.maximum(inputs + change @ layer.weights[columns], 0), labels) - before
        )
        mean = float(weights @ rises)
        return max(0.0, mean - CAUTION * float(np.linalg.norm(weights * (rises - mean))))

    return {own: rise(np.array([own])) for own in attributes}, rise(group) if len(group) else 0.0


Loss = Callable[[Floats, Floats, Ints], Floats]  # of codes, hidden outputs and labels, by row


def _squared_loss(experts: Experts, codes: Floats, labels: Ints, weights: Floats) -> Loss:
    n_classes = max(experts.betas.shape[1], int(labels.max()) + 1)
    targets = one_hot(labels, n_classes)
    beta = Sums.of(experts.layer.outputs(codes), targets, weights / weights.mean()).solve(PENALTY)

    def loss(codes: Floats, outputs: Floats, labels: Ints) -> Floats:
        errors = (outputs @ beta).clip(*SCORE_RANGE) - one_hot(labels, n_classes)
        return np.asarray(np.square(errors).sum(axis=1))

    return loss


def _log_loss(experts: Experts, codes: Floats, labels: Ints, weights: Floats) -> Loss:
    odds, outputs = experts.odds, experts.layer.outputs(codes)
    head = logistic.Logistic.untrained(odds.columns, np.zeros(codes.shape[1]), outputs.shape[1])
    start = odds.logits(codes, outputs)[:, 1].astype(np.float64)
    head.fit(logistic.inputs(codes[:, odds.columns], outputs), labels, weights, start, steps=2)
    direct, nodes = np.split(head.beta.astype(np.float32), [len(odds.columns)])

    def loss(codes: Floats, outputs: Floats, labels: Ints) -> Floats:
        logits = codes[:, odds.columns] @ direct + outputs[:, : len(nodes)] @ nodes
        return np.asarray(np.logaddexp(0, (1 - 2 * labels) * logits.clip(-ODDS_REACH, ODDS_REACH)))

    return loss
