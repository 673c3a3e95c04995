import random
from collections import Counter

import pytest
from river import metrics

from connectors.pipeline.monitors.quality import summarize


@pytest.mark.parametrize("seed", range(20))
def test_figures_equal_rivers(seed):
    rng = random.Random(seed)
    pairs = [(rng.choice("aaabc"), rng.choice("aabd")) for _ in range(rng.randint(1, 200))]
    oracle = metrics.Accuracy() + metrics.BalancedAccuracy() + metrics.MacroF1()
    for pair in pairs:
        oracle.update(*pair)

    quality = summarize(Counter(pairs))

    assert [quality.accuracy, quality.balanced_accuracy, quality.macro_f1] == pytest.approx(
        oracle.get()
    )


def test_precision_and_recall_are_none_with_nothing_to_divide_by():
    classes = summarize({("a", "a"): 3, ("a", "c"): 1, ("b", "a"): 2}).classes
    assert [(name, each.precision, each.recall) for name, each in classes.items()] == [
        ("a", 3 / 5, 3 / 4),
        ("b", None, 0),
        ("c", 0, None),
    ]


def test_answers_given_before_there_was_a_model_are_not_scored():
    quality = summarize({("a", None): 5})
    assert (quality.rows, quality.accuracy, quality.classes) == (0, None, {})
