"""The status page in Chromium. Each state's screenshots are left in the test's own folder."""

import logging
import re
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from connectors.notices import Notices
from connectors.pipeline.counts import Counts
from connectors.pipeline.monitors.early_recall import EarlyRecall
from connectors.pipeline.monitors.report import Fault, FirstWait, Fleet
from connectors.pipeline.monitors.status import Status
from connectors.prometheus.exporter import Exporter
from stream_elm.serving import Change
from tests.support.metrics import examples, get, status_after
from tests.support.takeovers import payment
from tests.support.tools import tool

WIDTHS = {"phone": 360, "desk": 1280}
MARKUP = ['<img src=x onerror="document.title=1">', "</td></table><h1>{{ 7 * 7 }}", "W" * 300]
PATIENCE = 60_000  # milliseconds


@pytest.fixture(scope="module")
def browser():
    path = tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens an exporter's page, which must ask for nothing else and raise no error."""
    page, errors, asked, own = browser.new_page(), [], set(), set()
    page.on("pageerror", errors.append)
    page.on("request", lambda request: asked.add(request.url))

    def open_page(exporter):
        own.add(address := f"http://127.0.0.1:{exporter.port}/")
        page.goto(address)
        return page

    yield open_page
    page.close()
    assert (errors, asked) == ([], own)


@pytest.fixture(scope="module")
def healthy():
    data = examples(3000, ("amount", "age"), ("fair", "fraud"))
    return status_after(
        [(row | {"city": f"Secretville{n % 3}"}, y) for n, (row, y) in enumerate(data)]
    )


def learning(status, **changes):
    return replace(status, learning=replace(status.learning, **changes))


def counted(status, **changes):
    return replace(status, counts=replace(status.counts, **changes))


def reporting(status, **changes):
    return learning(status, monitors=replace(status.learning.monitors, **changes))


def troubled(status):
    report, model = status.learning.monitors, status.learning.model
    fleet = Fleet(9, {"missing": 0, "stuck": 1}, (Fault("pump-7", "age", "stuck"),))
    return learning(
        status,
        monitors=replace(report, stuck=frozenset({"city"}), fleet=fleet),
        model=replace(model, retired={"speed": 2.0}),
        changes=((time.time() - 600, Change(1, "merge", 2500, ("speed",), 100)),),
    )


def with_takeovers(names=("at", "account", "device", "amount")):
    """The status after payments that only history tells apart, under these attributes' names."""
    payments = map(payment, range(2000))
    return status_after([(dict(zip(names, x.values(), strict=True)), y) for x, y in payments])


