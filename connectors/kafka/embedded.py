"""A Kafka broker inside this process, for the demo and `stream-elm broker`.

It is librdkafka's mock cluster, which speaks the Kafka protocol on a loopback socket. It keeps
the latest 5 MiB of each partition, in memory, so spread a large run over many partitions.
"""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any, ClassVar, Self

from confluent_kafka import cimpl

from connectors.kafka.settings import Connection

_PRODUCER_HANDLE = 0

_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result's type, then the arguments'
    "conf_new": (c_void_p,),
    "conf_set": (c_int, c_void_p, c_char_p, c_char_p, c_char_p, c_size_t),
    "new": (c_void_p, c_int, c_void_p, c_char_p, c_size_t),
    "destroy": (None, c_void_p),
    "err2str": (c_char_p, c_int),
    "mock_cluster_new": (c_void_p, c_void_p, c_int),
    "mock_cluster_destroy": (None, c_void_p),
    "mock_cluster_bootstraps": (c_char_p, c_void_p),
    "mock_topic_create": (c_int, c_void_p, c_char_p, c_int, c_int),
}


class EmbeddedBroker:
    """One broker on a free loopback port, until `close` or the end of a `with` block."""

    _signatures: ClassVar[dict[str, tuple[Any, ...]]] = _SIGNATURES

    def __init__(self) -> None:
        # The extension links to the wheel's librdkafka, so its handle finds that library's symbols.
        self._library = ctypes.CDLL(cimpl.__file__)
        conf = self._call("conf_new")
        self._call("conf_set", conf, b"log_level", b"0", None, 0)
        self._handle = self._call("new", _PRODUCER_HANDLE, conf, None, 0)
        self._cluster = self._call("mock_cluster_new", self._handle, 1)
        self.address: str = self._call("mock_cluster_bootstraps", self._cluster).decode()

    def connection(self, client: str = "kafka-python") -> Connection:
        """The settings with which a client reaches this broker."""
        # This broker answers the newest version request in a form that kafka-python cannot read.
        options = {"api_version": "2.3"} if client == "kafka-python" else {}
        return Connection(self.address, client, options)

    def create_topic(self, name: str, partitions: int = 1) -> None:
        self._command("topic_create", name.encode(), partitions, 1)

    def close(self) -> None:
        if self._cluster is not None:
            self._command("cluster_destroy")
            self._call("destroy", self._handle)
            self._cluster = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _command(self, name: str, *arguments: Any) -> None:
        if self._cluster is None:
            raise RuntimeError("the embedded broker is closed")
        if code := self._call(f"mock_{name}", self._cluster, *arguments):
            raise RuntimeError(f"{name} failed: {self._call('err2str', code).decode()}")

    def _call(self, name: str, *arguments: Any) -> Any:
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype, *function.argtypes = self._signatures[name]
        return function(*arguments)
