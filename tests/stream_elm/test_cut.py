"""The decisions stay as good as the ranking, while the model and the stream change."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

from stream_elm import StarELMClassifier, load
from stream_elm.serving import model_of
from tests.support.late import LateLabels
from tests.support.released import COMMIT, unpack_release
from tests.support.rows import answer, learn, small

pytestmark = pytest.mark.lengthy

TRAIN_WITH_RELEASE = """
import pickle
from stream_elm import StarELMClassifier, save

model = StarELMClassifier(seed=1, label_delay=200)
for x, y in pickle.load(open("rows.pickle", "rb")):
    model.learn_one(x, y)
save(model, "model.elm")
"""


def calls(count, seed=0, lift=0.0, slope=2.5, shift=0.0):
    """A rare class that long calls bring. `lift` is added to its logit, and `shift` to `length`."""
    rng = np.random.default_rng(seed)
    lengths = rng.normal(shift, 1, count)
    labels = rng.random(count) < expit(slope * lengths - 2 * slope - 0.5 + lift)
    columns = lengths.tolist(), rng.normal(size=count).tolist(), labels.tolist()
    return [
        ({"length": length, "age": age, "job": f"j{n % 5}"}, y)
        for n, (length, age, y) in enumerate(zip(*columns, strict=True))
    ]


def spans(outcome, n_rows=2000):
    return [outcome.part(start, start + n_rows) for start in range(0, len(outcome.labels), n_rows)]


def has_logistic_head(late):
    return model_of(late.classifier).trainer.fit.has_regression()


@pytest.mark.parametrize("objective", ["balanced", "f1"])
def test_the_cut_holds_when_the_logistic_head_joins(objective):
    late = LateLabels(StarELMClassifier(seed=1, label_delay=200, objective=objective))
    late.run(calls(3000))
    assert not has_logistic_head(late)
    joining = late.run(calls(8000, seed=1))
    assert has_logistic_head(late)
    settled = late.run(calls(8000, seed=2)).part(4000)
    for span in spans(joining.part(2000), 1000):
        assert span.alerts.mean() == pytest.approx(settled.alerts.mean(), rel=0.5)


def test_the_cut_follows_a_class_that_becomes_common():
    late = LateLabels(small(label_delay=200))
    late.run(calls(12_000, slope=1.5))
    common = late.run(calls(4000, seed=1, slope=1.5, shift=1.5))
    assert common.part(1000, 2500).regret() < 0.03


def test_scores_that_all_rise_do_not_all_alert_while_the_labels_are_on_their_way():
    late = LateLabels(small(label_delay=4000))
    late.run(calls(16_000, slope=1.0))
    risen = late.run(calls(3000, seed=1, slope=1.0, shift=1.5))
    assert risen.part(1000).alerts.mean() < 0.7


def test_a_long_run_of_one_class_is_not_split_in_two():
    late = LateLabels(small(label_delay=600))
    late.run(calls(10_000))
    wave = [(x, y) for x, y in calls(6000, seed=1, shift=3.5) if y]
    assert late.run(wave).alerts.mean() > 0.95


def test_a_burst_of_surprises_does_not_throw_the_logistic_head_to_certainty():
    model = small(calls(8000))
    surprises = [({"length": -1.0, "age": 2.5, "job": "j0"}, n % 5 == 0) for n in range(1000)]
    for start in range(0, len(surprises), 100):
        learn(model, surprises[start : start + 100])
        one = answer(model, surprises[:1]).batch.entries
        (logit,) = model_of(model).trainer.fit.ensemble.logistic_logits(one)
        assert expit(logit) < 0.5


@pytest.mark.slow
def test_a_model_of_release_1_0_keeps_its_alert_rate_after_the_upgrade(tmp_path):
    if not unpack_release(tmp_path):
        pytest.skip(f"needs a git checkout that has commit {COMMIT}, which is release 1.0")
    (tmp_path / "rows.pickle").write_bytes(pickle.dumps(calls(15_000)))
    subprocess.run([sys.executable, "-c", TRAIN_WITH_RELEASE], cwd=tmp_path, check=True)

    late = LateLabels(load(tmp_path / "model.elm"))
    upgraded = late.run(calls(12_000, seed=1))
    assert has_logistic_head(late)
    assert upgraded.highest_alert_rate() < 0.3
    assert max(span.regret() for span in spans(upgraded)) < 0.04
