"""The embedded broker, with the faults that a test can cause in it."""

from ctypes import c_char_p, c_int, c_int16, c_int32, c_int64, c_size_t, c_void_p

from connectors.kafka.embedded import EmbeddedBroker

_BROKER_ID = 1
_PRODUCE_REQUEST = 0

_FAULT_SIGNATURES = {  # the result's type, then the arguments'
    "mock_topic_delete": (c_int, c_void_p, c_char_p),
    "mock_topic_set_error": (None, c_void_p, c_char_p, c_int),
    "mock_partition_delete_records": (c_int, c_void_p, c_char_p, c_int32, c_int64),
    "mock_broker_set_host_port": (None, c_void_p, c_int32, c_char_p, c_int),
    "mock_broker_set_down": (c_int, c_void_p, c_int32),
    "mock_broker_set_up": (c_int, c_void_p, c_int32),
    "mock_push_request_errors_array": (None, c_void_p, c_int16, c_size_t, c_void_p),
}


class FaultyBroker(EmbeddedBroker):
    """It behaves well until one of these methods is called."""

    _signatures = EmbeddedBroker._signatures | _FAULT_SIGNATURES

    def delete_topic(self, name):
        self._command("topic_delete", name.encode())

    def fail_topic(self, name, error_code):
        """Describe a topic with this Kafka error code, until it is set to 0."""
        self._command("topic_set_error", name.encode(), error_code)

    def delete_records(self, topic, partition, before):
        self._command("partition_delete_records", topic.encode(), partition, before)

    def advertise(self, port):
        """Send clients to another loopback port, where a proxy listens."""
        self._command("broker_set_host_port", _BROKER_ID, b"127.0.0.1", port)

    def go_down(self):
        """Drop every connection and refuse new ones. The topics are kept."""
        self._command("broker_set_down", _BROKER_ID)

    def come_up(self):
        self._command("broker_set_up", _BROKER_ID)

    def fail_writes(self, error_codes):
        """Answer the next produce requests with these Kafka error codes, one each."""
        self.fail_requests(_PRODUCE_REQUEST, error_codes)

    def fail_requests(self, api_key, error_codes):
        codes = (c_int * len(error_codes))(*error_codes)
        self._command("push_request_errors_array", api_key, len(codes), codes)
