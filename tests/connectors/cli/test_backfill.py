"""`stream-elm backfill`, and a service that carries on from its folder."""

import json
import random
import signal
from collections import Counter
from contextlib import contextmanager

import pytest

from connectors.kafka.clients.interface import ProducerRecord
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from tests.support import chargebacks
from tests.support.chargebacks import (
    CONFIG,
    WAIT,
    as_known_at_the_end,
    event_of,
    history_file,
    iso,
    label_of,
    seconds,
)
from tests.support.files import refusal, run
from tests.support.forked import Forked
from tests.support.kafka import wait_until

ROWS = chargebacks.payments(600)
PAST = as_known_at_the_end(ROWS[:300])
SETTLED = PAST[:199]  # the last of them is 101 hours before the file's end
YOUNG = PAST[199:]
NO_DEFAULT = CONFIG.replace('default_label = "ok"', "")


def arguments(folder, rows=PAST, config=CONFIG):
    return "backfill", *history_file(folder, rows, config), f"--state-dir={folder / 'state'}"


def backfill(folder, *flags, **what):
    """The command's result, and what `inspect` says of the folder."""
    result = run(*arguments(folder, **what), *flags)
    assert result.exit_code == 0, result.output
    return result, inspected(folder)


def inspected(folder):
    return json.loads(run("inspect", folder / "state", "--json").stdout)


def classes(found):
    return {each["class"]: each["learned"] for each in found["model"]["classes"]}


def learnable(rows):
    return Counter(row["label"] or "ok" for row in rows if row["label"] != "declined")


@contextmanager
def carried_on(folder):
    settings = PipelineSettings(WAIT, "ok", unknown_label="declined")
    with StateStore(folder / "state") as store:
        yield Pipeline(ModelSettings(positive_class="fraud"), settings, store)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    return folder, *backfill(folder)


@pytest.fixture
def folder(built, tmp_path):
    """A copy of the built state."""
    (tmp_path / "state").mkdir()
    run("backup", f"--state-dir={built[0] / 'state'}", tmp_path / "state" / "state.db")
    return tmp_path


def test_settled_events_are_learned_and_younger_ones_wait(built):
    folder, result, found = built
    assert classes(found) == learnable(SETTLED)
    assert found["state"]["pending"] == learnable(YOUNG).total()
    assert found["state"]["counts"]["join"]["withdrawn"] == 6
    assert found["model"]["history"]["events"] == 300
    assert {each["name"]: each["kind"] for each in found["model"]["attributes"]}["at"] == "time"
    assert f"still waiting: {found['state']['pending']}" in result.stdout
    assert result.stderr.splitlines()[4::5] == ["50%: 150 of 300 rows", "100%: 300 of 300 rows"]
    assert (folder / "state" / "state.db").stat().st_mode & 0o077 == 0


def test_the_order_of_the_file_and_repeated_rows_change_nothing(built, tmp_path):
    rows = PAST + PAST[100:120]
    random.Random(1).shuffle(rows)
    _, found = backfill(tmp_path, rows=rows)
    assert found["model"] == built[2]["model"]
    assert found["state"]["pending"] == built[2]["state"]["pending"]


def test_a_row_for_each_label_is_a_correction(tmp_path):
    reviews = [row | {"label": "ok", "known": row["at"]} for row in PAST if row["known"]]
    _, found = backfill(tmp_path, "--label-updates=latest", rows=PAST + reviews)
    assert classes(found) == learnable(SETTLED)
    counts = found["state"]["counts"]
    assert (counts["events"], counts["join"]["corrected"]) == (300, len(reviews))


def test_a_label_dated_after_the_last_event_is_held_and_ends_no_wait(tmp_path):
    rows = [*PAST[:-5], *(r | {"label": "fraud", "known": iso(seconds(390))} for r in PAST[-5:])]
    backfill(tmp_path, rows=rows)
    with carried_on(tmp_path) as service:
        assert service.advance([]) == []
        service.advance_to(seconds(500) * 1000)
        assert service.learner.describe().class_counts == learnable(rows)


