"""Everything that touches a Kafka client."""
