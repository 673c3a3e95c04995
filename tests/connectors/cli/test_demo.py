"""`stream-elm demo`: one whole run as a process, and its live view on a run in this one."""

import io
import os
import re
import signal
import subprocess
import sys

import pytest

from connectors.cli.demo import (
    fraud,
    fraud_view,
    payments,
    say_goodbye,
    sensors,
    sensors_view,
    stage,
)
from connectors.cli.terminal import plain_console
from tests.support.files import refusal
from tests.support.metrics import get
from tests.support.serve import COMMAND


@pytest.mark.slow
def test_it_ends_by_itself_and_shows_what_the_merge_gains(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    result = subprocess.run([*COMMAND, "demo"], capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    text = result.stdout
    assert text.endswith("The demo has ended, and its status page with it.\n")
    assert text.isascii()
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 80
    assert list(tmp_path.iterdir()) == []

    lines = re.findall(r"^ *([\d,]+) .*% .* (0\.\d+) +(\d)$", text, re.MULTILINE)
    active = {event: attributes for event, _, attributes in lines}
    assert (active["4,000"], active["10,000"]) == ("9", "6")
    assert re.search(r"stops sending f1, f7, f9\n.*merge.*lost f1, f7, f9", text, re.DOTALL)
    assert "answered 10,000 events, learned 10,000 labels and made 2 merges." in text
    assert re.search(r"renames f8 to g8\n.*`f8` continues as `g8`", text, re.DOTALL)
    assert re.search(r"f3 sticks at 77\n.*quarantine.*f3 is repaired\n.*release", text, re.DOTALL)
    assert "found 1 renamed sensor and 1 that was stuck" in text

    after_loss = text.partition("The next 1,000 events")[2].splitlines()[1:4]
    ours, unmerged, forest = (float(re.findall(r"([\d.]+)%", row)[1]) for row in after_loss)
    assert ours > max(85, unmerged, forest)


def test_the_live_view_fits_a_small_terminal_and_shows_the_merge(monkeypatch):
    monkeypatch.setattr(stage, "TURN_SECONDS", 0.01)
    screen = io.StringIO()
    console = plain_console(
        file=screen, force_terminal=True, color_system=None, width=80, height=24
    )
    with stage.Stage(lambda: running.status.counts.merges > 0) as running:
        demo = sensors.SensorsDemo(running)
        with sensors_view.LiveView(demo, console) as view:
            demo.run(view.update)
    frames = re.findall("╭.*?╯", screen.getvalue(), re.DOTALL)
    assert {len(frame.splitlines()) for frame in frames} == {23}
    assert "…" not in frames[0]
    assert running.page in frames[0]
    assert re.search(r"f1 lost +f2 [━╴]", frames[-1])
    assert re.search(r"alert from a probability of 0\.\d{3}", frames[-1])
    assert re.search(r"River's random forest +\d+\.\d% +\d+\.\d% +\d+ of \d+", frames[-1])
    assert f"» {demo.news[-1]}" in frames[-1]


@pytest.mark.slow
def test_fraud_alerts_come_with_reasons_and_beat_chance(monkeypatch):
    monkeypatch.setattr(stage, "TURN_SECONDS", 0.001)
    monkeypatch.setattr(fraud, "DAYS", 18)
    screen = io.StringIO()
    with stage.Stage(lambda: False) as running:
        assert fraud_view.play(running, plain_console(file=screen), live=False) == 18_000
        assert not any(running.status.counts.rejected.values())
        assert (
            running.status.counts.join["defaulted"] > 10 * running.status.counts.join["joined"] > 0
        )
    text = screen.getvalue()
    assert "The data are simulated" in text
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(r"fraud +risk +\d+% +(merchant=shop-\d+|amount=[\d.]+|text=\w+)", text)
    assert re.search(r"burst +risk +\d+% +card=card-\d+.*\n +about \d events of this card in", text)
    among_alerts, among_all = map(float, re.findall(r"([\d.]+)%\sof\s(?:the|all)", text))
    assert among_alerts > 10 * among_all


@pytest.mark.slow
def test_the_status_page_is_up_and_ctrl_c_ends_it_cleanly(tmp_path):
    with subprocess.Popen(
        [*COMMAND, "demo", "--no-live"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    ) as process:
        address = next(line for line in process.stdout if "status page" in line)
        next(line for line in process.stdout if "waiting for the first labels" in line)
        status, page = get(int(re.search(r"http://127.0.0.1:(\d+)/$", address)[1]), "/")
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert (status, "<html" in page) == (200, True)
    assert process.returncode == 130
    assert re.search(r"Stopped after [\d,]+ events\.\n$", rest)
    assert list(tmp_path.iterdir()) == []


def test_on_a_terminal_the_page_stays_until_ctrl_c(capsys):
    pressed = iter([False, False, True])
    say_goodbye("http://127.0.0.1:1/", pressed.__next__, stays=True)
    assert list(pressed) == []
    assert "stays at http://127.0.0.1:1/ until Ctrl-C" in capsys.readouterr().out


def test_a_burst_is_on_a_new_card_and_ends_before_any_label_can_come():
    stream = list(payments.simulate(0, days=5))
    cards = {payment.event["card"] for payment in stream if payment.place_in_burst == 6}
    assert len(cards) > 3
    for card in cards:
        own = [payment for payment in stream if payment.event["card"] == card]
        assert [payment.place_in_burst for payment in own] == [1, 2, 3, 4, 5, 6]
        assert own[-1].time - own[0].time < min(fraud.CHARGEBACK_DAYS) * payments.DAY


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert "[demo]" in refusal("demo")
