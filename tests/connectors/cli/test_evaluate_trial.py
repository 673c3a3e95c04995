"""`stream-elm evaluate` as an honest trial: order, the join's settings, and the user's scores."""

import random
import re

import pytest
from sklearn import metrics

import stream_elm
from tests.support.files import answers, as_csv, payments, refusal, report, run, save

ROWS = payments(900)
FRAUD_CONFIG = """
events_id_field = "id"
labels_constant = "fraud"
default_label = "ok"
label_wait = "100s"
positive_class = "fraud"
"""
TIMES = ("--event-time=at", "--label-time=known")


def chargebacks(path, lateness=lambda n: 10):
    """One payment a second. Only frauds have a label."""
    rows = [
        row | {"at": n, "known": n + lateness(n)}
        if row["outcome"] == "fraud"
        else row | {"outcome": None, "at": n, "known": None}
        for n, row in enumerate(ROWS)
    ]
    return save(path / "history.csv", as_csv(rows)), f"--config={save(path / 'c', FRAUD_CONFIG)}"


def test_a_shuffle_mends_a_sorted_file(tmp_path):
    rng = random.Random(1)
    rows = [{"a": rng.gauss(n // 300, 0.5), "outcome": n // 300} for n in range(900)]
    path = save(tmp_path / "sorted.csv", as_csv(rows))
    flattered, (honest, written) = report(path), answers(path, "--shuffle")
    assert ["--shuffle" in warning for warning in flattered["warnings"]] == [True]
    assert honest["warnings"] == []
    assert 0.7 < honest["accuracy"] < 0.85 < flattered["accuracy"]
    assert all(int(row["label"]) == rows[int(row["row"]) - 1]["outcome"] for row in written)


def test_a_leak_is_named_until_it_is_ignored(tmp_path):
    rows = [row | {"status": "refunded" if row["outcome"] == "fraud" else "kept"} for row in ROWS]
    path = save(tmp_path / "leak.csv", as_csv(rows[:300]))
    (warning,) = report(path)["warnings"]
    assert "'status' alone gives the label away" in warning
    assert report(path, "--ignore=status")["warnings"] == []


def test_rows_with_no_label_take_the_default_when_their_wait_ends(tmp_path):
    model = tmp_path / "model.elm"
    found, written = answers(*chargebacks(tmp_path), *TIMES, f"--save={model}")
    assert [row["label"] for row in written] == [row["outcome"] for row in ROWS]
    assert [row["prediction"] != "" for row in written] == [False] * 100 + [True] * 800
    assert (found["label_delay"], found["warnings"]) == (99, [])
    assert found["roc_auc"] > 0.9
    assert stream_elm.load(model).predict_one({"heat": -10, "amount": 300}) == "ok"


def test_a_label_after_the_wait_is_scored_but_not_learned(tmp_path):
    path, config = chargebacks(tmp_path, lateness=lambda n: 101)
    found = report(path, config, *TIMES)
    frauds = sum(row["outcome"] == "fraud" for row in ROWS)
    assert [(each["class"], each["recall"]) for each in found["classes"]] == [
        ("ok", 1),
        ("fraud", 0),
    ]
    assert found["warnings"][0].startswith(f"{frauds} label(s) came after the wait had ended")


def test_a_wait_that_the_file_cannot_show_is_doubted(tmp_path):
    flags = (*chargebacks(tmp_path), "--ignore=at,known")
    (warning,) = report(*flags)["warnings"]
    assert "give --delay" in warning
    assert report(*flags, "--delay=100")["warnings"] == []


def test_any_label_means_the_constant(tmp_path):
    path, config = chargebacks(tmp_path)
    expected = report(path, config, *TIMES)
    found = report(save(path, path.read_text().replace("fraud", "10.4")), config, *TIMES)
    assert "--labels-constant" in found["warnings"].pop()
    assert found == expected


def test_a_model_of_one_class_is_not_saved(tmp_path):
    path, _ = chargebacks(tmp_path)
    outputs = (f"--save={tmp_path / 'out.elm'}", f"--predictions={tmp_path / 'out.csv'}")
    assert "--default-label" in refusal("evaluate", path, "--label=outcome", *outputs)
    assert not list(tmp_path.glob("out*"))


def test_a_frozen_model_answers_held_out_rows_as_it_was_saved(tmp_path):
    saved = tmp_path / "model.elm"
    report(save(tmp_path / "old.csv", as_csv(ROWS[:100])), f"--save={saved}")
    path = save(tmp_path / "new.csv", as_csv(ROWS[100:]))
    _, written = answers(path, f"--initial-model={saved}", "--freeze")
    model = stream_elm.load(saved)
    expected = [model.calibrated_proba_one(row)["fraud"] for row in ROWS[100:]]
    assert [float(row["probability_fraud"]) for row in written] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("scale", [1, 1_000])
def test_the_users_scores_are_kept_from_ours_and_compared_on_the_same_rows(tmp_path, scale):
    scores = [
        None if n % 3 == 0 else scale * (row["heat"] + 50) / 100 for n, row in enumerate(ROWS)
    ]
    rows = [row | {"theirs": score} for row, score in zip(ROWS, scores, strict=True)]
    path, plot = save(tmp_path / "data.csv", as_csv(rows)), tmp_path / "plot.svg"
    found, written = answers(path, "--against=theirs", f"--plot={plot}")
    against = found["against"]
    assert found | {"against": None} == report(path, "--ignore=theirs")

    both = [(row, s) for row, s in zip(written, scores, strict=True) if s is not None]
    frauds = [row["label"] == "fraud" for row, _ in both]
    ours, theirs = [float(row["probability_fraud"]) for row, _ in both], [s for _, s in both]
    for figures, given in ((against["ours"], ours), (against, theirs)):
        assert figures["scored"] == 600
        assert figures["roc_auc"] == pytest.approx(metrics.roc_auc_score(frauds, given), abs=1e-4)
        assert [point["rate"] for point in figures["alert_rates"]] == [0.001, 0.005, 0.01, 0.05]
    loss = pytest.approx(metrics.log_loss(frauds, theirs)) if scale == 1 else None
    assert against["log_loss"] == loss

    text = run("evaluate", path, "--label=outcome", "--against=theirs").stdout
    assert re.search(rf"theirs +{against['roc_auc']:.1%} +{against['average_precision']:.1%}", text)
    assert re.search(rf"5.0%  theirs +30 .* {against['alert_rates'][3]['recall']:.1%}", text)
    assert all(part in plot.read_text() for part in ("theirs", "against recall", "Calibration"))


def test_scores_of_the_other_class_are_doubted(tmp_path):
    path = save(tmp_path / "data.csv", as_csv([r | {"safety": -r["heat"]} for r in ROWS[:200]]))
    (warning,) = report(path, "--against=safety")["warnings"]
    assert "--positive-class" in warning
    assert report(path, "--against=safety", "--positive-class=ok")["against"]["roc_auc"] > 0.9
