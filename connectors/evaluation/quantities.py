"""Tells a label that is a quantity from one whose classes have numbers for names.

In a quantity, neighbouring values are alike: they are about as common, and their rows look alike.
"""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from connectors.evaluation.sample import FileSample
from connectors.pipeline.records import Row

FEW_NUMBERS = 15  # Up to this many, such as digits, months or grades, make good classes anyway.
MANY_NUMBERS = 50  # More classes than this that are all numbers are most often ages or counts.
ALIKE = 0.8  # Of `_likeness_of_neighbours`, in any one trait.
MOST_COLUMNS = 100


def is_quantity(sample: FileSample) -> bool:
    numbers = sorted(label for label in sample.counts if isinstance(label, int | float))
    if len(numbers) <= FEW_NUMBERS or len(numbers) > MANY_NUMBERS:
        return len(numbers) > MANY_NUMBERS
    traits = [[math.log(sample.counts[number]) for number in numbers]]
    for name in list(sample.first[0])[:MOST_COLUMNS]:
        traits.append([_mean(sample.by_class[number], name) for number in numbers])
    return max(map(_likeness_of_neighbours, traits)) > ALIKE


def _mean(rows: Sequence[Row], name: str) -> float:
    """The mean of a column's numbers, on a scale that tames outliers. NaN if it has none."""
    values = [row.get(name) for row in rows]
    numbers = [math.asinh(v) for v in values if isinstance(v, int | float) and abs(v) < 1e300]
    return fmean(numbers) if numbers else math.nan


def _likeness_of_neighbours(trait: list[float]) -> float:
    """Near 1 if the trait changes smoothly from class to class, and near 0 if it jumps about."""
    spread = float(np.var(trait))
    if not spread > 1e-12:  # Constant, or missing in some class.
        return 0.0
    return 1 - float(np.mean(np.diff(trait) ** 2)) / (2 * spread)
