"""How well the probabilities rank one class above the rest, over its latest labels."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

Floats = NDArray[np.float64]

# Probabilities are tallied in equal bins of their logit, so that memory does not depend on how
# rare the class is. Those within 3% of each other's odds count as tied.
BINS = 1024
LARGEST_LOGIT = 16.0
# The window moves by blocks, each with this many labels of both sides. 500 positives know an
# average precision to about 2 points.
BLOCK_LABELS = 50
BLOCKS = 10
# With fewer labels on either side, the figures would be noise.
LEAST_LABELS = 20


@dataclass(frozen=True)
class Ranking:
    roc_auc: float
    average_precision: float
    predicted_rate: float
    """The mean probability of the class, which is near `observed_rate` if it is calibrated."""
    observed_rate: float
    positives: int
    rows: int


@dataclass
class Block:
    """The first axis of each array is the side: the rest, then the class."""

    weights: Floats
    """By bin."""
    rows: Floats
    probability: Floats
    """Its weighted sum."""

    @classmethod
    def empty(cls) -> "Block":
        return cls(np.zeros((2, BINS)), np.zeros(2), np.zeros(2))


class RankingWindow:
    def __init__(self, blocks: list[Block] | None = None) -> None:
        self.blocks = deque(blocks or [Block.empty()], maxlen=BLOCKS + 1)

    def update(self, positive: NDArray[np.bool_], probabilities: Floats, weights: Floats) -> None:
        block = self.blocks[-1]
        odds = logit(probabilities).clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        bins = np.rint((odds / LARGEST_LOGIT + 1) * (BINS - 1) / 2).astype(np.intp)
        block.weights += np.bincount(positive * BINS + bins, weights, 2 * BINS).reshape(2, BINS)
        block.rows += np.bincount(positive, minlength=2)
        block.probability += np.bincount(positive, weights * probabilities, 2)
        if block.rows.min() >= BLOCK_LABELS:
            self.blocks.append(Block.empty())

    def flip(self) -> None:
        """Turn to the other of two classes."""
        for block in self.blocks:
            block.probability = (block.weights.sum(axis=1) - block.probability)[::-1]
            block.weights = block.weights[::-1, ::-1]
            block.rows = block.rows[::-1]

    def ranking(self) -> Ranking | None:
        rows = np.sum([block.rows for block in self.blocks], axis=0)
        negatives, positives = np.sum([block.weights for block in self.blocks], axis=0)[:, ::-1]
        found = positives.cumsum()
        false = negatives.cumsum()
        if rows.min() < LEAST_LABELS or min(found[-1], false[-1]) <= 0:
            return None
        total = found[-1] + false[-1]
        held = positives > 0
        return Ranking(
            roc_auc=float(negatives @ (found - positives / 2) / (found[-1] * false[-1])),
            average_precision=float(
                positives[held] @ (found[held] / (found + false)[held]) / found[-1]
            ),
            predicted_rate=float(sum(block.probability.sum() for block in self.blocks) / total),
            observed_rate=float(found[-1] / total),
            positives=int(rows[1]),
            rows=int(rows.sum()),
        )