# How each state follows from the healthy one, its heading, and words that it must hold.
STATES = {
    "healthy": (lambda s: s, "Working", ["Better than the baseline", "ROC AUC", "score above"]),
    "rare class": (
        lambda s: status_after([(row, row["signal"] > 0.95) for row, _ in examples(2000)]),
        "Working",
        ["by average precision", "Observed share"],
    ),
    "starting": (lambda s: Status("all", "starting: compiling"), "Starting", ["compiles"]),
    "no event": (lambda s: status_after([]), "Ready", ["first event", "--events-topic"]),
    "no label": (
        lambda s: status_after([(row, None) for row, _ in examples(300)]),
        "Ready",
        ["first label", "signal", "Unknown until labels"],
    ),
    "one class": (
        lambda s: status_after([(row, y or None) for row, y in examples(1000)]),
        "Working, but needs a look",
        ["nothing to judge by", "--default-label"],
    ),
    "river": (
        lambda s: status_after(examples(750), classifier="river.naive_bayes.GaussianNB"),
        "Working",
        ["ROC AUC", "no densities"],
    ),
    "outage": (
        lambda s: replace(s, problem="cannot reach Kafka at here:9092: NoBrokersAvailable"),
        "Not working",
        ["Cannot reach Kafka at here:9092. Remove the cause"],
    ),
    "troubled": (
        troubled,
        "Working, but needs a look",
        [
            "No longer arriving: speed",
            "Stuck at one value: city",
            "Stuck: age on pump-7",
            "without speed",
        ],
    ),
    "rejecting": (
        lambda s: counted(s, rejected={"bad_json": 900}),
        "Running, but not doing its job",
        ["Most messages are rejected", "bad_json", "--dry-run"],
    ),
    "unjoined": (
        lambda s: counted(s, labels=500),
        "Running, but not doing its job",
        ["Labels find no event", "--labels-id-field"],
    ),
    "first wait": (
        lambda s: counted(
            reporting(status_after([]), first_wait=FirstWait(1_769_817_600)),
            events=900,
            labels=50,
            held_labels=50,
        ),
        "Ready",
        ["with the events of 2026-01-31 00:00:00 UTC", "stream-elm backfill"],
    ),
    "early recall": (
        lambda s: reporting(s, early_recall=EarlyRecall(0.625, 200, 900, 600)),
        "Working",
        ["Early recall is 62.5%", "last 200 positive labels"],
    ),
    "unsaved": (
        lambda s: learning(s, checkpointed_at=time.time() - 4000),
        "Running, but not doing its job",
        ["not being saved", "66 min ago"],
    ),
    "behind": (
        lambda s: replace(s, lag={"events": 50_000}, unreadable={"amount": 30}),
        "Working, but needs a look",
        ["50,000 messages wait", "could not be read in amount"],
    ),
    "learner": (lambda s: replace(s, role="learner"), "Working", ["Events read", "alert rate is"]),
    "many classes": (
        lambda s: status_after([(x, int(12 * x["signal"])) for x, _ in examples(1500)]),
        "Working",
        ["With 12 classes there is no single threshold", "2 more classes"],
    ),
    "new scorer": (lambda s: Status("scorer"), "Ready", ["first model", "sees no labels"]),
    "lost scorer": (
        lambda s: Status("scorer", counts=Counts(events=5), snapshot_at=1e9, following=False),
        "Working, but needs a look",
        ["no longer reach this scorer"],
    ),
    "history": (
        lambda s: with_takeovers(),
        "Working",
        ["Its clock is 'at'", "account with device", "over 2,000 events"],
    ),
    "history off": (
        lambda s: learning(status_after(examples(1000), history=False), keeps_history=False),
        "Working",
        ["History is off"],
    ),
    "no keys": (lambda s: status_after(examples(1000)), "Working", ["uses no history"]),
    "markup in history": (
        lambda s: with_takeovers(("<b>at</b>", *MARKUP)),
        "Working",
        ["Its clock is '<b>at</b>'", f"{MARKUP[0]} with {MARKUP[1]}"],
    ),
    "markup": (
        lambda s: status_after(examples(1000, MARKUP, MARKUP[:2])),
        "Working",
        MARKUP[:2],
    ),
}


@pytest.mark.parametrize("state", STATES)
def test_each_state_says_what_to_do_and_fits_the_screen(state, healthy, visit, tmp_path, request):
    make, heading, words = STATES[state]
    now = 0
    exporter = Exporter("127.0.0.1", 0, clock=lambda: now)
    request.addfinalizer(exporter.close)
    if state != "starting":
        exporter.publish(healthy if state in ("rejecting", "unjoined") else Status("all"))
    now = 40
    exporter.publish(make(healthy))
    page = visit(exporter)

    assert page.locator("h1").all_inner_texts() == [heading]
    text = page.inner_text("main")
    assert [each for each in words if each not in text] == []
    assert "Secret" not in page.content()
    assert not {"None", "nan", "nan%"} & set(text.split())
    for name, width in WIDTHS.items():
        page.set_viewport_size({"width": width, "height": 700})
        page.screenshot(path=tmp_path / f"{state}-{name}.png", full_page=True)
        spilling = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id)"
        assert page.locator("html, section").evaluate_all(spilling) == []


def test_the_sections_come_in_order_and_the_threshold_parts_the_classes(healthy, exporter, visit):
    exporter.publish(healthy)
    page = visit(exporter)
    sections = [each.get_attribute("id") for each in page.locator("section").all()]
    assert sections == ["health", "quality", "attributes", "threshold", "history", "lately"]

    def peak(name):
        points = page.locator(f"figure .{name}").get_attribute("points").split()
        return min((float(y), float(x)) for x, y in (point.split(",") for point in points))[1]

    assert peak("rest") < float(page.locator("figure line").get_attribute("x1")) < peak("positive")


