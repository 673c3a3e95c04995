import numpy as np
import pytest

from stream_elm.experts.carry import carry_over
from stream_elm.experts.expert import EarlierSums
from stream_elm.experts.layer import Layer, draw_nodes
from stream_elm.experts.sums import Sums, one_hot
from stream_elm.training import merge


def data(rows=4000):
    rng = np.random.default_rng(0)
    codes = rng.standard_normal((rows, 5), np.float32)
    labels = (codes[:, 0] * codes[:, 1] + rng.normal(0, 0.5, rows) > 0).astype(np.int64)
    return rng, codes, labels


def layer_of(count, codes, labels, rng):
    return Layer.constant(5).joined(draw_nodes(count - 1, codes, labels, np.ones(5), rng))


def test_half_the_nodes_survive_and_the_more_sensitive_more_often():
    rng, codes, labels = data()
    layer, beta = layer_of(21, codes, labels, rng), rng.standard_normal((21, 2))
    outputs = layer.outputs(codes)
    sensitivity = np.abs(outputs - outputs.mean(axis=0)).mean(axis=0) * np.hypot(*beta.T)
    draws = [merge.survivors(layer, outputs, beta, rng) for _ in range(400)]
    assert {(len(set(nodes)), nodes[0]) for nodes in draws} == {(11, 0)}

    # A node wins its pair as often as its partner is less sensitive.
    shares = np.bincount(np.concatenate(draws), minlength=21)[1:] / 400
    np.testing.assert_allclose(shares, sensitivity[1:].argsort().argsort() / 19, atol=0.1)

    layer.weights[:, sensitivity.argmax()] = 0
    assert sensitivity.argmax() not in merge.survivors(layer, outputs, beta, rng)


def test_each_place_takes_the_candidate_that_explains_the_residual():
    outputs = np.random.default_rng(0).standard_normal((500, 12), np.float32)
    residual = outputs[:, [9]] + outputs[:, [1]] - outputs[:, [5]]
    assert merge.best_candidates(outputs, residual, n_places=3).tolist() == [9, 1, 5]


def carried_over(old, new, targets, window):
    ones = np.ones(len(old))
    history = Sums.of(old, targets, ones)
    errors = targets - old @ history.solve(3)
    earlier = EarlierSums(history, old[:window], sample=np.arange(window * 3 // 8))
    return carry_over(earlier, new[:window], errors[:window], ones[:window])


def distance_to_ideal(sums, outputs, targets):
    ideal = Sums.of(outputs, targets, np.ones(len(outputs))).solve(3)
    return np.square(outputs @ (sums.solve(3) - ideal)).mean()


def test_carried_history_beats_the_window_alone():
    rng, codes, labels = data(20_000)
    old, targets = layer_of(64, codes, labels, rng), one_hot(labels, 2)
    new = (
        old.take(np.arange(32))
        .joined(draw_nodes(32, codes, labels, np.ones(5), rng))
        .outputs(codes)
    )
    carried = carried_over(old.outputs(codes), new, targets, window=1024)
    alone = Sums.of(new[:1024], targets[:1024], np.ones(1024))
    assert distance_to_ideal(carried, new, targets) < 0.9 * distance_to_ideal(alone, new, targets)
    assert carried.weight == pytest.approx(20_000)


def test_carrying_onto_the_same_layer_changes_nothing():
    rng, codes, labels = data()
    outputs, targets = layer_of(20, codes, labels, rng).outputs(codes), one_hot(labels, 2)
    assert distance_to_ideal(carried_over(outputs, outputs, targets, 1024), outputs, targets) < 1e-5
