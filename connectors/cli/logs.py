"""The service's log: one line an entry on standard error, in UTC."""

import logging
import time

LEVELS = ("debug", "info", "warning", "error")


def start_logging(level: str) -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("connectors").setLevel(level.upper())
    # The libraries log every retry of an outage, which the service reports once. Never DEBUG:
    # kafka-python would print its settings, passwords included.
    for library in map(logging.getLogger, ("kafka", "librdkafka")):
        library.setLevel(logging.INFO if level == "debug" else logging.WARNING)
        library.propagate = level == "debug"
        library.addHandler(logging.NullHandler())