def test_one_wrong_date_does_not_end_every_wait(tmp_path):
    result, found = backfill(tmp_path, rows=[*PAST, ROWS[300] | {"at": iso(seconds(9000))}])
    assert "for wrongly dated" in result.stderr
    assert classes(found) == learnable(SETTLED)


def test_labels_after_the_wait_are_late(tmp_path):
    rows = [PAST[0] | {"label": "fraud", "known": iso(seconds(101))}, *PAST[1:]]
    result, found = backfill(tmp_path, rows=rows)
    assert "1 label(s) came after the wait" in result.stderr
    assert found["state"]["counts"]["join"]["late"] == 1


def test_with_no_default_every_label_is_learned_even_without_ids_and_times(tmp_path):
    rows = [{"amount": row["amount"], "label": row["label"] or "ok"} for row in PAST]
    rows[0]["label"] = None
    result, found = backfill(tmp_path, rows=rows, config='unknown_label = "declined"')
    assert classes(found) == learnable(PAST[1:])
    assert "1 row(s) are not settled and have no id" in result.stderr
    assert "will count twice" in result.stderr


def test_ids_that_repeat_do_not_send_a_label_to_the_wrong_event(tmp_path):
    rows = [row | {"id": row["card"]} for row in PAST]
    result, found = backfill(tmp_path, rows=rows, config=NO_DEFAULT)
    assert "ids repeat" in result.stderr
    assert classes(found) == {"fraud": learnable(PAST)["fraud"]}


def test_a_file_shorter_than_the_wait_learns_nothing_and_says_so(tmp_path):
    result, found = backfill(tmp_path, rows=PAST[:50])
    assert "nothing was learned" in result.stderr
    assert (found["model"]["learned"], found["state"]["pending"]) == (0, 49)


def test_a_river_classifier_is_stored_if_that_is_allowed(tmp_path):
    river = ("--classifier=river.naive_bayes.GaussianNB", "--include=amount")
    assert "--allow-pickle" in refusal(*arguments(tmp_path), *river)
    _, found = backfill(tmp_path, *river, "--allow-pickle")
    assert found["state"]["counts"]["learned"] == learnable(SETTLED).total()


@pytest.mark.parametrize(
    ("rows", "config", "words"),
    [
        ([*ROWS * 2, PAST[0] | {"at": "soon"}], CONFIG, "line 1202: the column 'at' has 'soon'"),
        ([*PAST, PAST[0] | {"at": "2199-01-01"}], CONFIG, "row 301: the time in 'at' is in the f"),
        ([{k: v for k, v in row.items() if k != "id"} for row in PAST], CONFIG, "ids in --id"),
        (PAST, 'default_label = "ok"', "--event-time and --label-time"),
        (PAST, CONFIG.replace('"declined"', '"ok"'), "--unknown-label and --default-label"),
        ([row | {"label": None} for row in PAST], NO_DEFAULT, "has a label in the column"),
    ],
    ids=["bad time", "future", "no ids", "no times", "unknown is default", "no label"],
)
def test_bad_input_is_one_line_and_leaves_no_folder(tmp_path, rows, config, words):
    assert words in refusal(*arguments(tmp_path, rows, config))
    assert not (tmp_path / "state").exists()


