"""Raw messages for the decoder, and a schema registry on loopback."""

import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from connectors.pipeline.records import Message


def message(value, key=b"k", offset=0):
    """Bytes and None go as they are; anything else as JSON."""
    if value is not None and not isinstance(value, bytes):
        value = json.dumps(value).encode()
    return Message("topic", 0, offset, 1000, key, value)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        registry.requests.append(self.path)
        if registry.failure:
            self._reply(registry.failure, {"message": "failing"})
        elif self.headers["Authorization"] != registry.authorization:
            self._reply(401, {"error_code": 401})
        elif self.path in registry.pages:
            self._reply(200, registry.pages[self.path])
        else:
            self._reply(404, {"error_code": 40403, "message": "Schema not found"})

    def _reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class LocalRegistry(ThreadingHTTPServer):
    """Serves the schemas under which Confluent's own serializer has framed records."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.pages, self.requests = {}, []
        self.authorization = self.failure = None
        self._client = SchemaRegistryClient.new_client({"url": "mock://"})

    def expect_login(self, user, password):
        self.authorization = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    def writer(self, schema):
        """A function from a record to its frame."""
        text = json.dumps(schema)
        serialize = AvroSerializer(self._client, text, conf={"subject.name.strategy.type": "TOPIC"})

        def write(record):
            frame = serialize(record, SerializationContext(schema["name"], MessageField.VALUE))
            self.pages[f"/schemas/ids/{int.from_bytes(frame[1:5])}"] = {"schema": text}
            return frame

        return write


@contextlib.contextmanager
def local_registry(tls=None):
    with LocalRegistry(tls) as registry:
        threading.Thread(target=registry.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()


def avro_record(name, /, **fields):
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}
