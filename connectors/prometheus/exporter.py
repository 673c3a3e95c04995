"""Serve /metrics, /healthz and /readyz from the latest status that the loop handed over."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.metrics_core import Metric

from connectors.pipeline.monitors.status import Status
from connectors.prometheus.families import NAMESPACE, gauge
from connectors.prometheus.metrics import families
from connectors.prometheus.server import Server

# A failed /healthz gets the process killed, so this is well past the slowest rebuild or checkpoint.
STALLED_AFTER_SECONDS = 120.0


class _Latest(NamedTuple):
    status: Status | None
    at: float


class Exporter:
    """One service's routes, on threads of their own, with a registry of their own.

    The loop and the scrapes share one reference to an immutable value and no lock, so a scrape
    can neither hold up learning nor see a model in mid-update. Port 0 takes any free port.
    """

    def __init__(self, host: str, port: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._latest = _Latest(None, clock())
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(namespace=NAMESPACE, registry=registry)
        checks = {"/healthz": self._why_unhealthy, "/readyz": self._why_unready}
        self._server = Server(host, port, registry, checks)

    @property
    def port(self) -> int:
        return self._server.port

    def publish(self, status: Status) -> None:
        """Hand over the present status. Each call also shows that the loop is turning."""
        self._latest = _Latest(status, self._clock())

    def close(self) -> None:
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
            yield from families(status)

    def _silence(self) -> float:
        at = self._latest.at
        return self._clock() - at

    def _why_unhealthy(self) -> str | None:
        silence = self._silence()
        if silence > STALLED_AFTER_SECONDS:
            return f"the loop has not turned for {silence:.0f} s"
        return None

    def _why_unready(self) -> str | None:
        status = self._latest.status
        return self._why_unhealthy() or (status.problem if status else "starting")
