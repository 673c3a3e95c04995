"""Notices a rise of the error, and says when it began.

This is ADWIN's test, one-sided, on blocks of rows. River's detector keeps its state in an opaque
binary form, which a model file could not promise to open in later releases.
"""

from dataclasses import dataclass, field

import numpy as np

from stream_elm.network.arrays import Floats
from stream_elm.network.compiler import kernel

BLOCKS = 64  # how far back a change is looked for
SIGMAS = 5.0  # high, since the test is repeated for every block and every starting point
FEWEST_ROWS = 64  # on each side of a change


@dataclass
class ErrorWatch:
    """Rows and errors in each of the latest blocks, newest first."""

    blocks: Floats = field(default_factory=lambda: np.zeros((BLOCKS, 2)))

    def update(self, rows: int, errors: int) -> int:
        """Add a block. Return the number of rows since the error rose, or 0 if it has not."""
        return _update(self.blocks, rows, errors)


@kernel
def _update(blocks: Floats, rows: int, errors: int) -> int:
    all_rows, all_errors = float(rows), float(errors)
    for i in range(len(blocks) - 1, 0, -1):
        blocks[i, 0], blocks[i, 1] = blocks[i - 1, 0], blocks[i - 1, 1]
        all_rows += blocks[i, 0]
        all_errors += blocks[i, 1]
    blocks[0, 0], blocks[0, 1] = rows, errors
    rate = (all_errors + 1) / (all_rows + 2)
    since, strongest, new_rows, new_errors = 0, SIGMAS, 0.0, 0.0
    for i in range(len(blocks)):
        new_rows += blocks[i, 0]
        new_errors += blocks[i, 1]
        old_rows = all_rows - new_rows
        if min(new_rows, old_rows) >= FEWEST_ROWS:
            rise = new_errors / new_rows - (all_errors - new_errors) / old_rows
            inverse = 1 / new_rows + 1 / old_rows
            # The second term is Bernstein's: it keeps a few errors among none from counting.
            evidence = (rise - 4 * inverse) / np.sqrt(rate * (1 - rate) * inverse)
            if evidence > strongest:
                since, strongest = int(new_rows), evidence
    return since