def test_a_folder_in_use_or_with_a_state_is_refused_and_kept(folder):
    before = inspected(folder)
    assert "holds a state already" in refusal(*arguments(folder))
    with StateStore(folder / "state"):
        assert "in use by another process" in refusal(*arguments(folder))
    assert inspected(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_backfill_leaves_no_state_and_can_be_run_again(tmp_path, number):
    log = tmp_path / "log"
    log.touch()
    process = Forked(list(map(str, arguments(tmp_path, chargebacks.payments(20_000)))), log)
    wait_until(lambda: "10%" in log.read_text() or process.poll() is not None, "progress")
    process.send_signal(number)
    assert process.wait(60) != 0
    assert [path.name for path in tmp_path.glob("state/*")] in ([], ["lock"])
    assert classes(backfill(tmp_path)[1]) == learnable(SETTLED)


def test_an_event_of_the_file_is_answered_and_not_counted_again(folder):
    on_time = event_of(PAST[10])
    on_time.attributes["only on the topic"] = 1
    sent_again = event_of(PAST[290])
    sent_again.timestamp = wall_time()
    sent_again.attributes["amount"] = str(sent_again.attributes["amount"])
    id_reused = event_of(ROWS[300] | {"id": PAST[20]["id"]})
    with carried_on(folder) as service:
        pending = service.pending
        answers = service.answer([on_time, sent_again, id_reused])
        service.learn()
        assert [answer.prediction is not None for answer in answers] == [True] * 3
        assert (service.counts.skipped["backfilled"], service.counts.events) == (2, 301)
        assert (service.pending, service.learner.describe().history.events) == (pending + 1, 301)


def test_a_label_inside_an_event_of_the_file_is_not_lost(folder):
    event = event_of(next(row for row in YOUNG if row["label"] is None))
    event.label = "declined"
    with carried_on(folder) as service:
        service.answer([event])
        service.checkpoint({})
        assert service.counts.join["withdrawn"] == 6 + 1


def test_the_list_of_backfilled_events_ends_a_day_after_the_backfill(folder, monkeypatch):
    later = wall_time() + 2 * 86_400_000
    monkeypatch.setattr("connectors.pipeline.join.clock.wall_time", lambda: later)
    with carried_on(folder) as service:
        service.learn([Label("of no event", "ok", later)] * 5)
        service.advance([])
        service.checkpoint({})
    with carried_on(folder) as service:
        service.answer([event_of(PAST[10])])
        assert service.counts.skipped["backfilled"] == 0


def test_forget_erases_backfilled_rows_that_wait(folder):
    card = YOUNG[0]["card"]
    waiting = sum(row["card"] == card and row["label"] != "declined" for row in YOUNG)
    result = run("forget", f"--state-dir={folder / 'state'}", f"card={card}")
    assert f"pending events removed: {waiting}" in result.stdout
    with carried_on(folder) as service:
        service.answer([event_of(YOUNG[0])])
        assert service.counts.skipped["backfilled"] == 1


@pytest.mark.slow
@pytest.mark.kafka
def test_serve_carries_on_and_every_chargeback_joins(cluster, serve, folder):
    topics = cluster.create().topics
    on_topic = ROWS[250:]  # the first 50 are in the file too
    end = event_of(ROWS[-1]).timestamp
    since = event_of(on_topic[0]).timestamp
    labels = sorted((label_of(r) for r in ROWS if r["label"]), key=lambda each: each.timestamp)
    labels = [label for label in labels if since <= label.timestamp <= end]
    events: list[Event] = list(map(event_of, on_topic))
    cluster.send(
        ProducerRecord(topics.events, e.id, e.attributes, timestamp=e.timestamp) for e in events
    )
    cluster.send(
        ProducerRecord(topics.labels, each.id, {"label": each.label}, timestamp=each.timestamp)
        for each in labels
    )
    service = serve(cluster, history_file(folder, PAST)[1])
    service.wait_for_metric("labels_total", len(labels))
    learned = service.wait_for_metric("learned_total", learnable(ROWS[:495]).total())
    answers = {each["id"]: each["prediction"] for each in cluster.predictions(len(on_topic))}
    early_recall = service.metric("early_recall")
    assert service.metric("skipped_total", reason="backfilled") == 50
    service.stop()

    found = inspected(folder)
    counts = found["state"]["counts"]
    assert counts["events"] == found["model"]["history"]["events"] == len(ROWS)
    assert [counts["join"][name] for name in ("early", "late", "conflict", "reused_id")] == [0] * 4
    assert learned <= counts["learned"] == learnable(ROWS).total() - found["state"]["pending"]
    assert classes(found)["fraud"] >= learnable(ROWS[:495])["fraud"]
    for label in ("fraud", None):
        given = [answers[row["id"]] for row in on_topic if row["label"] == label]
        assert given.count(label or "ok") > 0.7 * len(given)
    assert "answers will begin" not in service.log
    assert early_recall > 0.7
