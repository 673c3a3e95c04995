"""The learner's state against slow, obvious versions of the same mathematics."""

import numpy as np

from stream_elm.network import heads
from tests.support.rows import stream, trained


def outputs_and_targets(model, rows):
    predictor = model._learner.predictor
    codes = predictor.encoder.encode(model._reader().rows([x for x, _ in rows])).astype(float)
    outputs = np.maximum(0, codes @ predictor.layer.weights + predictor.layer.bias)
    return outputs, np.array([[y == label for label in model._classes.labels] for _, y in rows])


def test_beta_is_batch_ridge_regression_between_rebuilds(monkeypatch):
    monkeypatch.setattr(heads, "STALE_SHARE", 0)
    rows, replayed, batches = stream(5000), 1366, []  # there is a rebuild at that row
    model = trained(rows[:replayed])
    learner, rebuilds = model._learner, model._learner.rebuilds
    for x, y in rows[replayed:]:
        model.learn_one(x, y)
        batches.append(learner.schedule.accumulated)
    assert learner.rebuilds == rebuilds

    # A row's age is counted from the end of its mini-batch.
    ends = np.unique([*range(replayed, 0, -512), *batches])
    ages = ends[-1] - ends[np.searchsorted(ends, np.arange(ends[-1]), side="right")]
    outputs, targets = outputs_and_targets(model, rows[: ends[-1]])
    for beta, half_life in zip(learner.predictor.betas, (50_000, 1000), strict=True):
        weighted = outputs.T * 0.5 ** (ages / half_life)
        expected = np.linalg.solve(weighted @ outputs + 3 * np.eye(256), weighted @ targets)
        np.testing.assert_allclose(outputs @ beta.T, outputs @ expected, atol=2e-3)
        np.testing.assert_allclose(beta.T, expected, atol=0.01 * np.abs(expected).max())


def test_importance_is_the_size_of_the_gradient():
    model = trained(stream(2000, rule=lambda x: x["a"] + x["b"] / 2 > 0))
    predictor = model._learner.predictor
    codes, layer = predictor.memory.latest(256)[0], predictor.layer
    beta = predictor.betas.sum(axis=0)
    gradients = [(layer.weights * (h > 0)) @ beta.T for h in layer.outputs(codes)]
    expected = np.sqrt(np.square(gradients).sum(axis=(0, 2)))
    found = model.feature_importances
    assert list(found)[:2] == ["a", "b"]
    np.testing.assert_allclose([found[name] for name in "abcd"], expected / expected.mean(), 1e-3)
