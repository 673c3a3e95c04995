"""Each model against its paper's formulas, written out the slow way."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import norm

from stream_elm.batch import ELM, DensityELM, StackedELM, StarELM
from stream_elm.batch.sigmoid import BLOCK_ROWS, Nodes, Scaling
from stream_elm.batch.star import merged
from stream_elm.decision import density

TOLERANCE = 1e-3  # training evaluates the nodes in float32


def waves(n_rows, seed=0):
    X = np.random.default_rng(seed).uniform(-2, 2, (n_rows, 4))
    return X, np.digitize(np.sin(X[:, 0] * 2) + X[:, 1] * X[:, 2], [-0.7, 0.7])


def overlapping(n_rows, seed=0):
    """One row in twenty is positive. The two densities cross where the first column is 1."""
    rare = np.arange(n_rows) % 20 == 0
    return np.random.default_rng(seed).normal(size=(n_rows, 2)) + np.outer(rare, [2, 0]), rare


def hidden(X, nodes):
    ranged = (X - X.mean(axis=0)) / np.ptp(X, axis=0)
    return expit(ranged / np.sqrt(ranged.var(axis=0).sum()) @ nodes.weights + nodes.bias)


def ridge(H, y, penalty=1.0):
    return np.linalg.inv(penalty * np.eye(H.shape[1]) + H.T @ H) @ H.T @ np.eye(y.max() + 1)[y]


def test_elm_is_ridge_regression_on_sigmoid_nodes():
    X, y = waves(2 * BLOCK_ROWS + 7)
    H = hidden(X, Nodes.draw(30, 4, np.random.default_rng(1)))
    model = ELM(n_hidden=30, penalty=0.3, seed=1).fit(X, y)
    assert_allclose(model.decision_function(X), H @ ridge(H, y, 0.3), atol=TOLERANCE)


@pytest.mark.parametrize(("n_layers", "n_kept", "kept"), [(1, None, 3), (2, None, 3), (3, 2, 2)])
def test_stacked_layers_are_principal_directions_and_new_nodes(n_layers, n_kept, kept):
    X, y = waves(500)
    rng = np.random.default_rng(1)
    H = hidden(X, Nodes.draw(20, 4, rng))
    for _ in range(n_layers - 1):
        beta = ridge(H, y)
        directions = np.linalg.eigh(beta @ beta.T).eigenvectors[:, -kept:]
        H = np.hstack([H @ directions, hidden(X, Nodes.draw(20 - kept, 4, rng))])
    model = StackedELM(n_hidden=20, n_layers=n_layers, n_kept=n_kept, seed=1).fit(X, y)
    assert_allclose(model.decision_function(X), H @ ridge(H, y), atol=TOLERANCE)


def test_the_papers_eight_node_merge():
    """With S2 > S5 > S6 > S3 > S1 > S4 > S8 > S7, nodes 2, 3, 5 and 8 survive."""
    sensitivities = np.empty(8)
    sensitivities[np.array([2, 5, 6, 3, 1, 4, 8, 7]) - 1] = np.arange(8, 0, -1)
    # Chosen so that neither the outputs nor β alone would pick the right nodes.
    mean_outputs = np.array([0.9, 0.5, 0.9, 0.1, 0.5, 0.5, 0.5, 0.5])
    outputs = np.outer([0.9, 1.1], mean_outputs)
    beta = np.outer(sensitivities / mean_outputs, [0.6, -0.8])
    numbers = np.arange(1.0, 9.0)
    nodes = Nodes(np.tile(100 * numbers, (3, 1)), 10 * numbers)

    layer = merged(nodes, outputs, beta, np.random.default_rng(0))

    assert_array_equal(layer.bias[:4], [20, 30, 50, 80])
    assert_array_equal(layer.weights[0, :4], [200, 300, 500, 800])
    assert layer.weights.shape == (3, 8)
    assert not np.isin(layer.bias[4:], nodes.bias).any()


@pytest.mark.parametrize(("n_hidden", "n_layers"), [(8, 1), (8, 2), (7, 3)])
def test_star_merges_the_draw_that_does_best_on_held_out_rows(n_hidden, n_layers):
    X, y = waves(400)
    rng = np.random.default_rng(1)
    held = rng.permutation(400) < 80
    draws = [hidden(X, Nodes.draw(n_hidden, 4, rng)) for _ in range(10)]
    hits = [((H[held] @ ridge(H[~held], y[~held])).argmax(axis=1) == y[held]).sum() for H in draws]
    H = draws[np.argmax(hits)]
    for _ in range(n_layers - 1):
        S = H.mean(axis=0) * np.linalg.norm(ridge(H, y), axis=1)
        kept = [first + S[first : first + 2].argmax() for first in range(0, n_hidden, 2)]
        H = np.hstack([H[:, kept], hidden(X, Nodes.draw(n_hidden - len(kept), 4, rng))])
    model = StarELM(n_hidden=n_hidden, n_layers=n_layers, n_draws=10, seed=1).fit(X, y)
    assert_allclose(model.decision_function(X), H @ ridge(H, y), atol=TOLERANCE)


def test_star_holds_one_float32_copy_of_the_rows_and_one_draw():
    X = np.random.default_rng(0).integers(256, size=(20_000, 400), dtype=np.uint8)
    tracemalloc.start()
    try:
        StarELM(n_hidden=50, n_draws=10, seed=0).fit(X, X[:, 0] // 64)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * X.size


def test_the_density_threshold_is_where_exact_kernel_densities_cross():
    X, rare = overlapping(2000)
    model = DensityELM(n_hidden=30, seed=1).fit(X, rare)
    scores = ELM(n_hidden=30, seed=1).fit(X, rare).decision_function(X)
    groups = scores[~rare], scores[rare]
    widths = density.bandwidths(np.array([density.histogram(group) for group in groups]))
    around = model.threshold_ + np.array([[-2], [2]]) * density.STEP
    common, own = (
        norm.pdf(around, *pair).mean(axis=1) for pair in zip(groups, widths, strict=True)
    )
    assert np.sign(own - common).tolist() == [-1, 1]
    assert_allclose(model.decision_function(X), scores - model.threshold_)


@pytest.mark.parametrize("names", [("common", "rare"), ("usual", "odd")])
def test_the_density_threshold_finds_the_rare_class_whichever_sorts_first(names):
    (X, rare), (new, truth) = overlapping(2000), overlapping(4000, seed=1)

    def g_mean(kind):
        model = kind(n_hidden=30, seed=0).fit(X, np.take(names, rare.astype(int)))
        called = model.predict(new) == names[1]
        return np.sqrt(called[truth].mean() * (~called[~truth]).mean())

    assert g_mean(DensityELM) > norm.cdf(1) - 0.03 > g_mean(ELM) + 0.1


@pytest.mark.parametrize("unit", [1e-300, 1e-6, 1e9, 8e307])
def test_a_columns_unit_does_not_matter(unit):
    X, _ = waves(100)
    scaled = X * [unit, 1, -unit, 1] + [0, 1e6, 0, 0]
    expected = Scaling.of(X).codes(X) * [1, 1, -1, 1]
    assert_allclose(Scaling.of(scaled).codes(scaled), expected, atol=1e-8)


def test_a_column_that_was_constant_is_ignored():
    X, y = waves(100)
    model = ELM(n_hidden=10, seed=0).fit(X * [1, 1, 1, 0], y)
    assert_array_equal(model.decision_function(X), model.decision_function(X * [1, 1, 1, 0]))


def test_rows_far_beyond_the_training_range_get_finite_scores():
    X, y = waves(100)
    model = ELM(n_hidden=10, seed=0).fit(X * 1e-10, y)
    assert np.isfinite(model.decision_function([[1e308, -1e308, 1e308, -1e308]])).all()
