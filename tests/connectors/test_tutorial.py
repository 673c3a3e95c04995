"""The tutorial's commands, run by a shell as they stand. Only the two ports are free ones."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.files import refusal

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")


def run(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "no_proxy": "127.0.0.1"}
    output = folder / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=folder,
            env=environment,
            stdout=file,
            start_new_session=True,
        )
    try:
        assert shell.wait() == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # the jobs that a failure has left behind
        print(*(each.read_text() for each in (output, *folder.glob("*.log"))))
    return output.read_text()


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", PAGE, re.S)
    at = next(n for n, block in enumerate(blocks) if "/predict" in block)
    blocks.insert(at + 1, blocks[at].replace("shop-77", "shop-3").replace("400", "20"))
    script = "\n".join(blocks)
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = {"8080": str(a.getsockname()[1]), "9464": str(b.getsockname()[1])}
    output = run(re.sub("8080|9464", lambda port: ports[port[0]], script), tmp_path)

    shown = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.S)[1].replace(", ...", ""))
    starts = [found.start() for found in re.finditer(r'\{"id"', output)]
    answers = [json.JSONDecoder().raw_decode(output, start)[0] for start in starts]
    assert [answer.keys() for answer in answers] == [shown.keys()] * 2
    assert [answer["reasons"][0]["attribute"] for answer in answers] == ["amount", "merchant"]
    assert output.count("Sent 4,000 events") == 2
    assert "lost country" in output
    assert "WARNING" not in (tmp_path / "serve.log").read_text()
    assert not (tmp_path / "kafka.toml").exists()


def test_the_broker_overwrites_no_file(tmp_path):
    (tmp_path / "mine.toml").write_text("seed = 1\n")
    assert "exists" in refusal("broker", tmp_path / "mine.toml")
    assert (tmp_path / "mine.toml").read_text() == "seed = 1\n"
