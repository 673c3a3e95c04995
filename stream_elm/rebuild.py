"""A rebuild: move the layer and the accumulators onto new columns, through the Star merge."""

from typing import NamedTuple

import numpy as np

from stream_elm.network import merge
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.layer import Layer, draw, mean_one
from stream_elm.network.memory import Memory
from stream_elm.network.ridge import Sums, one_hot
from stream_elm.predictor import Predictor
from stream_elm.schema.encoder import Encoder
from stream_elm.schema.window import Replay

PENALTY = 3.0
HALF_LIVES = (50_000.0, 1_000.0)  # rows, for the long and the short head
YOUNG_ROWS = 256  # up to here a fresh layer beats merging nodes drawn from even fewer rows
CANDIDATES = 4  # drawn for each free place
JUDGING_ROWS = 1024  # a sample on which to compare nodes
IMPORTANCE_ROWS = 256
NEW_IMPORTANCE = 1.0
IMP_SD = 0.0


class Rebuilt(NamedTuple):
    predictor: Predictor
    heads: list[Sums]
    nodes_kept: int


def solve_heads(heads: list[Sums]) -> Floats:
    return np.array([head.solve(PENALTY).T for head in heads], np.float32, order="C")


def rebuild(
    old: Predictor,
    history: Sums | None,
    encoder: Encoder,
    replay: Replay,
    newest: int,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Rebuilt:
    """`shape` is (nodes, classes). New nodes are fitted to the `newest` rows of the replay.

    `history` is the long head, if it knows more than the replay and is still to be trusted.
    """
    n_nodes, n_classes = shape
    codes, targets = encoder.encode(replay.rows), one_hot(replay.labels, n_classes)
    old_codes = old.encoder.encode(replay.rows)
    sample = _sample(replay, newest, rng)
    judged = codes[sample], targets[sample], replay.weights[sample]

    layer, importance = Layer.constant(codes.shape[1]), np.ones(codes.shape[1])
    if old.memory.count > YOUNG_ROWS and len(old.layer.bias) > 1:
        layer, importance = _merged(old, encoder, old_codes, codes, judged, rng)
    kept = len(layer.bias)
    if places := n_nodes - kept:
        count = places * (CANDIDATES if kept > 1 else 1)
        fresh = draw(count, codes[sample], replay.labels[sample], importance, rng)
        if kept > 1:
            outputs = layer.outputs(judged[0]).astype(np.float64)
            residual = judged[1] - outputs @ Sums.of(outputs, *judged[1:]).solve(PENALTY)
            residual *= judged[2][:, None] / judged[2].max()
            fresh = fresh.take(merge.best_candidates(fresh.outputs(judged[0]), residual, places))
        layer = layer.joined(fresh)

    outputs = layer.outputs(codes).astype(np.float64)
    ages = np.arange(len(codes) - 1, -1, -1)
    long, short = (replay.weights * 0.5 ** (ages / life) for life in HALF_LIVES)
    if history is None:
        history = Sums.of(outputs, targets, long)
    else:
        old_outputs = old.layer.outputs(old_codes).astype(np.float64)
        history = merge.carry_over(history, old_outputs, outputs, targets, replay.weights)
    heads = [history, Sums.of(outputs, targets, short)]
    betas = solve_heads(heads)
    importance = layer.importance(codes[sample[-IMPORTANCE_ROWS:]], betas.sum(axis=0).T)
    memory = Memory.empty(importance)
    memory.add(codes, replay.labels, replay.weights)
    return Rebuilt(Predictor(encoder, layer, betas, memory), heads, kept - 1)


def _sample(replay: Replay, newest: int, rng: np.random.Generator) -> Ints:
    """Some of the newest rows, and the reserve."""
    size = replay.rows.size
    start = max(replay.reserved, size - newest)
    chosen = start + np.sort(rng.permutation(size - start)[:JUDGING_ROWS])
    return np.concatenate([np.arange(replay.reserved), chosen])


def _merged(
    old: Predictor,
    encoder: Encoder,
    old_codes: Floats,
    codes: Floats,
    judged: tuple[Floats, Floats, Floats],
    rng: np.random.Generator,
) -> tuple[Layer, Floats]:
    """The nodes that survive, on the new columns, and those columns' importance."""
    _, before, after = np.intersect1d(old.encoder.tokens, encoder.tokens, return_indices=True)
    # A node keeps its function as nearly as it can while its columns are scaled anew.
    stretch = old_codes.std(axis=0)[before] / np.maximum(codes.std(axis=0)[after], 1e-3)
    weights = np.zeros((codes.shape[1], len(old.layer.bias)), np.float32)
    weights[after] = old.layer.weights[before] * stretch[:, None]
    bias = old.layer.bias + old_codes.mean(axis=0) @ old.layer.weights
    layer = Layer(weights, bias - codes.mean(axis=0) @ weights)

    outputs = layer.outputs(judged[0])
    if len(before) < len(old.encoder.tokens):
        beta = Sums.of(outputs.astype(np.float64), *judged[1:]).solve(PENALTY)
    else:
        beta = old.betas.sum(axis=0).T
    importance = np.full(codes.shape[1], NEW_IMPORTANCE)
    importance[after] = layer.importance(judged[0][-IMPORTANCE_ROWS:], beta)[after]
    return layer.take(merge.survivors(layer, outputs, beta, rng)), mean_one(importance)
