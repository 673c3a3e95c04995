"""The time without answers: a new model that holds its rows learns none until a wait has ended."""

import logging
import math
import time
from collections.abc import Callable

from connectors.pipeline.counts import Counts
from connectors.pipeline.learners.interface import Learner, learned_classes
from connectors.pipeline.monitors.report import FirstWait
from connectors.pipeline.settings import PipelineSettings

log = logging.getLogger(__name__)

_REVIEW_SECONDS = 1.0  # between looks for the oldest event, which is seldom another
_REMINDER_SECONDS = 3600.0


class FirstWaitWatch:
    """Works out when answers will begin, and says so in the log."""

    def __init__(self, settings: PipelineSettings, learner: Learner, counts: Counts) -> None:
        self._wait = settings.label_wait
        self._counts = counts
        self._applies = settings.holds_rows and not (settings.freeze or learned_classes(learner))
        self._ends_at: float | None = None
        self._reviewed_at = -math.inf
        self._logged_at = -math.inf

    def review(self, oldest_time: Callable[[], int | None]) -> FirstWait | None:
        """Return the first wait, or None unless answers are waiting for its end.

        `oldest_time` gives the timestamp of the event that has waited longest.
        """
        if not self._applies or self._counts.learned:
            return None
        now = time.monotonic()
        if self._ends_at is None or now - self._reviewed_at >= _REVIEW_SECONDS:
            self._reviewed_at = now
            self._move_to(oldest_time())
        first_wait = FirstWait(self._ends_at)
        if now - self._logged_at >= _REMINDER_SECONDS:
            self._logged_at = now
            log.warning("%s", first_wait.explained())
        return first_wait

    def _move_to(self, oldest: int | None) -> None:
        if oldest is None:
            return
        if self._ends_at is None:
            self._logged_at = -math.inf  # since the date is news
        self._ends_at = oldest / 1000 + self._wait
