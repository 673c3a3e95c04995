"""Count the answers, and score them against their labels."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from connectors.pipeline.classes import class_name, find_class
from connectors.pipeline.monitors.distance import checksum
from connectors.pipeline.monitors.quality import ClassCounts
from connectors.pipeline.monitors.ranking import Floats, RankingWindow
from connectors.pipeline.settings import Class
from stream_elm.serving import Answers

# The rolling figures are over this many labels: accuracy is then known to within about 3 points.
RECENT_LABELS = 1000
# In the alert rate, an answer counts for half after this many more: some 40 alerts at 0.3%.
ALERT_HALF_LIFE = 10_000
# The most classes that are counted. Past this the rarer half is dropped, so that ids which are
# sent as labels cannot fill the memory.
MAX_CLASSES = 1024
# With two classes and none named, the rarer is the positive one. It stays so until it is this many
# times as common as the other, or two even classes would swap places all the time.
_SWITCH_RATIO = 1.25
# How many different tags there are. With so few, a float64 that holds a tag and a probability
# keeps ten digits of the probability.
_TAGS = 2**18


def tag_probabilities(answers: Answers, positive: Hashable) -> Floats:
    """Return one number for each answer, which holds a probability and says of which class it is.

    The shape is (rows,). The number is the probability plus the class's tag, an even whole number
    that is made from the class's name. If "fraud" has the tag 5120, then 5120.25 means "fraud,
    with probability 0.25". The class is the positive one; if that is not among the answers' classes
    and they are two, it is the second. Otherwise, and for a row with no answer, the number is NaN.

    The number waits with its event, so that the answer can be ranked when the label comes. That may
    be weeks later, when another class has become the positive one, and a bare probability would
    then be taken for the wrong class's.
    """
    classes = answers.classes
    if positive in classes:
        column = classes.index(positive)
    elif len(classes) == 2:
        column = 1
    else:
        return np.full(len(answers.decisions), np.nan)
    probabilities = answers.probabilities[:, column].astype(np.float64)
    tagged = probabilities + _tag(classes[column])
    if None in answers.decisions:
        unanswered = [decision is None for decision in answers.decisions]
        tagged[unanswered] = np.nan
    return tagged


class LabelledAnswers(NamedTuple):
    """Labels, each with what was kept from when its event was answered. All have one length."""

    labels: Sequence[Hashable]
    predictions: Sequence[Hashable]
    baselines: Sequence[Hashable]  # the last label that was known at each answer
    tagged_probabilities: Floats
    weights: Floats

    @classmethod
    def concat(cls, parts: Sequence["LabelledAnswers"]) -> "LabelledAnswers":
        return cls(
            list(chain.from_iterable(part.labels for part in parts)),
            list(chain.from_iterable(part.predictions for part in parts)),
            list(chain.from_iterable(part.baselines for part in parts)),
            np.concatenate([part.tagged_probabilities for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )


@dataclass
class Outcomes:
    """How often each class was answered, and how good the answers were, overall and lately."""

    named: Class | None = None
    """The positive class as the settings spell it, if they name one."""
    positive: Hashable = None
    """The named class as the stream spells it, or else the rarer of two. None until it is known."""
    predictions: Counter[Hashable] = field(default_factory=Counter)
    """The answers of each class."""
    recent_predictions: dict[Hashable, float] = field(default_factory=dict)
    """The same, with each answer fading by `ALERT_HALF_LIFE`."""
    overall: ClassCounts = field(default_factory=ClassCounts)
    recent: deque[tuple[Hashable, Hashable, Hashable]] = field(
        default_factory=lambda: deque(maxlen=RECENT_LABELS)
    )
    """The label, the prediction and the baseline of the latest labelled answers."""
    window: RankingWindow = field(default_factory=RankingWindow)
    """The positive class's recent probabilities, for ROC AUC and average precision."""

    def tag_probabilities(self, answers: Answers) -> Floats:
        """Return what each answer must keep of its probabilities for `score`, shape (rows,)."""
        self._find_named_class(answers.classes)
        return tag_probabilities(answers, self.positive)

    def count(self, decisions: Sequence[Hashable]) -> None:
        """Count some answers, overall and in the alert rate."""
        counts = Counter(decisions)
        self.predictions.update(counts)
        if len(self.predictions) > MAX_CLASSES:
            self.predictions = _commoner_half(self.predictions)
        decay = 0.5 ** (len(decisions) / ALERT_HALF_LIFE)
        self.recent_predictions = {
            name: decay * self.recent_predictions.get(name, 0.0) + counts[name]
            for name in self.predictions
        }

    def alert_rate(self) -> float | None:
        """The positive class's share of the recent answers."""
        total = sum(self.recent_predictions.values())
        if self.positive is None or not total:
            return None
        return self.recent_predictions.get(self.positive, 0.0) / total

    def score(self, answers: LabelledAnswers) -> None:
        """Add labelled answers to the overall figures, the rolling ones and the ranking."""
        outcomes = zip(answers.labels, answers.predictions, answers.baselines, strict=True)
        self.recent.extend(outcome for outcome in outcomes if outcome[1] is not None)
        self.overall.add(Counter(zip(answers.labels, answers.predictions, strict=True)))
        if len(self.overall.labelled) > MAX_CLASSES:
            self._drop_rare_classes()

        if self.named is None:
            self._choose_rarer_class()
        else:
            self._find_named_class(self.overall.labelled)
        if self.positive is None:
            return
        probabilities = self._positive_probabilities(answers.tagged_probabilities)
        is_positive = np.array([label == self.positive for label in answers.labels], bool)
        used = ~np.isnan(probabilities) & (answers.weights > 0)
        self.window.update(is_positive[used], probabilities[used], answers.weights[used])

    def _positive_probabilities(self, tagged: Floats) -> Floats:
        """Undo `tag_probabilities`, for the class that is now the positive one.

        Both shapes are (rows,). A probability of the only other class is taken from 1. One of any
        third class tells nothing, and gives NaN.
        """
        tags = np.floor(tagged / 2) * 2
        probabilities = tagged - tags
        of_positive = np.where(tags == _tag(self.positive), probabilities, np.nan)
        other = self._only_other_class()
        if other is None:
            return of_positive
        return np.where(tags == _tag(other), 1 - probabilities, of_positive)

    def _only_other_class(self) -> Hashable:
        """The labelled class that is not the positive one, or None unless there is just one."""
        others = self.overall.labelled.keys() - {self.positive}
        return others.pop() if len(others) == 1 else None

    def _choose_rarer_class(self) -> None:
        """Make the rarer of two labelled classes the positive one. Of more or fewer, none is."""
        labelled = self.overall.labelled
        if len(labelled) != 2:
            self._set_positive(None)
            return
        rarer = min(labelled, key=labelled.__getitem__)
        may_stay = 0 < labelled[self.positive] <= _SWITCH_RATIO * labelled[rarer]
        if not may_stay:
            self._set_positive(rarer)

    def _find_named_class(self, classes: Iterable[Hashable]) -> None:
        """Make the class that the settings name the positive one, if it is not so already.

        Stored monitors may have another positive class, from the settings of an earlier run.
        """
        if self.named is not None and find_class(self.named, [self.positive]) is None:
            self._set_positive(find_class(self.named, classes))

    def _set_positive(self, positive: Hashable) -> None:
        """Change the positive class. The ranking is kept only if two classes swap places."""
        if self.positive is not None:
            if positive is not None and positive == self._only_other_class():
                self.window.flip()
            else:
                self.window = RankingWindow()
        self.positive = positive

    def _drop_rare_classes(self) -> None:
        labelled = _commoner_half(self.overall.labelled)
        predicted = Counter({name: self.overall.predicted[name] for name in labelled})
        correct = Counter({name: self.overall.correct[name] for name in labelled})
        self.overall = ClassCounts(labelled, predicted, correct)


def _tag(label: Hashable) -> int:
    """A class's tag. It is even, so that adding a probability, even 1, never reaches the next."""
    return 2 * (checksum(class_name(label)) % _TAGS)


def _commoner_half(counts: Counter[Hashable]) -> Counter[Hashable]:
    return Counter(dict(counts.most_common(MAX_CLASSES // 2)))
