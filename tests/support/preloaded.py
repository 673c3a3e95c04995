"""What the fork server does once, for every service that it then forks."""

import gc
import importlib
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a fork has no threads
for module in (
    "cli.serve",
    "service.run",
    "kafka.clients.kafka_python",
    "kafka.clients.librdkafka",
    "prometheus.exporter",
):
    importlib.import_module(f"connectors.{module}")
importlib.import_module("stream_elm.serving").warm_up()
gc.freeze()
