"""With no history, the learner gives release 2.0's probabilities on `support.pinned`'s streams.

These tests guard changes that should leave the learner's answers alone. A change that means to
alter them should compare log losses instead, as `test_fixtures.py` does for release 1.0.
"""

import functools

import numpy as np
import pytest

from tests.support.pinned import RECORDINGS, RUNS, processor_that_rounds_the_same

# Another processor rounds sums differently, and that can tip a close choice of a node or of a
# tree's split. Release 2.0 with SSE or AVX2 in place of AVX-512 differs from its own recording by
# up to 0.068 on a row, and by up to 0.005 on average over a stream. These allow three times that.
LARGEST_GAP = 0.2
MEAN_GAP = 0.015


@functools.cache
def probabilities(name):
    return RUNS[name]()


def gaps(name, processor):
    """For each recorded row of a stream, the largest change in any class's probability."""
    recorded = np.load(RECORDINGS / f"{processor}.npz")[name]
    return np.abs(probabilities(name) - recorded).max(axis=1)


@pytest.mark.parametrize("name", RUNS)
def test_they_are_the_same_where_sums_round_the_same(name):
    processor = processor_that_rounds_the_same()
    if processor is None:
        pytest.skip("they were recorded with other processors or other libraries")
    assert gaps(name, processor).max() < 1e-6


@pytest.mark.parametrize("name", RUNS)
def test_they_are_close_on_any_processor(name):
    found = gaps(name, "icelake-server")
    assert found.max() < LARGEST_GAP
    assert found.mean() < MEAN_GAP
