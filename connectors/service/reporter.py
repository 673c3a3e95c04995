"""What the loop says of itself: the status for other threads, and its problems in the log."""

import copy
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from connectors.errors import printable
from connectors.kafka.watcher import View
from connectors.notices import Notices
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.monitors.status import USUAL_WAITS, Durations, Status
from connectors.service.roles import Role

log = logging.getLogger(__name__)

_STATUS_SECONDS = 0.5
# Every start has its waits. Before the service is first ready, one this short is not logged.
_USUAL_SECONDS = 15.0


class Reporter:
    def __init__(self, role: Role, decoder: Decoder, publish: Callable[[Status], object]) -> None:
        self.latency = self.batches = Durations()
        self._role = role
        self._decoder = decoder
        self._publish = publish
        self._problem: str | None = ""
        self._notices = Notices(log)
        self._due = 0.0
        self._quiet_until = time.monotonic() + _USUAL_SECONDS

    def report(self, view: View, problem: str | None) -> None:
        """`problem` is why the service is not ready."""
        problem = problem and printable(problem, 500)
        now = time.monotonic()
        changed = problem != self._problem
        self._problem = problem
        if changed and not problem:
            log.info("ready")
            self._notices = Notices(log)  # so that the same problem is logged again
        elif problem and (now > self._quiet_until or not problem.startswith(USUAL_WAITS)):
            self._notices.warn(problem, problem)
        if changed or now >= self._due:
            self.publish(view, problem)
            self._due = time.monotonic() + _STATUS_SECONDS

    def publish(self, view: View, problem: str | None) -> None:
        role = self._role
        counts = copy.deepcopy(role.counts)
        counts.skipped["deleted_unread"] = role.source.positions.lost
        status = replace(
            role.status(),
            problem=problem,
            counts=counts,
            lag=role.source.lag(view),
            latency=self.latency,
            batches=self.batches,
            unreadable=dict(self._decoder.unreadable),
        )
        self._publish(status)
