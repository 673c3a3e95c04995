"""One small interface to Kafka, and the two libraries that implement it."""
