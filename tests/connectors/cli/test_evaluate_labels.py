"""`evaluate` and `replay` on labels that are not yet in, are corrected, or will never be known."""

import json
from collections import Counter

import pytest

import stream_elm
from connectors.cli import replay
from tests.support import chargebacks
from tests.support.chargebacks import CONFIG, as_known_at_the_end, history_file
from tests.support.files import as_csv, payments, refusal, report, run, save

ROWS = as_known_at_the_end(chargebacks.payments(400))
SETTLED = ROWS[:299]  # the last of them is 101 hours before the file's end
KNOWN = [row for row in SETTLED if row["label"] != "declined"]


def evaluated(folder, *flags, rows=ROWS, config=CONFIG):
    """The report, and how many rows of each class the saved model has learned."""
    model = folder / "model.elm"
    result = run("evaluate", *history_file(folder, rows, config), "--json", "--save", model, *flags)
    assert result.exit_code == 0, result.output
    saved = json.loads(run("inspect", model, "--json").stdout)["model"]
    return json.loads(result.stdout), {each["class"]: each["learned"] for each in saved["classes"]}


def with_reviews(rows):
    """Each fraud has a second row, for a review that passed it before its chargeback."""
    reviewed = []
    for row in rows:
        reviewed.append(row)
        if row["label"] == "fraud":
            reviewed.append(row | {"label": "ok", "known": row["at"]})
    return reviewed


def test_rows_that_still_wait_or_are_withdrawn_are_neither_scored_nor_saved(tmp_path):
    found, learned = evaluated(tmp_path)
    assert learned == Counter(row["label"] or "ok" for row in KNOWN)
    assert found["scored"] == sum(row in KNOWN for row in ROWS[101:])  # the first have no answer
    assert (found["unsettled"], found["withdrawn"]) == (99, 8)
    text = run("evaluate", *history_file(tmp_path, ROWS)).stdout
    assert "Left out 99 row(s) whose wait had not ended" in text
    assert "Left out 8 row(s) that --unknown-label withdrew" in text


def test_a_model_that_has_learned_nothing_is_not_saved(tmp_path):
    line = refusal("evaluate", *history_file(tmp_path, ROWS[:90]), f"--save={tmp_path / 'm'}")
    assert "the waits of 88 row(s) had not ended" in line


@pytest.mark.parametrize("delay", [0, 20])
def test_the_unknown_label_is_no_class_without_times_or_a_default(tmp_path, delay):
    rows = [{"card": r["card"], "amount": r["amount"], "label": r["label"] or "ok"} for r in ROWS]
    config = 'unknown_label = "declined"'
    found, learned = evaluated(tmp_path, f"--delay={delay}", rows=rows, config=config)
    assert learned == Counter(row["label"] for row in rows if row["label"] != "declined")
    assert {each["class"] for each in found["classes"]} == {"ok", "fraud"}


def test_a_constant_label_does_not_take_the_place_of_the_unknown_one(tmp_path):
    assert evaluated(tmp_path, "--labels-constant=fraud") == evaluated(tmp_path)


def test_corrected_labels_give_the_result_of_the_final_ones(tmp_path):
    final, learned = evaluated(tmp_path)
    rows = with_reviews(ROWS)
    corrected = final | {"corrected": len(rows) - len(ROWS)}
    assert evaluated(tmp_path, "--label-updates=latest", rows=rows) == (corrected, learned)


def test_the_unknown_label_cannot_be_the_positive_class(tmp_path):
    line = refusal("evaluate", *history_file(tmp_path, ROWS), "--positive-class=declined")
    assert "--unknown-label and --positive-class are both 'declined'" in line


def test_replay_sends_each_label_and_no_default_before_a_wait_ends(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "start_logging", lambda level: None)
    topics = cluster.create().topics
    flags = (
        *history_file(tmp_path, with_reviews(ROWS)),
        *cluster.connection_flags("librdkafka"),
        *(f"--events-topic={topics.events}", f"--labels-topic={topics.labels}"),
    )
    assert "--unknown-label cannot be sent" in refusal("replay", *flags, "--labels-constant=fraud")
    run("replay", *flags, "--label-updates=latest")

    assert [each.key.decode() for each in cluster.read(topics.events)] == [r["id"] for r in ROWS]
    sent = {row["id"]: [] for row in ROWS}
    for message in cluster.read(topics.labels):
        sent[message.key.decode()].append(json.loads(message.value)["label"])
    for row in ROWS:
        stories = {
            "fraud": ["ok", "fraud"],
            "declined": ["declined"],
            None: ["ok"] * (row in SETTLED),
        }
        assert sent[row["id"]] == stories[row["label"]]


def test_ids_among_the_labels_do_not_become_classes(tmp_path):
    rows = payments(1_100)
    for n in range(1_000, 1_100):
        rows[n]["outcome"] = f"order-{n}"
    model = tmp_path / "model.elm"
    report(save(tmp_path / "data", as_csv(rows)), "--n-hidden=16", f"--save={model}")
    assert set(stream_elm.load(model).thresholds) == {"ok", "fraud"}