@pytest.mark.slow
def test_it_refreshes_itself_and_says_when_the_service_is_gone(healthy, visit):
    with Exporter("127.0.0.1", 0) as exporter:
        page = visit(exporter)
        exporter.publish(healthy)
        expect(page.locator("h1")).to_have_text("Working", timeout=PATIENCE)
        expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator("#stale")).to_be_visible(timeout=PATIENCE)
    with Exporter("127.0.0.1", exporter.port):
        expect(page.locator("h1")).to_have_text("Starting", timeout=PATIENCE)
        expect(page.locator("#stale")).to_be_hidden()


@pytest.mark.slow
def test_a_refresh_keeps_the_selection_the_focus_and_what_is_open(healthy, exporter, visit):
    drift = healthy.learning.monitors.attribute_drift["age"]
    wide = reporting(healthy, attribute_drift={f"sensor{n}": drift for n in range(500)})
    exporter.publish(wide)
    page = visit(exporter)
    summary = page.locator("#more-attributes summary")
    expect(summary).to_have_text("403 more attributes")
    summary.focus()
    page.keyboard.press("Enter")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#quality h2'))")

    exporter.publish(replace(wide, problem="no broker answers"))
    expect(page.locator("h1")).to_have_text("Not working", timeout=PATIENCE)
    expect(summary).to_be_focused()
    expect(page.get_by_text("sensor499")).to_be_visible()
    assert page.evaluate("getSelection().toString()") == "Is it any good?"
    assert re.search(r"UTC, \d+ s ago", page.inner_text("#updated"))


@pytest.mark.slow
def test_a_page_that_refreshed_through_other_states_equals_a_new_one(healthy, exporter, visit):
    page = visit(exporter)
    outage = replace(healthy, problem="no broker answers")
    for status, heading in (troubled(healthy), "needs a look"), (outage, "Not working"):
        exporter.publish(status)
        expect(page.locator("h1")).to_contain_text(heading, timeout=PATIENCE)
    without_ages = "main => main.innerHTML.replace(/\\d+ s\\b|[\\d:]+ UTC/g, '')"
    refreshed = page.locator("main").evaluate(without_ages)
    assert refreshed == visit(exporter).locator("main").evaluate(without_ages)


def test_warnings_appear_once_each_and_without_their_samples(healthy, exporter):
    log = logging.getLogger("connectors.somewhere")
    exporter.publish(healthy)
    log.warning("a line with no summary may hold Secret values")
    for number in range(100):
        Notices(log).warn("subject", f"attribute 'x{number}' is odd", "Secret")
    for count in (10, 2000):
        Notices(log).warn("subject", f"{count:,} labels <b>are</b> late", "Secret")
    exporter.publish(healthy)

    body = get(exporter.port, "/")[1]
    assert "Secret" not in body
    assert "2,000 labels &lt;b&gt;are&lt;/b&gt; late <small>(2 times)" in body
    assert "10 labels" not in body
    assert "These are the latest 20" in body
    assert body.count("<mark>warning</mark>") == 20
    assert "needs a look" in body


def test_a_trouble_that_has_passed_leaves_the_verdict(healthy):
    now = 0
    with Exporter("127.0.0.1", 0, clock=lambda: now) as exporter:
        exporter.publish(healthy)
        for now in range(5, 400, 5):
            events = healthy.counts.events + 70 * now
            exporter.publish(counted(healthy, events=events, rejected={"bad_json": 1}))
            if now in (100, 395):
                body = get(exporter.port, "/")[1]
                assert ("rejected.</strong>" in body) == (now == 100)
                assert ("rejected. It lasted 5 min" in body) == (now == 395)
                assert "Events a second</dt><dd>70\n" in body
        for now in range(400, 800, 5):
            exporter.publish(counted(healthy, events=events, rejected={"bad_json": 1}))
            assert now < 750 or "No event for" in get(exporter.port, "/")[1]
