"""`stream-elm replay`, against a broker on a socket."""

import json

import pytest

from connectors.cli import feeder, replay
from tests.support.files import as_csv, payments, refusal, report, run, save

ROWS = payments(1_100)


@pytest.fixture(autouse=True)
def _leave_the_log_to_pytest(monkeypatch):
    monkeypatch.setattr(replay, "start_logging", lambda level: None)


def arguments(cluster, path, client="librdkafka"):
    topics = (f"--events-topic={cluster.topics.events}", f"--labels-topic={cluster.topics.labels}")
    return ("replay", path, "--label=outcome", *cluster.connection_flags(client), *topics)


def sent(cluster, topic):
    return [(m.key.decode(), json.loads(m.value), m.timestamp) for m in cluster.read(topic)]


def test_events_and_late_labels_go_out_at_the_rate(cluster, client_name, tmp_path):
    rows = [row | {"outcome": None} if row["id"] == 1005 else row for row in ROWS[:100]]
    path = save(tmp_path / "data.csv", as_csv(rows))
    flags = ("--rate=100", "--delay=30", "--drop=heat,city", "--after=60")
    result = run(*arguments(cluster.create(), path, client_name), *flags)
    assert result.stdout.startswith(f"Sent 100 events to {cluster.topics.events} and 99 labels")

    events, labels = sent(cluster, cluster.topics.events), sent(cluster, cluster.topics.labels)
    for n, (row, (key, value, _)) in enumerate(zip(rows, events, strict=True)):
        gone = {"id", "outcome"} | ({"heat", "city"} if n >= 60 else set())
        assert (key, value) == (str(row["id"]), {k: v for k, v in row.items() if k not in gone})
    expected = [(str(row["id"]), {"label": row["outcome"]}) for row in rows if row["outcome"]]
    assert [(key, value) for key, value, _ in labels] == expected
    assert events[30][2] <= labels[0][2] <= events[31][2]
    # A busy machine only slows it. The first events may catch up on the time taken to connect.
    assert events[-1][2] - events[0][2] > 990 - 1000 * feeder.CATCH_UP_SECONDS - 50


def test_repeated_ids_are_replaced_by_new_ones_in_each_run(cluster, tmp_path):
    path = save(tmp_path / "data.csv", as_csv([row | {"id": 7} for row in ROWS[:20]]))
    cluster.create()
    for _ in range(2):
        assert "ids repeat" in run(*arguments(cluster, path)).stderr
    events, labels = sent(cluster, cluster.topics.events), sent(cluster, cluster.topics.labels)
    assert len({key for key, _, _ in events}) == 40
    assert [event[0] for event in events] == [label[0] for label in labels]


def test_an_empty_labels_topic_sends_no_labels(cluster, tmp_path):
    path = save(tmp_path / "data.csv", as_csv(ROWS[:20]))
    run(*arguments(cluster.create(), path), "--labels-topic=")
    assert (cluster.count(cluster.topics.events), cluster.count(cluster.topics.labels)) == (20, 0)


def test_a_fault_late_in_the_file_says_what_was_sent(cluster, tmp_path):
    path = save(tmp_path / "data.csv", as_csv(ROWS) + "7,1\n")
    line = refusal(*arguments(cluster.create(), path))
    assert "line 1102" in line
    assert f"({cluster.count(cluster.topics.events):,} events had been sent)" in line


def test_an_outage_is_one_line(embedded_cluster, tmp_path, monkeypatch):
    send = feeder.Feeder.send

    def send_then_fail(self, step):
        send(self, step)
        if self.events == 10:
            self.confirm()
            embedded_cluster.broker.go_down()
            monkeypatch.setattr(feeder, "PATIENCE_SECONDS", 0)

    monkeypatch.setattr(feeder.Feeder, "send", send_then_fail)
    path = save(tmp_path / "data.csv", as_csv(ROWS[:20]))
    line = refusal(*arguments(embedded_cluster.create(), path))
    assert "stopped at row 20, with 21 messages unconfirmed" in line


@pytest.mark.slow
def test_the_service_starts_from_a_saved_model_and_learns_a_replay(cluster, serve, tmp_path):
    model = tmp_path / "model.elm"
    report(save(tmp_path / "old.csv", as_csv(ROWS[:800])), f"--save={model}")
    service = serve(cluster.create(), f"--initial-model={model}")
    run(*arguments(cluster, save(tmp_path / "new.csv", as_csv(ROWS[800:]))), "--delay=300")

    assert service.wait_for_metric("learned_total", 300) == 300
    answers = {int(each["id"]): each["prediction"] for each in cluster.predictions(300)}
    assert sum(answers[row["id"]] == row["outcome"] for row in ROWS[800:]) > 0.85 * 300


@pytest.mark.parametrize("constant", [(), ("--labels-constant=fraud",)])
def test_the_default_is_sent_unless_any_message_would_mean_fraud(cluster, tmp_path, constant):
    rows = [r | {"outcome": None} if r["outcome"] == "ok" and r["id"] % 2 else r for r in ROWS[:40]]
    path = save(tmp_path / "data.csv", as_csv(rows))
    run(*arguments(cluster.create(), path), "--default-label=ok", *constant)
    expected = [
        (str(row["id"]), row["outcome"])
        for row in ROWS[:40]
        if row["outcome"] == "fraud" or not constant
    ]
    assert [(k, value["label"]) for k, value, _ in sent(cluster, cluster.topics.labels)] == expected
