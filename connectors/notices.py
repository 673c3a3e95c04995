"""Warnings that input can cause without end. Each subject is logged at most twice a minute."""

import logging
import time

REPEAT_SECONDS = 30.0
MOST_SUBJECTS = 100  # in one such period, which bounds the log whatever the input


class Notices:
    """A record's `summary` is the warning without its sample, and safe to show on a page."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._logged_at: dict[str, float] = {}

    def warn(self, subject: str, summary: str, sample: str = "") -> None:
        """Attributes' values, ids and labels belong in `sample`, and never in `summary`."""
        now = time.monotonic()
        recent = {s: at for s, at in self._logged_at.items() if now - at < REPEAT_SECONDS}
        if subject not in recent and len(recent) < MOST_SUBJECTS:
            self._logged_at = recent | {subject: now}
            text = f"{summary} ({sample})" if sample else summary
            self._log.warning("%s", text, extra={"summary": summary})
