"""Serve the status page, /metrics and the probes from the loop's latest status."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.metrics_core import Metric

from connectors.pipeline.monitors.status import Status
from connectors.prometheus.families import NAMESPACE, gauge
from connectors.prometheus.floors import Floors
from connectors.prometheus.metrics import families, unsaved_families
from connectors.prometheus.page.history import RecentPast
from connectors.prometheus.page.render import render
from connectors.prometheus.server import Server

# A failed /healthz gets the process killed, so this is well past the slowest rebuild or checkpoint.
STALLED_AFTER_SECONDS = 120.0
# How the problem begins while the state is being opened and the kernels compiled.
STARTING = "starting"


class _Latest(NamedTuple):
    status: Status | None
    at: float


class Exporter:
    """One service's routes, on threads of their own, with a registry of their own.

    The loop and the scrapes share one reference to an immutable value and no lock, so a scrape
    can neither hold up learning nor see a model in mid-update. Port 0 takes any free port.
    """

    def __init__(
        self,
        host: str,
        port: int,
        floors: Path | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._floors = Floors(floors) if floors else None
        self._started = False
        self._clock = clock
        self._latest = _Latest(None, clock())
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(namespace=NAMESPACE, registry=registry)
        checks = {
            "/healthz": self._why_unhealthy,
            "/readyz": self._why_unready,
            "/startedz": self._why_unstarted,
        }
        self._history = RecentPast()
        self._server = Server(host, port, registry, checks, self._page)
        logging.getLogger("connectors").addHandler(self._history)

    @property
    def port(self) -> int:
        return self._server.port

    def publish(self, status: Status) -> None:
        """Hand over the present status. Each call also shows that the loop is turning."""
        self._latest = _Latest(status, self._clock())
        self._started |= not (status.problem or "").startswith(STARTING)
        if self._started:
            self._history.note(status, self._latest.at)

    def close(self) -> None:
        logging.getLogger("connectors").removeHandler(self._history)
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def collect(self) -> Iterator[Metric]:
        yield gauge("ready", "1 while /readyz answers 200.", self._why_unready() is None)
        yield gauge("loop_age_seconds", "Time since the loop last turned.", self._silence())
        # Zeros before the first status would read as a reset of the restored counters.
        if status := self._latest.status:
            saved = families(status)
            yield from self._floors.raised(saved, status.model_version) if self._floors else saved
            yield from unsaved_families(status)

    def _page(self) -> str:
        status = self._latest.status if self._started else None
        return render(status, self._why_unready(), self._history, self._clock())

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
