"""A rebuild: move the layer and the accumulators onto new columns, through the Star merge."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_elm.network import merge
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.heads import PENALTY, Heads
from stream_elm.network.layer import Layer, draw, mean_one
from stream_elm.network.memory import Memory
from stream_elm.network.ridge import Sums, one_hot
from stream_elm.predictor import IMPORTANCE_ROWS, Predictor
from stream_elm.schema.encoder import Encoder
from stream_elm.schema.window import Replay

YOUNG_ROWS = 256  # up to here a fresh layer beats merging nodes drawn from even fewer rows
CANDIDATES = 4  # drawn for each free place
JUDGING_ROWS = 2  # for each node, in the sample on which nodes are compared
CARRYING_ROWS = 6  # for each node, in the sample on which one layer is mapped to the next
REPLAY_BATCH = 512


class Order(NamedTuple):
    """What to build. Counts are of the replay's newest rows."""

    n_nodes: int
    n_classes: int
    delay: int
    fitted_rows: int  # those that new nodes are drawn from and judged on
    concept_rows: int  # those since the last drift
    history: Sums | None  # the long head, if it knows more than the replay and is to be trusted


class Rebuilt(NamedTuple):
    predictor: Predictor
    heads: Heads
    nodes_kept: int


class Sample(NamedTuple):
    codes: Floats
    targets: Floats
    weights: Floats

    def take(self, rows: Ints | slice) -> "Sample":
        return Sample(self.codes[rows], self.targets[rows], self.weights[rows])

    def fit(self, outputs: Floats) -> Floats:
        return Sums.of(outputs, self.targets, self.weights).solve(PENALTY)


def rebuild(
    old: Predictor, encoder: Encoder, replay: Replay, order: Order, rng: np.random.Generator
) -> Rebuilt:
    codes = encoder.encode(replay.rows)
    everything = Sample(codes, one_hot(replay.labels, order.n_classes), replay.weights)
    unit = max(order.n_nodes, YOUNG_ROWS)
    judged = everything.take(_some_rows(replay, order.fitted_rows, JUDGING_ROWS * unit, rng))

    layer, importance = Layer.constant(codes.shape[1]), mean_one(np.ones(codes.shape[1]))
    old_codes = old.encoder.encode(replay.rows)
    shared = _some_rows(replay, len(codes), CARRYING_ROWS * unit, rng)
    if old.memory.count > YOUNG_ROWS:
        layer, importance = _merged(old, encoder, old_codes[shared], codes[shared], judged, rng)
    kept = len(layer.bias) - 1
    layer = _refilled(layer, order.n_nodes, judged, importance, rng)

    outputs = layer.outputs(codes)
    heads = _replayed(outputs, everything, max(0, len(codes) - order.concept_rows))
    if order.history is not None:
        before = old.layer.outputs(old_codes)
        errors = everything.targets - before @ order.history.solve(PENALTY)
        carried = merge.carry_over(order.history, before, outputs, errors, replay.weights, shared)
        # The replay's own rows are known exactly, and the carried history stands for the rest.
        heads.long.add(carried, share=max(0.0, 1 - heads.long.weight / carried.weight))
    betas = heads.solve(order.delay)
    memory = Memory.empty(layer.importance(judged.codes[-IMPORTANCE_ROWS:], betas.sum(axis=0).T))
    memory.add(codes, replay.labels, replay.weights)
    return Rebuilt(Predictor(encoder, layer, betas, memory), heads, kept)


def _some_rows(replay: Replay, newest: int, count: int, rng: np.random.Generator) -> Ints:
    """The reserve, and `count` of the `newest` rows."""
    size = replay.rows.size
    start = max(replay.reserved, size - newest)
    chosen = start + np.sort(rng.permutation(size - start)[:count])
    return np.concatenate([np.arange(replay.reserved), chosen])


def _merged(
    old: Predictor,
    encoder: Encoder,
    old_codes: Floats,
    codes: Floats,
    judged: Sample,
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

    outputs = layer.outputs(judged.codes)
    lost_columns = len(before) < len(old.encoder.tokens)
    beta = judged.fit(outputs) if lost_columns else old.betas.sum(axis=0).T
    importance = np.ones(codes.shape[1])
    importance[after] = layer.importance(judged.codes[-IMPORTANCE_ROWS:], beta)[after]
    survivors = layer.take(merge.survivors(layer, outputs, beta, rng))
    return survivors.levelled(codes), mean_one(importance)


def _refilled(
    layer: Layer, n_nodes: int, judged: Sample, importance: Floats, rng: np.random.Generator
) -> Layer:
    """Fill each free place with the candidate that best explains what the survivors do not."""
    places, labels = n_nodes - len(layer.bias), judged.targets.argmax(axis=1)
    if not places:
        return layer
    if len(layer.bias) == 1:
        return layer.joined(draw(places, judged.codes, labels, importance, rng))
    fresh = draw(places * CANDIDATES, judged.codes, labels, importance, rng)
    outputs = layer.outputs(judged.codes)
    residual = judged.targets - outputs @ judged.fit(outputs)
    residual *= judged.weights[:, None] / judged.weights.max()
    best = merge.best_candidates(fresh.outputs(judged.codes), residual, places)
    return layer.joined(fresh.take(best))


def _replayed(outputs: Floats, sample: Sample, concept_start: int) -> Heads:
    """Heads that have learned the replay, in mini-batches, with a drift where there was one."""
    heads = Heads.empty(outputs.shape[1], sample.targets.shape[1])
    edges = sorted({0, concept_start, *range(len(outputs), 0, -REPLAY_BATCH)})
    for start, stop in pairwise(edges):
        if start and start == concept_start:
            heads.flush()
        part = slice(start, stop)
        heads.add(Sums.of(outputs[part], sample.targets[part], sample.weights[part]), stop - start)
    return heads
