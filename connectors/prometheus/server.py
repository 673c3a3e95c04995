"""The HTTP side of the exporter. prometheus_client's own server cannot take further routes."""

import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from socketserver import TCPServer
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from connectors.errors import UserError
from connectors.prometheus.page.render import HEADERS

Check = Callable[[], str | None]
"""Says what is wrong, or None when all is well."""

# How soon the server notices that it should close; ten idle wake-ups a second cost nothing.
POLL_SECONDS = 0.1


class _Handler(WSGIRequestHandler):
    # A client that connects and says nothing must not keep its thread for ever.
    timeout = 10

    def handle(self) -> None:
        with suppress(TimeoutError, ConnectionError):
            super().handle()

    def log_message(self, *_: object, **__: object) -> None:
        """Probes come every few seconds, and would drown the service's own log."""


class Server(ThreadingWSGIServer):
    """Listens from the moment that it is made until `close`."""

    # Probes and scrapes can arrive together; the default of 5 would make some wait a second.
    request_queue_size = 64

    def __init__(
        self,
        host: str,
        port: int,
        registry: CollectorRegistry,
        checks: Mapping[str, Check],
        page: Callable[[], str],
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError, TypeError) as error:
            raise UserError(
                f"cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}; "
                "choose another --metrics-port or --metrics-host"
            ) from error
        self._metrics: Callable[..., Iterable[bytes]] = make_wsgi_app(registry)
        self._checks = checks
        self._page = page
        self.set_app(self._route)
        threading.Thread(
            target=self.serve_forever, args=[POLL_SECONDS], name="metrics", daemon=True
        ).start()

    @property
    def port(self) -> int:
        return self.server_port

    def server_bind(self) -> None:
        """Bind without the base class's reverse DNS look-up, which can hang for many seconds."""
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def _route(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return self._metrics(environ, respond)
        if path == "/":
            body = self._page().encode(errors="replace")
            respond("200 OK", list(HEADERS))
            return [body]
        if path not in self._checks:
            code = "404 Not Found"
            text = f"try /, /metrics, {', '.join(self._checks)}"
        elif problem := self._checks[path]():
            code = "503 Service Unavailable"
            text = problem
        else:
            code = "200 OK"
            text = "ok"
        respond(code, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode(errors="replace")]
