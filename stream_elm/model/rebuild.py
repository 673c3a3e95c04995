"""A rebuild: move the layer and the accumulators onto new columns, through the Star merge.

It is a pure function of its order, so it can run on another thread while learning goes on.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_elm.model import importance as importances
from stream_elm.model import novelty, odds
from stream_elm.model.basis import Basis
from stream_elm.model.experts import Experts
from stream_elm.model.fit import Fit
from stream_elm.network import merge
from stream_elm.network.arrays import Floats, Ints, one_blas_thread
from stream_elm.network.heads import PENALTY, Heads
from stream_elm.network.layer import Layer, draw, mean_one
from stream_elm.network.memory import Memory
from stream_elm.network.ridge import Sums, one_hot
from stream_elm.network.trees import Trees
from stream_elm.schema.batch import FORM, NUMBER, WIDE, Entries
from stream_elm.schema.encoder import Encoder
from stream_elm.schema.lessons import Lessons
from stream_elm.schema.names import Names
from stream_elm.schema.survey import Attributes, survey
from stream_elm.schema.window import Replay, Window
from stream_elm.tables.state import N_HABITS

YOUNG_ROWS = 256  # up to here a fresh layer beats merging nodes drawn from even fewer rows
CANDIDATES = 4  # drawn for each free place
JUDGING_ROWS = 2  # for each node, in the sample on which nodes are compared
SAMPLED_ROWS = 6  # for each node, of the long sample, that join them
CARRYING_ROWS = 6  # for each node, in the sample on which one layer is mapped to the next
GRADIENT_ROWS = 256  # the latest, over which a column's gradient is averaged
REPLAY_BATCH = 512
SETTLED_ROWS = 1024  # an attribute in this many rows of the window needs no second rebuild
ODDS_CLASS_ROWS, ODDS_ROWS = 128, 4096  # with fewer of both, the ridge heads do better alone
RARE = 0.1  # a class with a smaller share of the rows gets the logistic head


class Order(NamedTuple):
    """What to build, and from what. Counts are of the newest rows. Nothing here may be changed."""

    window: Window
    names: Names
    old: Experts
    history: Sums | None  # the long head, if it knows more than the replay and is to be trusted
    retired: Ints
    expected: Ints
    class_counts: Ints
    n_nodes: int
    delay: int
    replayed_rows: int
    fitted_rows: int  # those that new nodes are drawn from and judged on
    concept_rows: int  # those since the last drift
    may_grow: bool
    seed: tuple[int, int]


class Rebuilt(NamedTuple):
    fit: Fit
    attributes: Attributes
    nodes_kept: int
    lost: dict[int, float]  # each attribute that was merged away, with its importance
    gained: Ints
    arriving: bool  # whether the latest rows bring an attribute that will need more nodes


class Sample(NamedTuple):
    codes: Floats
    targets: Floats
    weights: Floats

    def take(self, rows: Ints | slice) -> "Sample":
        return Sample(self.codes[rows], self.targets[rows], self.weights[rows])

    def fit(self, outputs: Floats) -> Floats:
        return Sums.of(outputs, self.targets, self.weights).solve(PENALTY)


def rebuild(order: Order) -> Rebuilt:
    with one_blas_thread:
        replay = order.window.replay(order.replayed_rows, order.expected)
        rows, before = replay.lessons.entries, order.old.encoder.attributes()
        sample = None
        if _wants_odds(order, rows):
            sample = order.window.sample(
                order.old.surprises if order.old.odds.is_logistic() else None
            )
            rows = order.window.rows(np.union1d(sample.numbers, replay.lessons.numbers))
        encoder, found = survey(rows, order.retired, order.names)
        grown = replay.lessons.numbers[-1] >= YOUNG_ROWS
        new = ~found.sparse & ~np.isin(found.ids, before) & grown
        latest = order.window.log.latest(novelty.SUPPORT).entries
        unsettled = found.ids[new & (found.hits < SETTLED_ROWS)]
        if arriving := order.may_grow and novelty.is_arriving(latest, unsettled):
            order = order._replace(fitted_rows=min(order.fitted_rows, novelty.SUPPORT))
        fit, kept = _refit(order, encoder, replay, sample)
        lost = importances.of_lost(order.old, order.window, np.intersect1d(order.retired, before))
    return Rebuilt(fit, found, kept, lost, found.ids[new], arriving)


def _wants_odds(order: Order, rows: Entries) -> bool:
    counts = order.class_counts
    if len(counts) != 2 or (counts.min() < ODDS_CLASS_ROWS and counts.sum() < ODDS_ROWS):
        return False
    keyed = (rows.slots & FORM == WIDE).any()
    return bool(keyed or order.old.odds.is_logistic() or counts.min() < RARE * counts.sum())


def _refit(
    order: Order, encoder: Encoder, replay: Replay, sample: Lessons | None
) -> tuple[Fit, int]:
    old, rng, n_classes = order.old, np.random.default_rng(order.seed), len(order.class_counts)
    rows, labels, weights, _ = replay.lessons
    codes = encoder.encode(rows)
    everything = Sample(codes, one_hot(labels, n_classes), weights)
    unit = max(order.n_nodes, YOUNG_ROWS)
    judged = everything.take(_some_rows(replay, order.fitted_rows, JUDGING_ROWS * unit, rng))
    if sample:  # unweighted, so that nodes are placed where the rare class is
        codes_of_sample = encoder.encode(sample.entries)
        some = rng.permutation(sample.size)[: SAMPLED_ROWS * unit]
        more = (
            codes_of_sample[some],
            one_hot(sample.labels[some], 2),
            np.full(len(some), weights.mean()),
        )
        judged = Sample._make(map(np.concatenate, zip(judged, more, strict=True)))

    layer, importance = Layer.constant(codes.shape[1]), mean_one(np.ones(codes.shape[1]))
    old_codes = old.encoder.encode(rows)
    shared = _some_rows(replay, len(codes), CARRYING_ROWS * unit, rng)
    if old.memory.added[0] > YOUNG_ROWS:
        layer, importance = _merged(old, encoder, old_codes[shared], codes[shared], judged, rng)
    kept = len(layer.bias) - 1
    layer = _refilled(layer, order.n_nodes, judged, importance, rng)

    outputs = layer.outputs(codes)
    heads = _replayed(outputs, everything, max(0, len(codes) - order.concept_rows))
    if order.history is not None:
        before = old.layer.outputs(old_codes)
        errors = everything.targets - before @ order.history.solve(PENALTY)
        carried = merge.carry_over(order.history, before, outputs, errors, weights, shared)
        # The replay's own rows are known exactly, and the carried history stands for the rest.
        heads.long.add(carried, share=max(0.0, 1 - heads.long.weight / carried.weight))
    betas = heads.solve(order.delay)
    gradients = layer.gradients(judged.codes[-GRADIENT_ROWS:], betas.sum(axis=0).T)
    memory = Memory.empty(gradients)
    if sample:
        memory.widen(codes_of_sample)
    memory.add(codes, labels, weights)

    basis, logistic, trees = Basis(encoder, layer, n_classes), None, Trees.none()
    if sample:
        logistic, trees = odds.fit(basis, sample, codes_of_sample, gradients, old, rng)
    experts = Experts(encoder, layer, betas, odds.odds_of(basis, logistic), trees, memory)
    numbers = np.flatnonzero(encoder.slots & FORM == NUMBER)
    habits = encoder.slots[numbers[np.argsort(-gradients[numbers], kind="stable")[:N_HABITS]]]
    return Fit(basis, heads, logistic, experts, memory.flat_columns(), habits), kept


def _some_rows(replay: Replay, newest: int, count: int, rng: np.random.Generator) -> Ints:
    """The reserve, and `count` of the `newest` rows."""
    size = replay.lessons.size
    start = max(replay.reserved, size - newest)
    chosen = start + np.sort(rng.permutation(size - start)[:count])
    return np.concatenate([np.arange(replay.reserved), chosen])


def _merged(
    old: Experts,
    encoder: Encoder,
    old_codes: Floats,
    codes: Floats,
    judged: Sample,
    rng: np.random.Generator,
) -> tuple[Layer, Floats]:
    """The nodes that survive, on the new columns, and those columns' importance."""
    _, before, after = np.intersect1d(old.encoder.keys(), encoder.keys(), return_indices=True)
    # A node keeps its function as nearly as it can while its columns are scaled anew.
    stretch = old_codes.std(axis=0)[before] / np.maximum(codes.std(axis=0)[after], 1e-3)
    weights = np.zeros((codes.shape[1], len(old.layer.bias)), np.float32)
    weights[after] = old.layer.weights[before] * stretch[:, None]
    bias = old.layer.bias + old_codes.mean(axis=0) @ old.layer.weights
    layer = Layer(weights, bias - codes.mean(axis=0) @ weights)

    outputs = layer.outputs(judged.codes)
    lost_columns = len(before) < len(old.encoder.slots)
    beta = judged.fit(outputs) if lost_columns else old.betas.sum(axis=0).T
    importance = np.ones(codes.shape[1])
    importance[after] = layer.gradients(judged.codes[-GRADIENT_ROWS:], beta)[after]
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
