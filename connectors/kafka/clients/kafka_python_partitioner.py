"""kafka-python's choice of a partition, compiled. As it ships, it is a third of a send's cost."""

from typing import Any

from kafka.partitioner.default import DefaultPartitioner, murmur2

from stream_elm.network.compiler import kernel

_murmur2 = kernel(murmur2)
_murmur2(b"")  # loads it now, and not in the middle of a send


class CompiledPartitioner(DefaultPartitioner):  # type: ignore[misc]  # the library is untyped
    def partition(
        self, topic: str, key: Any, key_bytes: Any, value: Any, value_bytes: Any, cluster: Any
    ) -> Any:
        if key_bytes is None or not (partitions := cluster.partitions_for_topic(topic)):
            return super().partition(topic, key, key_bytes, value, value_bytes, cluster)
        return (_murmur2(key_bytes) & 0x7FFFFFFF) % len(partitions)
