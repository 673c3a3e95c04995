"""Warnings for a join that runs and does no good."""

import logging
import time
from collections.abc import Sequence

from connectors.errors import printable
from connectors.notices import Notices
from connectors.pipeline.join.rules import Conflict
from connectors.pipeline.records import Event, Label

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 20.0  # for events that follow their labels, yet well within a minute
_STRAYS = 5  # fewer labels than this, with none that joins, may be chance
# Warn of this many reused ids within this many events. Redelivery is rarer than that.
_REUSES = 50
_REUSE_SPAN = 500


class Diagnosis:
    def __init__(self, counts: dict[str, int]) -> None:
        self._counts = counts
        self._notices = Notices(log)
        self._before = dict(counts)  # when a label last met its event
        self._straying_since: float | None = None
        self._event: Event | None = None
        self._label: Label | None = None
        self._events = 0
        self._reuse_mark: tuple[int, int] | None = (0, counts["reused_id"])

    def saw(self, events: Sequence[Event], labels: Sequence[Label], met: bool) -> None:
        """`met` says whether any of these labels, or any early one, has just met its event."""
        self._event = events[-1] if events else self._event
        self._label = labels[-1] if labels else self._label
        self._events += len(events)
        if met:
            self._start_again()
        elif labels and self._straying_since is None:
            self._straying_since = time.monotonic()
        self._check_reuse()

    def check(self) -> None:
        """Call it as time passes."""
        if self._straying_since is None or self._label is None:
            return
        early, late, no_id, overflow = (
            self._counts[name] - self._before[name]
            for name in ("early", "late", "no_id", "overflow")
        )
        if time.monotonic() - self._straying_since < PATIENCE_SECONDS or early + late < _STRAYS:
            return
        if late > early:
            setting = "--max-pending" if overflow else "--label-wait"
            cause = f"they came after their events were dropped. Raise {setting}"
        elif no_id:
            cause = "the events have no id. Name its field with --events-id-field"
        else:
            cause = (
                "no event has had their ids. Check --events-id-field and --labels-id-field, "
                "and that --start-from reaches back to their events"
            )
        event = printable(repr(self._event.id), 80) if self._event else "none has been read"
        self._notices.warn(
            "nothing joins",
            f"none of the last {early + late:,} labels joined an event: {cause}",
            f"a label's id: {printable(repr(self._label.id), 80)}; an event's id: {event}",
        )
        self._start_again()

    def conflict(self, sample: Conflict) -> None:
        self._notices.warn(
            "conflict",
            "an event has two different labels, and only one counts: "
            f"{self._counts['conflict']:,} such conflict(s) so far. "
            "If a later label is a correction, give --label-updates latest",
            f"id {printable(repr(sample.id), 80)}, label {printable(repr(sample.label), 40)}",
        )

    def damaged(self) -> None:
        self._notices.warn("damaged", "dropped a waiting event or label that is damaged on disk")

    def full(self, limit: int) -> None:
        self._notices.warn(
            "full",
            f"{limit:,} events wait for labels, so only a sample is kept and the rest will not be "
            "learned. Raise --max-pending, or shorten --label-wait",
        )

    def _start_again(self) -> None:
        self._before = dict(self._counts)
        self._straying_since = None

    def _check_reuse(self) -> None:
        reuses = self._counts["reused_id"]
        if self._reuse_mark is not None and (new := reuses - self._reuse_mark[1]) >= _REUSES:
            often = (self._events - self._reuse_mark[0]) * _REUSES <= _REUSE_SPAN * new
            self._reuse_mark = None if often else (self._events, reuses)
            if often:
                self._notices.warn(
                    "reuse",
                    "event ids repeat often, so they may be device or customer ids. A label joins "
                    "only its id's newest event: set --events-id-field to a field that is unique",
                )
