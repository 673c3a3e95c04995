"""`stream-elm serve` as a real process, seen from the outside."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.support.forked import Forked
from tests.support.kafka import DEADLINE_SECONDS, wait_until
from tests.support.metrics import get

COMMAND = (sys.executable, "-c", "from connectors.cli.main import main; main()")


class Service:
    """Forked from a process that has done the imports, unless `cold`: that saves two seconds.

    `source` is another checkout to run.
    """

    def __init__(self, flags, log_path, cold=False, source=None):
        self._log_path = log_path
        arguments = ["serve", *map(str, flags)]
        with log_path.open("wb") as log:
            if cold or source:
                command = [*COMMAND, *arguments]
                self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=source)
            else:
                self.process = Forked(arguments, log_path)

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def port(self):
        return int(self.wait_for_log(r"metrics at http://\S+:(\d+)")[1])

    @property
    def predict_url(self):
        return self.wait_for_log(r"http://\S+/predict")[0]

    def get(self, path):
        return get(self.port, path)

    def metric(self, name, **labels):
        """The sum of `stream_elm_<name>`'s matching samples, or None without any."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"stream_elm_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait_until(self, condition, what="the condition"):
        """As `wait_until`, but fails at once, with the log, if the process has ended."""

        def check():
            ended = self.process.poll() is not None
            result = condition()
            assert result or not ended, f"serve ended before {what}:\n{self.log}"
            return result

        return wait_until(check, what)

    def wait_for_log(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.log), f"'{pattern}' in the log")

    def wait_for_metric(self, name, at_least, **labels):
        self.wait_until(lambda: (self.metric(name, **labels) or 0) >= at_least, name)
        return self.metric(name, **labels)

    def wait_until_ready(self):
        self.wait_until(lambda: self.get("/readyz")[0] == 200, "readiness")
        return self

    @contextmanager
    def suspended(self):
        """Freeze the process, so that it meets several changes at once."""
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    def exit_code(self):
        return self.process.wait(DEADLINE_SECONDS)

    def stop(self):
        """SIGTERM, which must end it cleanly."""
        self.process.send_signal(signal.SIGTERM)
        assert self.exit_code() == 0, self.log
        assert "Traceback" not in self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Services:
    """Starts services that share one state folder, unless a flag names another."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def start(self, cluster, *flags, client="kafka-python", **how):
        usual = [f"--state-dir={self._folder / 'state'}", "--metrics-port=0", "--seed=1"]
        log_path = self._folder / f"serve-{len(self._started)}.log"
        self._started.append(Service([*cluster.flags(client), *usual, *flags], log_path, **how))
        return self._started[-1]

    def close(self):
        for service in self._started:
            service.kill()
            print(service.log)  # pytest shows it if the test has failed
