"""Runs a stream as the service does: observe, answer, and learn each row when its label comes."""

import copy
from collections import deque
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_curve

from stream_elm.serving import model_of
from tests.support.rows import read, reloaded


class Outcome(NamedTuple):
    """For each row of a stream whose classes are False and True."""

    labels: np.ndarray
    risks: np.ndarray
    alerts: np.ndarray

    def part(self, start, stop=None):
        return Outcome(*(array[start:stop] for array in self))

    def precision(self):
        """The average precision."""
        return average_precision_score(self.labels, self.risks)

    def regret(self):
        """The balanced accuracy that the best cut in hindsight would have added."""
        false_alarms, recalls, _ = roc_curve(self.labels, self.risks)
        own = self.alerts[self.labels].mean() - self.alerts[~self.labels].mean()
        return ((recalls - false_alarms).max() - own) / 2

    def highest_alert_rate(self, n_rows=500):
        return np.convolve(self.alerts, np.ones(n_rows), "valid").max() / n_rows


class LateLabels:
    """A classifier, and the rows that wait for their labels. Its `label_delay` says how long."""

    def __init__(self, classifier, observes=True, step=50):
        self.classifier = classifier
        self.observes = observes
        self.step = step  # rows to a call
        self.waiting = deque()

    def fork(self, through_a_file=False):
        """Return a copy that goes its own way."""
        twin = copy.copy(self)
        twin.classifier = (reloaded if through_a_file else copy.deepcopy)(self.classifier)
        twin.waiting = self.waiting.copy()
        return twin

    def run(self, rows):
        model = model_of(self.classifier)
        risks = []
        alerts = []
        for start in range(0, len(rows), self.step):
            part = rows[start : start + self.step]
            batch = read(self.classifier, part)
            found = model.answer(model.observe(batch) if self.observes else batch)
            is_true = [label is True for label in found.classes]
            risks.extend(found.probabilities[:, is_true].sum(axis=1))
            alerts.extend(decision is True for decision in found.decisions)

            self.waiting.append((found.batch, [y for _, y in part]))
            if len(self.waiting) > model.label_delay // self.step:
                model.learn(*self.waiting.popleft())
        return Outcome(np.array([y for _, y in rows]), np.array(risks), np.array(alerts))
