"""Load the client library that the user chose, and only that one."""

from connectors.errors import import_extra
from connectors.kafka.clients.interface import Client
from connectors.kafka.settings import Connection, ServiceSettings


def open_client(connection: Connection, group: str = ServiceSettings.group_id) -> Client:
    """Check the settings against the library. Nothing connects yet."""
    if connection.client == "librdkafka":
        import_extra("confluent_kafka", "librdkafka")
        from connectors.kafka.clients.librdkafka import Librdkafka

        return Librdkafka(connection, group)
    from connectors.kafka.clients.kafka_python import KafkaPython

    return KafkaPython(connection)
