"""Run what the files in deploy/ would run, as local processes against an embedded broker."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.serve import Service

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def image_instruction(name):
    """The argument of the Dockerfile's last instruction of this name."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    return re.findall(rf"^{name} (.*)", text, re.MULTILINE)[-1]


def image_environment():
    return dict(pair.split("=", 1) for pair in shlex.split(image_instruction("ENV")))


def rerooted(text, root):
    """The text with a container's paths moved under `root`."""
    return re.sub(r"/(etc|var/lib)/stream-elm", lambda path: f"{root}{path[0]}", text)


def container_environment(variables, root, cluster):
    """The image's variables and a container's own, with only paths and addresses changed."""
    merged = {
        name: rerooted(value, root) for name, value in (image_environment() | variables).items()
    }
    del merged["NUMBA_CACHE_DIR"]  # or every process would compile the kernels afresh
    if "STREAM_ELM_HTTP_PORT" in merged:
        merged |= {"STREAM_ELM_HTTP_HOST": "127.0.0.1", "STREAM_ELM_HTTP_PORT": "0"}
    options = cluster.connection().kafka
    return merged | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),  # this checkout, whichever one is installed
        "STREAM_ELM_BOOTSTRAP_SERVERS": cluster.address,
        "STREAM_ELM_KAFKA": " ".join(f"{key}={value}" for key, value in options.items()),
        "STREAM_ELM_METRICS_HOST": "127.0.0.1",
        "STREAM_ELM_METRICS_PORT": "0",
    }


class Process(Service):
    """Any command, watched as a service is."""

    def __init__(self, command, environment, log_path):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def close(self):
        self.kill()
        print(self.log)  # pytest shows it if the test has failed
