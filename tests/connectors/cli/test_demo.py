"""`stream-elm demo`: one whole run as a process, and its live view on a run in this one."""

import io
import os
import re
import signal
import subprocess
import sys

from connectors.cli import demo_run, demo_view
from connectors.cli.terminal import plain_console
from tests.support.files import refusal
from tests.support.serve import COMMAND


def test_it_ends_by_itself_and_shows_what_the_merge_gains(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    result = subprocess.run([*COMMAND, "demo"], capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    text = result.stdout
    assert text.isascii()
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 80
    assert list(tmp_path.iterdir()) == []

    lines = re.findall(r"^ *([\d,]+) .*% .* (0\.\d+) +(\d)$", text, re.MULTILINE)
    active = {event: attributes for event, _, attributes in lines}
    assert (active["4,000"], active["10,000"]) == ("9", "6")
    assert re.search(r"stops sending f1, f7, f9\n.*merge.*lost f1, f7, f9", text, re.DOTALL)
    assert "answered 10,000 events, learned 10,000 labels and made 1 merge." in text

    after_loss = text.partition("The next 1,000 events")[2].splitlines()[1:4]
    ours, unmerged, forest = (float(re.findall(r"([\d.]+)%", row)[1]) for row in after_loss)
    assert ours > max(85, unmerged, forest)


def test_the_live_view_fits_a_small_terminal_and_shows_the_merge(monkeypatch):
    monkeypatch.setattr(demo_run, "_BURST_SECONDS", 0.01)
    screen = io.StringIO()
    console = plain_console(
        file=screen, force_terminal=True, color_system=None, width=80, height=24
    )
    demo = demo_run.Demo()

    def merged():
        return demo.status.counts.merges > 0

    with demo_view.LiveView(demo, console) as view:
        demo.run(view.update, merged)
    frames = re.findall("╭.*?╯", screen.getvalue(), re.DOTALL)
    assert {len(frame.splitlines()) for frame in frames} == {23}
    assert "…" not in frames[0]
    assert re.search(r"f1 lost +f2 [━╴]", frames[-1])
    assert re.search(r"alert from a probability of 0\.\d{3}", frames[-1])
    assert re.search(r"River's random forest +\d+\.\d% +\d+\.\d% +\d+ of \d+", frames[-1])
    assert f"» {demo.news[-1]}" in frames[-1]


def test_ctrl_c_ends_it_cleanly(tmp_path):
    with subprocess.Popen(
        [*COMMAND, "demo", "--no-live"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    ) as process:
        next(line for line in process.stdout if "waiting for the first labels" in line)
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert process.returncode == 130
    assert re.search(r"Stopped after [\d,]+ events\.\n$", rest)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert "[demo]" in refusal("demo")
