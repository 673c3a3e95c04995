"""With no history, the learner is no worse than release 2.0 on `support.pinned`'s streams."""

import numpy as np
import pytest

from tests.support.pinned import RECORDINGS, RUNS

pytestmark = pytest.mark.lengthy

# Another processor rounds sums differently, and that can tip a close choice of a node or of a
# tree's split. This allows for that.
LOG_LOSS_MARGIN = 0.005
LEAST_PROBABILITY = 1e-3  # so that a class that has not been met yet costs a finite loss


def log_loss(probabilities, labels):
    of_own_class = probabilities[np.arange(len(labels)), labels]
    return -np.log(np.maximum(of_own_class, LEAST_PROBABILITY)).mean()


@pytest.mark.parametrize("name", RUNS)
def test_the_log_loss_is_no_worse_than_that_of_release_2_0(name):
    found, labels = RUNS[name]()
    recorded = np.load(RECORDINGS / "icelake-server.npz")[name]
    assert log_loss(found, labels) < log_loss(recorded, labels) + LOG_LOSS_MARGIN
