import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from connectors.errors import UserError
from connectors.pipeline.counts import Counts
from connectors.pipeline.monitors.status import Status
from connectors.prometheus.exporter import STALLED_AFTER_SECONDS, Exporter
from tests.support.metrics import get, scrape


def test_health_follows_the_loop_and_readiness_says_why():
    now = 0
    with Exporter("127.0.0.1", 0, clock=lambda: now) as exporter:

        def routes():
            return get(exporter.port, "/healthz"), get(exporter.port, "/readyz")

        ok = (200, "ok\n")
        assert routes() == (ok, (503, "starting\n"))
        exporter.publish(Status("all"))
        assert routes() == (ok, ok)
        exporter.publish(Status("all", problem="the broker is unreachable"))
        assert routes() == (ok, (503, "the broker is unreachable\n"))

        exporter.publish(Status("all"))
        now = STALLED_AFTER_SECONDS + 1
        stalled = (503, "the loop has not turned for 121 s\n")
        assert routes() == (stalled, stalled)
        samples = scrape(exporter.port)
        assert (samples["ready"], samples["loop_age_seconds"]) == (0, now)

        exporter.publish(Status("all"))
        assert routes() == (ok, ok)


def test_the_start_up_probe_covers_a_slow_compile_and_not_a_broker_outage():
    now = 0
    with Exporter("127.0.0.1", 0, clock=lambda: now) as exporter:
        assert get(exporter.port, "/startedz") == (503, "starting\n")
        exporter.publish(Status("all", problem="starting: compiling"))
        now = 2 * STALLED_AFTER_SECONDS
        assert get(exporter.port, "/startedz") == (503, "starting: compiling\n")
        assert get(exporter.port, "/healthz")[0] == 200
        exporter.publish(Status("all", problem="the broker is unreachable"))
        assert get(exporter.port, "/startedz")[0] == 200


def test_it_serves_from_when_it_is_first_ready_until_its_loop_stalls():
    now = 0
    with Exporter("127.0.0.1", 0, clock=lambda: now) as exporter:
        exporter.publish(Status("scorer", problem="looking for the newest snapshot"))
        assert get(exporter.port, "/servingz") == (503, "looking for the newest snapshot\n")
        exporter.publish(Status("scorer"))
        exporter.publish(Status("scorer", problem="the broker is unreachable"))
        assert get(exporter.port, "/servingz")[0] == 200
        now = STALLED_AFTER_SECONDS + 1
        assert get(exporter.port, "/servingz")[0] == 503


def test_only_counters_that_a_checkpoint_holds_are_kept_from_stepping_back(tmp_path):
    for count in (10, 3):
        with Exporter("127.0.0.1", 0, tmp_path / "counters.json") as exporter:
            exporter.publish(Status("all", counts=Counts(events=count), unreadable={"a": count}))
            samples = scrape(exporter.port)
    assert (samples["events_total"], samples["attribute_unreadable_total"]) == (10, {"a": 3})


def test_no_counter_reads_zero_before_the_state_is_restored(exporter):
    samples = scrape(exporter.port)
    assert samples["ready"] == 0
    assert "events_total" not in samples


def test_another_path_is_not_found(exporter):
    routes = "/, /metrics, /healthz, /readyz, /startedz, /servingz"
    assert get(exporter.port, "/x") == (404, f"try {routes}\n")


def test_two_services_in_one_process_keep_separate_registries(exporter):
    with Exporter("127.0.0.1", 0) as other:
        exporter.publish(Status("all", counts=Counts(events=1)))
        other.publish(Status("all", counts=Counts(events=2)))
        assert [scrape(each.port)["events_total"] for each in (exporter, other)] == [1, 2]


def test_a_taken_port_is_refused_and_a_closed_one_is_free_at_once():
    with Exporter("127.0.0.1", 0) as first:
        scrape(first.port)
        with pytest.raises(UserError, match=f"{first.port}: .*in use.*--metrics-port"):
            Exporter("127.0.0.1", first.port)
    with Exporter("127.0.0.1", first.port) as second:
        assert get(second.port, "/healthz")[0] == 200


def test_a_silent_client_holds_up_neither_others_nor_closing():
    with socket.socket() as silent, Exporter("127.0.0.1", 0) as exporter:
        silent.connect(("127.0.0.1", exporter.port))
        silent.sendall(b"GET /metr")
        assert get(exporter.port, "/healthz")[0] == 200


def test_a_scrape_in_progress_holds_up_nothing_and_sees_one_status(exporter):
    reading, resume = threading.Event(), threading.Event()

    class SlowLag(dict):
        def items(self):
            reading.set()
            assert resume.wait(60)
            return super().items()

    exporter.publish(Status("all", counts=Counts(events=1), lag=SlowLag(events=1)))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(scrape, exporter.port)
        assert reading.wait(60)
        exporter.publish(Status("all", counts=Counts(events=2)))
        assert scrape(exporter.port)["events_total"] == 2
        resume.set()
        assert slow.result()["events_total"] == 1
