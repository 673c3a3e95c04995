"""Serve the status page, /metrics and the probes from the loop's latest status."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.metrics_core import Metric

from connectors.pipeline.monitors.status import Status
from connectors.prometheus.families import NAMESPACE, gauge
from connectors.prometheus.floors import Floors
from connectors.prometheus.health.conditions import KINDS
from connectors.prometheus.health.log import RecentLog
from connectors.prometheus.health.watch import Health, HealthWatch
from connectors.prometheus.metrics import families, unsaved_families
from connectors.prometheus.page.render import render
from connectors.prometheus.server import Server

# A failed /healthz gets the process killed, so this is well past the slowest rebuild or checkpoint.
STALLED_AFTER_SECONDS = 120.0
# How the problem begins while the state is being opened and the kernels compiled.
STARTING = "starting"


class _Latest(NamedTuple):
    status: Status | None
    at: float
    health: Health | None = None  # None until the service has started


class Exporter:
    """One service's routes, on threads of their own, with a registry of their own.

    The loop and the scrapes share one reference to an immutable value and no lock, so a scrape
    can neither hold up learning nor see a model in mid-update. Port 0 takes any free port.
    `topics` has the names of the topics, by their purposes, for the page.
    """

    def __init__(
        self,
        host: str,
        port: int,
        floors: Path | None = None,
        clock: Callable[[], float] = time.monotonic,
        topics: Mapping[str, str] | None = None,
    ) -> None:
        self._floors = Floors(floors) if floors else None
        self._started = False
        self._has_been_ready = False
        self._clock = clock
        self._latest = _Latest(None, clock())
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(namespace=NAMESPACE, registry=registry)
        checks = {
            "/healthz": self._why_unhealthy,
            "/readyz": self._why_unready,
            "/startedz": self._why_unstarted,
            "/servingz": self._why_not_serving,
        }
        self._log = RecentLog()
        self._watch = HealthWatch(topics or {})
        self._server = Server(host, port, registry, checks, self._page)
        logging.getLogger("connectors").addHandler(self._log)

    @property
    def port(self) -> int:
        return self._server.port

    def publish(self, status: Status) -> None:
        """Hand over the present status. Each call also shows that the loop is turning."""
        now = self._clock()
        self._started |= not (status.problem or "").startswith(STARTING)
        health = self._watch.review(status, self._log.entries(), now) if self._started else None
        self._latest = _Latest(status, now, health)
        self._has_been_ready |= status.problem is None

    def close(self) -> None:
        logging.getLogger("connectors").removeHandler(self._log)
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def collect(self) -> Iterator[Metric]:
        yield gauge("ready", "1 while /readyz answers 200.", self._why_unready() is None)
        yield gauge("loop_age_seconds", "Time since the loop last turned.", self._silence())
        text = "1 while it holds; the status page has the remedy."
        yield gauge("condition", text, self._conditions(), "condition")
        # Zeros before the first status would read as a reset of the restored counters.
        if status := self._latest.status:
            saved = families(status)
            yield from self._floors.raised(saved, status.model_version) if self._floors else saved
            yield from unsaved_families(status)

    def _conditions(self) -> dict[str, bool]:
        if health := self._latest.health:
            return health.as_of(self._clock()).by_kind()
        return {kind: kind == "starting" for kind in KINDS}

    def _page(self) -> str:
        status, _, health = self._latest
        now = self._clock()
        if health is None:
            return render(None, None, self._log.entries(), now)
        return render(status, health.as_of(now), self._log.entries(), now)

    def _silence(self) -> float:
        at = self._latest.at
        return self._clock() - at

    def _why_unhealthy(self) -> str | None:
        silence = self._silence()
        if silence > STALLED_AFTER_SECONDS and self._started:
            return f"the loop has not turned for {silence:.0f} s"
        return None

    def _why_unready(self) -> str | None:
        status = self._latest.status
        return self._why_unhealthy() or (status.problem if status else STARTING)

    def _why_unstarted(self) -> str | None:
        """Unlike readiness, this does not wait for the brokers: a restart would not cure them."""
        return None if self._started else self._why_unready()

    def _why_not_serving(self) -> str | None:
        """Once it has been ready it has its model, and answers /predict through any outage."""
        return self._why_unhealthy() if self._has_been_ready else self._why_unready()
