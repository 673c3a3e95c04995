"""With --default-label, keys' profiles count an event at once, and take its label on arrival.

If they waited with the heads, a stolen card would look clean for the whole wait.
"""

import itertools
from collections.abc import Sequence

from connectors.pipeline.learners.interface import Learner
from connectors.pipeline.newcomers import Newcomers
from connectors.pipeline.packing import KeptRow
from connectors.pipeline.records import Joined
from connectors.pipeline.settings import Class


class DefaultLabel:
    def __init__(self, label: Class, learner: Learner, newcomers: Newcomers) -> None:
        spelt = newcomers.spelling(label)
        self._label = label if spelt is None else spelt
        self._has_room = spelt is not None  # among the classes
        self._learner = learner
        self._newcomers = newcomers

    def presume(self, rows: Sequence[KeptRow], waits: list[bool]) -> list[bool]:
        """Count the rows that will wait, since a label can yet put them right. Says which."""
        if not (self._has_room and any(waits)):
            return [False] * len(rows)
        waiting = self._learner.gather(list(itertools.compress(rows, waits)))
        self._learner.presume(waiting, self._label)
        return waits

    def correct(self, pairs: Sequence[Joined]) -> None:
        spelt = [(pair, self._newcomers.spelling(pair.label)) for pair in pairs]
        due = [
            (pair.served.row, label)
            for pair, label in spelt
            if pair.served.presumed and pair.weight and label not in (None, self._label)
        ]
        if due and self._has_room:
            rows, labels = zip(*due, strict=True)
            self._learner.correct(self._learner.gather(rows), labels, self._label)
