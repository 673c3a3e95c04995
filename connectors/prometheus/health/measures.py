"""The model's quality against baselines, each with a margin that luck does not pass."""

from math import sqrt
from typing import NamedTuple

from connectors.pipeline.monitors.quality import Quality
from connectors.pipeline.monitors.ranking import Ranking
from connectors.pipeline.monitors.report import Report

# When the classes but the commonest have less than this share, accuracy says little.
RARE = 0.1
STANDARD_ERRORS = 3  # in a margin


class Measure(NamedTuple):
    name: str
    value: float
    baseline: float
    baseline_name: str
    margin: float

    @property
    def is_better(self) -> bool:
        return self.value > self.baseline + self.margin


def measures(report: Report) -> list[Measure]:
    """Return those that exist, the most telling first."""
    recent = report.recent
    ranks = _ranks(report.ranking) if report.ranking else []
    if recent.accuracy is None or recent.balanced_accuracy is None:
        return ranks
    balanced = _balanced_accuracy(recent, recent.balanced_accuracy)
    majority = max(each.labelled for each in recent.classes.values()) / recent.rows
    if 1 - majority < RARE:
        return [*ranks, balanced]

    baselines = {"commonest class": majority, "last label": report.baseline_accuracy or 0}
    name = max(baselines, key=baselines.__getitem__)
    baseline = baselines[name]
    margin = STANDARD_ERRORS * sqrt(baseline * (1 - baseline) / recent.rows)
    return [Measure("Accuracy", recent.accuracy, baseline, name, margin), balanced, *ranks]


def _balanced_accuracy(recent: Quality, value: float) -> Measure:
    sizes = [each.labelled for each in recent.classes.values() if each.labelled]
    chance = 1 / len(sizes)
    # It is a mean of recalls, of which a rare class's is the least sure.
    error = sqrt(sum(chance * (1 - chance) / size for size in sizes)) / len(sizes)
    return Measure("Balanced accuracy", value, chance, "chance", STANDARD_ERRORS * error)


def _ranks(ranking: Ranking) -> list[Measure]:
    positives = ranking.positives
    negatives = ranking.rows - positives
    chance = ranking.observed_rate
    # One positive that luck ranks first adds 1 / positives to the average precision.
    precision_margin = STANDARD_ERRORS * chance / sqrt(positives) + 2 / positives
    area_margin = STANDARD_ERRORS * sqrt((1 / positives + 1 / negatives) / 12)
    return [
        Measure("Average precision", ranking.average_precision, chance, "chance", precision_margin),
        Measure("ROC AUC", ranking.roc_auc, 0.5, "chance", area_margin),
    ]
