"""Count the answers, and score them against their labels."""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from connectors.pipeline.classes import class_key, class_name
from connectors.pipeline.monitors.distance import checksum
from connectors.pipeline.monitors.quality import Tally
from connectors.pipeline.monitors.ranking import Floats, RankingWindow
from stream_elm.serving import Answers

# Labels behind the rolling figures: accuracy is then known to within about 3 points.
RECENT_LABELS = 1000
# Answers after which one counts for half in the alert rate: some 40 alerts at a rate of 0.3%.
ALERT_HALF_LIFE = 10_000
# Classes that are counted. Past this, the rarer half gives way, as ids sent for labels would.
MAX_CLASSES = 1024
# Of two classes with none named, the positive stays so until it is this much commoner.
_SWITCH_RATIO = 1.25


class Scored(NamedTuple):
    """Labels, each with what was kept from when its event was answered."""

    labels: Sequence[Hashable]
    predictions: Sequence[Hashable]
    baselines: Sequence[Hashable]
    marks: Floats
    weights: Floats

    @classmethod
    def concat(cls, parts: Sequence["Scored"]) -> "Scored":
        *classes, marks, weights = zip(*parts, strict=True)
        labels, predictions, baselines = (list(chain(*each)) for each in classes)
        return cls(labels, predictions, baselines, np.concatenate(marks), np.concatenate(weights))


@dataclass
class Outcomes:
    named: Any = None
    """The positive class as the settings spell it."""
    positive: Hashable = None
    predictions: Counter[Hashable] = field(default_factory=Counter)
    recent_predictions: dict[Hashable, float] = field(default_factory=dict)
    overall: Tally = field(default_factory=Tally)
    recent: deque[tuple[Hashable, Hashable, Hashable]] = field(
        default_factory=lambda: deque(maxlen=RECENT_LABELS)
    )
    """Label, prediction and baseline."""
    window: RankingWindow = field(default_factory=RankingWindow)

    def marks(self, answers: Answers) -> Floats:
        """For each row, one class's probability plus that class's tag.

        Its label may come weeks later, when a restart has made another class the positive one.
        """
        classes = answers.classes
        if self.named is not None:
            self._meet(classes)
        if self.positive in classes:
            column = classes.index(self.positive)
        elif len(classes) == 2:
            column = 1
        else:
            return np.full(len(answers.decisions), np.nan)
        marks = answers.probabilities[:, column].astype(np.float64) + _tag(classes[column])
        if None in answers.decisions:
            marks[[decision is None for decision in answers.decisions]] = np.nan
        return marks

    def count(self, decisions: Sequence[Hashable]) -> None:
        counts = Counter(decisions)
        self.predictions.update(counts)
        kept = 0.5 ** (len(decisions) / ALERT_HALF_LIFE)
        if len(self.predictions) > MAX_CLASSES:
            self.predictions = _commoner_half(self.predictions)
        self.recent_predictions = {
            name: kept * self.recent_predictions.get(name, 0.0) + counts[name]
            for name in self.predictions
        }

    def alert_rate(self) -> float | None:
        total = sum(self.recent_predictions.values())
        if self.positive is None or not total:
            return None
        return self.recent_predictions.get(self.positive, 0.0) / total

    def score(self, scored: Scored) -> None:
        labels, predictions, baselines, marks, weights = scored
        outcomes = zip(labels, predictions, baselines, strict=True)
        self.recent.extend(outcome for outcome in outcomes if outcome[1] is not None)
        self.overall.add(Counter(zip(labels, predictions, strict=True)))
        if len(self.overall.labelled) > MAX_CLASSES:
            self._drop_rare_classes()
        self._choose_positive()
        if self.positive is not None:
            chances = self._chances(marks)
            used = ~np.isnan(chances) & (weights > 0)
            positive = np.array([label == self.positive for label in labels], bool)
            self.window.update(positive[used], chances[used], weights[used])

    def _chances(self, marks: Floats) -> Floats:
        """The positive class's probabilities, or NaN where the marks cannot tell."""
        tags = np.floor(marks / 2) * 2
        chances = np.where(tags == _tag(self.positive), marks - tags, np.nan)
        if (other := self._other()) is not None:
            chances = np.where(tags == _tag(other), 1 - (marks - tags), chances)
        return chances

    def _other(self) -> Hashable:
        """The class that is not the positive one, if there is only one."""
        others = self.overall.labelled.keys() - {self.positive}
        return others.pop() if len(others) == 1 else None

    def _choose_positive(self) -> None:
        labelled = self.overall.labelled
        if self.named is not None:
            self._meet(list(labelled))
        elif len(labelled) != 2:
            self._turn_to(None)
        else:
            rarer = min(labelled, key=labelled.__getitem__)
            if not 0 < labelled[self.positive] <= _SWITCH_RATIO * labelled[rarer]:
                self._turn_to(rarer)

    def _meet(self, classes: Sequence[Any]) -> None:
        """A setting cannot know its class's JSON type, so take the stream's own spelling."""
        wanted, present = class_key(self.named), self.positive
        if present is None or class_key(present) != wanted:  # type: ignore[arg-type]
            self._turn_to(next((name for name in classes if class_key(name) == wanted), None))

    def _turn_to(self, positive: Hashable) -> None:
        if self.positive is not None:
            if positive is not None and positive == self._other():
                self.window.flip()
            else:
                self.window = RankingWindow()
        self.positive = positive

    def _drop_rare_classes(self) -> None:
        old, labelled = self.overall, _commoner_half(self.overall.labelled)
        kept = (
            Counter({name: each[name] for name in labelled})
            for each in (old.predicted, old.correct)
        )
        self.overall = Tally(labelled, *kept)


def _tag(name: Hashable) -> int:
    """Even, so that a probability can be added; small, so that it keeps ten digits."""
    return 2 * (checksum(class_name(name)) % 2**18)


def _commoner_half(counts: Counter[Hashable]) -> Counter[Hashable]:
    return Counter(dict(counts.most_common(MAX_CLASSES // 2)))
