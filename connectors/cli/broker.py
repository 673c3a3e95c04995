"""`stream-elm broker`: a Kafka broker to try the service on."""

import time
from dataclasses import astuple
from pathlib import Path

import click

from connectors.cli.serve import catch_stop_signals
from connectors.errors import UserError, import_extra
from connectors.kafka.settings import Topics

PARTITIONS = 4  # each keeps only its latest 5 MiB
_WAKE_SECONDS = 0.1


@click.command("broker", short_help="Run a Kafka broker in memory, to try the service on.")
@click.argument("config", type=click.Path(dir_okay=False, path_type=Path))
def command(config: Path) -> None:
    """Run a Kafka broker on loopback until Ctrl-C, and write its address to the new file CONFIG.

    Give that file to `serve` and `replay` as --config. The broker keeps the latest 20 MiB of each
    topic in memory, so it is for trials only. The file is removed when the broker stops.
    """
    import_extra("confluent_kafka", "demo")
    from connectors.kafka.embedded import EmbeddedBroker

    stopping = catch_stop_signals()
    with EmbeddedBroker() as broker:
        for topic in astuple(Topics()):
            broker.create_topic(topic, PARTITIONS)
        try:
            with config.open("x", encoding="utf-8") as file:
                file.write(f'bootstrap_servers = "{broker.address}"\nclient = "librdkafka"\n')
        except FileExistsError:
            raise UserError(f"{config} exists: name a new file, or remove that one") from None
        try:
            click.echo(f"A broker listens at {broker.address}. Use it with --config {config}")
            while not stopping():
                time.sleep(_WAKE_SECONDS)
        finally:
            config.unlink(missing_ok=True)
