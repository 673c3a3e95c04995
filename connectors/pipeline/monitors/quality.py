"""How good the served predictions were, worked out from a confusion table."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from statistics import fmean

Confusion = Mapping[tuple[Hashable, Hashable], int]
"""How often each (label, prediction) pair occurred."""


@dataclass(frozen=True)
class ClassQuality:
    """One class's counts. A ratio with nothing to divide by is None."""

    labelled: int
    predicted: int
    correct: int

    @property
    def precision(self) -> float | None:
        return self.correct / self.predicted if self.predicted else None

    @property
    def recall(self) -> float | None:
        return self.correct / self.labelled if self.labelled else None

    @property
    def f1(self) -> float:
        return 2 * self.correct / (self.labelled + self.predicted)


@dataclass(frozen=True)
class Quality:
    """The figures that River's metrics of the same names give; None when nothing was scored."""

    rows: int
    accuracy: float | None
    balanced_accuracy: float | None
    macro_f1: float | None
    classes: Mapping[Hashable, ClassQuality]
    """The most often labelled class comes first."""


@dataclass
class ClassCounts:
    """The margins and the diagonal of a confusion table, which are all that `Quality` needs."""

    labelled: Counter[Hashable] = field(default_factory=Counter)
    predicted: Counter[Hashable] = field(default_factory=Counter)
    correct: Counter[Hashable] = field(default_factory=Counter)

    def add(self, confusion: Confusion) -> None:
        for (label, prediction), count in confusion.items():
            if prediction is not None and count:
                self.labelled[label] += count
                self.predicted[prediction] += count
                self.correct[label] += count * (label == prediction)

    def quality(self) -> Quality:
        labelled = self.labelled
        predicted = self.predicted
        if not labelled:
            return Quality(0, None, None, None, {})
        names = sorted(labelled | predicted, key=labelled.__getitem__, reverse=True)
        classes = {
            name: ClassQuality(labelled[name], predicted[name], self.correct[name])
            for name in names
        }
        return Quality(
            rows=labelled.total(),
            accuracy=self.correct.total() / labelled.total(),
            balanced_accuracy=fmean(c.recall for c in classes.values() if c.recall is not None),
            macro_f1=fmean(each.f1 for each in classes.values()),
            classes=classes,
        )


def summarize(confusion: Confusion) -> Quality:
    """Score a table of (label, prediction) counts.

    As in River's evaluator, a row answered before there was a model (None) is left out.

    >>> quality = summarize(Counter([("a", "a"), ("a", "a"), ("b", "a"), ("b", None)]))
    >>> quality.rows, quality.balanced_accuracy, quality.classes["a"].recall
    (3, 0.5, 1.0)
    """
    tally = ClassCounts()
    tally.add(confusion)
    return tally.quality()
