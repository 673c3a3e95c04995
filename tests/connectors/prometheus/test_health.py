"""When each condition starts and ends, on a clock that the test moves."""

import random
import re
import time
from dataclasses import replace
from pathlib import Path

import pytest

from connectors.pipeline.counts import Counts
from connectors.pipeline.monitors.monitors import Monitors
from connectors.pipeline.monitors.report import Drift
from connectors.pipeline.monitors.status import Learning, Status
from connectors.prometheus.health.conditions import HOUR, KINDS
from connectors.prometheus.health.log import TimelineEntry
from connectors.prometheus.health.watch import HealthWatch
from connectors.prometheus.page.verdicts import on_quality, on_service
from tests.support.metrics import examples, status_after

DAY = 24 * HOUR
OUTAGE = "cannot reach Kafka at here:9092: NoBrokersAvailable"


class Run:
    """A service whose counters rise at given rates, with a status at each step."""

    def __init__(self, monkeypatch, status=None):
        self.now = 0
        self.logged = []
        self.status = status or Status("all", learning=Learning(Monitors().report()))
        self._watch = HealthWatch({"events": "payments", "labels": "claims", "model": "models"})
        monkeypatch.setattr(time, "time", lambda: self.now)
        self.go(0)

    def go(self, seconds, step=5, joins=None, **rates):
        """Return the kinds that held at any step."""
        held = set()
        for _ in range(max(1, seconds // step)):
            self.now += min(step, seconds)
            counts = self.status.counts
            risen = {name: getattr(counts, name) + rate for name, rate in rates.items()}
            join = {name: n + (joins or {}).get(name, 0) for name, n in counts.join.items()}
            self.change(counts=replace(counts, join=join, **risen))
            self.health = self._watch.review(self.status, self.logged, self.now)
            held |= self.kinds
        return held

    def flow(self, seconds, **more):
        return self.go(seconds, events=9, labels=9, learned=9, joins={"joined": 9}, **more)

    def change(self, **changes):
        self.status = replace(self.status, **changes)

    def learn(self, **changes):
        self.change(learning=replace(self.status.learning, **changes))

    @property
    def kinds(self):
        return {kind for kind, holds in self.health.by_kind().items() if holds}

    @property
    def text(self):
        return " ".join(f"{s.condition.title}. {s.condition.remedy}" for s in self.health.holding)


@pytest.fixture
def run(monkeypatch):
    return Run(monkeypatch)


def test_a_start_is_not_red_and_names_the_topics_that_it_waits_on(monkeypatch, run):
    assert "topic payments" in run.text
    assert "topic claims" in run.text
    assert "topic models" in Run(monkeypatch, Status("scorer")).text

    starting = Run(monkeypatch, Status("all", problem="connecting to Kafka"))
    assert on_service(starting.health)[:2] == ("wait", "Starting")
    starting.go(60)
    assert on_service(starting.health)[:2] == ("bad", "Not working")


def test_labels_that_are_held_do_join(run):
    assert not run.go(HOUR, events=100, labels=5, held_labels=5)


def test_a_join_that_breaks_is_shown_beside_other_warnings_and_ends(run):
    run.flow(600)
    run.learn(monitors=replace(run.status.learning.monitors, stuck=frozenset({"heat"})))
    run.logged = [TimelineEntry(run.now, "warning", "event ids repeat often")]
    run.go(40, events=9, labels=9, joins={"early": 9})
    assert run.kinds == {"nothing_joins", "attribute_stuck", "logged_warning"}
    run.flow(5)
    assert [spell.condition.kind for spell in run.health.ended] == ["nothing_joins"]


def test_a_join_that_loses_some_labels_or_matches_few(run):
    run.go(600, events=90, labels=90, learned=80, joins={"joined": 80, "late": 10})
    assert (run.kinds, "--label-wait" in run.text) == ({"labels_lost"}, True)
    run.flow(1000)
    assert not run.kinds
    run.learn(early_labels=20_000)
    assert run.flow(5) == {"labels_unmatched"}


def test_labels_that_stop_are_judged_by_their_own_pace(run):
    run.flow(600)
    assert not run.go(100, events=9)
    assert run.go(200, events=9) == {"labels_stopped"}
    assert not run.flow(5)
    assert run.go(600) == {"no_events"}, "when events stop too, the labels are not to blame"


def test_daily_labels_warn_only_when_days_pass(run):
    def day():
        return run.flow(60) | run.go(DAY, step=1800, events=9)

    day()
    day()
    assert not day()
    assert run.go(4 * DAY, step=1800, events=9) >= {"labels_stopped"}


def test_a_scorer_warns_when_its_models_stop(monkeypatch):
    run = Run(monkeypatch, Status("scorer", snapshot_at=0, following=True))
    for _ in range(30):
        run.change(snapshot_at=run.now)
        assert not run.go(10, events=9)
    run.go(480, events=9)
    assert (run.kinds, "No new model for 8 min" in run.text) == ({"model_stale"}, True)
    run.change(snapshot_at=run.now)
    assert not run.go(5, events=9)


def test_an_outage_ends_at_once_and_the_backlog_gets_an_estimate(run):
    run.flow(600)
    run.change(problem=OUTAGE)
    assert run.go(300) == {"not_ready"}
    assert "NoBrokers" not in run.text
    run.logged = [TimelineEntry(run.now, "warning", "progress is not being saved")]

    for left in range(60_000, 29_999, -5000):
        run.change(problem=None, lag={"payments": left})
        assert run.flow(5) == {"catching_up"}
    assert "about 30 s" in run.text
    [outage] = run.health.ended
    assert (outage.condition.kind, outage.ended_at - outage.started_at) == ("not_ready", 300)

    run.change(lag={"payments": 90_000})
    assert run.flow(5) == {"falling_behind"}


def test_a_stall_is_seen_from_outside_and_its_end_is_noted(run):
    assert run.health.as_of(61).by_kind()["stalled"]
    run.flow(90, step=90)
    [stall] = run.health.ended
    assert (stall.condition.kind, stall.ended_at, run.kinds) == ("stalled", 90, set())


def test_a_loss_from_before_a_restart_warns_for_an_hour_and_then_stays_as_a_note(monkeypatch):
    run = Run(monkeypatch, status_after(examples(500)))
    run.learn(model=replace(run.status.learning.model, retired={"heat": 2.0, "colour": 0.1}))
    assert run.flow(HOUR - 60, step=30) == {"attribute_lost"}
    run.flow(120)
    assert (run.kinds, on_service(run.health).title) == (set(), "Working")
    assert "No longer arriving: heat." in run.text
    run.learn(model=replace(run.status.learning.model, retired={"heat": 2.0, "hum": 1.0}))
    assert run.flow(5) == {"attribute_lost"}


def test_a_drift_shows_for_a_quarter_of_an_hour(run):
    drift = Drift(0.5, drifting=True, alarms=1)
    report = run.status.learning.monitors
    run.learn(monitors=replace(report, attribute_drift={"heat": drift}, prediction_drift=drift))
    run.flow(800)
    assert run.kinds == {"attribute_drift", "prediction_drift"}
    run.flow(200)
    assert not run.kinds


@pytest.mark.slow
@pytest.mark.parametrize("shares", [(1, 1), (4, 1), (19, 1), (1, 1, 1), (40, 1, 1)])
def test_random_labels_are_never_better_than_the_baseline(monkeypatch, shares):
    for seed in range(3):
        labels = random.Random(seed + 9).choices("abc"[: len(shares)], shares, k=3000)
        rows = [row for row, _ in examples(3000, seed=seed)]
        status = status_after(list(zip(rows, labels, strict=True)), n_hidden=16)
        assert on_quality(status.learning.monitors).level == "warn"
    if shares[0] < 40:  # or the rare classes have too few labels to tell by
        assert "no_better_than_chance" in Run(monkeypatch, replace(status, counts=Counts())).kinds


def test_a_rare_class_that_is_ranked_well_but_never_found_is_no_success():
    report = status_after([(x, x["signal"] > 0.95) for x, _ in examples(2000)]).learning.monitors
    assert on_quality(report) == ("good", "Better than the baseline", ", by average precision.")
    classes = report.recent.classes | {True: replace(report.recent.classes[True], correct=0)}
    missing = replace(report, recent=replace(report.recent, classes=classes))
    assert "found none" in on_quality(missing).text


def test_the_docs_list_each_kind_with_its_level_and_its_alert():
    page = (Path(__file__).parents[3] / "docs/monitoring.md").read_text()
    rows = re.findall(
        r"^\| `(\w+)` \| (red|amber|blue) \|.*\| (?:\[(\w+)\]\S+|None) \|$", page, re.M
    )
    colours = {"bad": "red", "warn": "amber", "wait": "blue"}
    assert rows == [
        (name, colours[kind.level], (kind.alert or "").removeprefix("StreamElm"))
        for name, kind in KINDS.items()
    ]
