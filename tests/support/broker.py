"""Apache Kafka itself, in KRaft mode on loopback, from the jars that `pom.xml` names.

`python -m tests.support.broker` runs one until Ctrl-C, and prints its address.
"""

import base64
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.kafka import DEADLINE_SECONDS, wait_until

_POM = Path(__file__).with_name("pom.xml")
_TOOLS = Path(__file__).parents[2] / ".tools"
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
# The optimising compiler costs a short-lived broker more than it saves.
_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
_LOGGING = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
_LISTENERS = ("PLAINTEXT", "SASL_PLAINTEXT", "CONTROLLER")

_SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,"
    "CONTROLLER:PLAINTEXT",
    # Whoever comes by the plain listener may do anything. A SCRAM user needs ACLs.
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "sasl.enabled.mechanisms": "SCRAM-SHA-256",
    "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": (
        "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    ),
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 1000,
    "group.consumer.min.heartbeat.interval.ms": 1000,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 * 1024 * 1024,
    "log.index.size.max.bytes": 1024 * 1024,
    "log.retention.ms": -1,  # tests date their messages in the past
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "num.network.threads": 1,
    "num.io.threads": 2,
}


def classpath():
    """Maven fetches the jars once for each version of `pom.xml`."""
    if missing := [name for name in ("java", "mvn") if not shutil.which(name)]:
        raise SystemExit(
            f"Apache Kafka needs Java 17 or later and Maven, and PATH has no {' or '.join(missing)}"
            ". On Debian: apt-get install default-jre-headless maven"
        )
    jars = _TOOLS / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]}"
    if not jars.exists():
        partial = jars.with_suffix(".partial")
        maven = ["mvn", "--quiet", "--batch-mode", "--file", _POM]
        command = [*maven, _COPY_JARS, f"-DoutputDirectory={partial}"]
        # Even a quiet Maven writes colour codes, which would precede the address that we print.
        subprocess.run(command, stdout=sys.__stderr__, check=True)
        partial.rename(jars)
    return f"{jars}/*"


class ApacheKafka:
    """Nodes numbered from 0, until `close` or the end of a `with` block.

    `settings` are added to each node's. Topics have a replica on every node.
    """

    def __init__(self, nodes=1, settings=None):
        self._java = ["java", *_JVM, _LOGGING, "-cp", classpath()]
        self._folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        self._ports = _free_ports(nodes)
        self._processes = {}
        self.address = ",".join(f"127.0.0.1:{ports['PLAINTEXT']}" for ports in self._ports)
        self.scram_address = f"127.0.0.1:{self._ports[0]['SASL_PLAINTEXT']}"
        try:
            self._format(settings or {})
            self.start(*range(nodes))
        except BaseException:
            self.close()
            raise

    def start(self, *nodes):
        """Start stopped nodes on their old ports and data, and wait until clients see them."""
        for node in nodes:
            with (self._folder / f"{node}.log").open("ab") as log:
                command = [*self._java, "kafka.Kafka", self._properties(node)]
                self._processes[node] = subprocess.Popen(command, stdout=log, stderr=log)
        for node in nodes:
            wait_until(lambda node=node: self._serves(node), f"Kafka's node {node}")

    def stop(self, node=0):
        """A clean shutdown."""
        self._end(node, signal.SIGTERM)

    def kill(self, node=0):
        self._end(node, signal.SIGKILL)

    def restart(self, node=0):
        self.stop(node)
        self.start(node)

    def close(self):
        for node in list(self._processes):
            self.kill(node)
        shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _end(self, node, how):
        self._processes[node].send_signal(how)
        self._processes[node].wait(DEADLINE_SECONDS)
        del self._processes[node]

    def _properties(self, node):
        return self._folder / f"{node}.properties"

    def _format(self, extra):
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        voters = [f"{n}@127.0.0.1:{ports['CONTROLLER']}" for n, ports in enumerate(self._ports)]
        for node, ports in enumerate(self._ports):
            settings = _SETTINGS | {
                "node.id": node,
                "log.dirs": self._folder / str(node),
                "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
                "controller.quorum.voters": ",".join(voters),
                "default.replication.factor": len(voters),
                "offsets.topic.replication.factor": len(voters),
                "transaction.state.log.replication.factor": len(voters),
            }
            lines = [f"{key}={value}\n" for key, value in (settings | extra).items()]
            self._properties(node).write_text("".join(lines))
            storage = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}"]
            command = [*self._java, *storage, "--config", self._properties(node)]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

    def _serves(self, node):
        assert self._processes[node].poll() is None, (self._folder / f"{node}.log").read_text()
        address = f"127.0.0.1:{self._ports[node]['PLAINTEXT']}"
        with suppress(KafkaException):
            admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
            return node in admin.list_topics(timeout=1).brokers


def _free_ports(nodes):
    with ExitStack() as held:  # until all are chosen, so that none is chosen twice

        def port():
            return held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]

        return [{name: port() for name in _LISTENERS} for _ in range(nodes)]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(ApacheKafka()) as kafka:
        print(kafka.address, flush=True)
        signal.pause()
