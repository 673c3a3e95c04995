"""`stream-elm evaluate`, from its flags to its report and its files."""

import csv
import gzip
import json
import os
import pty
import re
import stat
import subprocess
import sys
from contextlib import suppress
from datetime import datetime, timedelta

import matplotlib.image
import pytest
from river import dummy, evaluate, forest, metrics, tree
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import stream_elm
from stream_elm import StarELMClassifier
from tests.support.files import as_csv, as_json_lines, payments, refusal, report, run, save
from tests.support.serve import COMMAND

ROWS = payments(1_500)
DROP = ("--drop=amount,city", "--after=1000")
NOMINAL = {"nominal_attributes": ["city"]}


@pytest.fixture
def long_file(tmp_path):
    return save(tmp_path / "payments.csv", as_csv(ROWS))


@pytest.fixture
def short_file(tmp_path):
    return save(tmp_path / "payments.csv", as_csv(ROWS[:100]))


def pairs(rows):
    left_out = ("id", "outcome")
    return [
        ({k: v for k, v in row.items() if v is not None and k not in left_out}, row["outcome"])
        for row in rows
    ]


def new_metrics():
    return metrics.Accuracy() + metrics.BalancedAccuracy() + metrics.MacroF1()


def assert_figures(found, expected):
    figures = [found[key] for key in ("accuracy", "balanced_accuracy", "macro_f1")]
    assert figures == pytest.approx([metric.get() for metric in expected], abs=1e-12)


def rivers_figures(model, rows, delay):
    """River counts a label that precedes the next row as one row late."""
    return evaluate.progressive_val_score(pairs(rows), model, new_metrics(), delay=delay + 1)


def plain_loop(model, stream):
    """Each row's label, prediction and calibrated probability of fraud."""
    answers = []
    for n, (x, y) in enumerate(stream):
        model.observe_one(x)
        answers.append((y, model.predict_one(x), model.calibrated_proba_one(x).get("fraud", 0)))
        if n >= model.label_delay and stream[n - model.label_delay][1] is not None:
            model.learn_one(*stream[n - model.label_delay])
    return answers


def scored(answers):
    figures = new_metrics()
    for label, prediction, _ in answers:
        if label is not None and prediction is not None:
            figures.update(label, prediction)
    return figures


def predictions_in(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_figures_are_those_of_rivers_evaluator(long_file):
    found = report(long_file, "--seed=3", "--n-hidden=64", "--objective=f1")
    model = StarELMClassifier(seed=3, n_hidden=64, objective="f1", observe_on_predict=True)
    assert_figures(found, rivers_figures(model, ROWS, 0))
    assert (found["rows"], found["scored"], found["warnings"]) == (1_500, 1_499, [])
    assert found["importances"] == pytest.approx(model.feature_importances)
    assert next(iter(found["importances"])) == "heat"


@pytest.mark.parametrize("delay", [0, 1, 200])
def test_each_answer_is_that_of_a_plain_loop(tmp_path, delay):
    rows = [row | {"outcome": None} if row["id"] % 10 == 3 else row for row in ROWS]
    stream = pairs(rows)
    for x, _ in stream[1_000:]:
        del x["amount"], x["city"]
    answers = plain_loop(StarELMClassifier(seed=1, label_delay=delay), stream)

    path, written = save(tmp_path / "data.csv", as_csv(rows)), tmp_path / "answers.csv"
    found = report(path, f"--delay={delay}", *DROP, f"--predictions={written}")

    assert [row["prediction"] or None for row in predictions_in(written)] == [a[1] for a in answers]
    assert (found["rows"], found["labelled"], found["label_delay"]) == (1_500, 1_350, delay)
    assert_figures(found, scored(answers))
    assert_figures(found["before_drop"], scored(answers[:1_000]))
    assert_figures(found["after_drop"], scored(answers[1_000:]))

    labels, predictions, shares = zip(*(a for a in answers if None not in a), strict=True)
    expected = average_precision_score(labels, shares, pos_label="fraud")
    assert found["positive_class"] == "fraud"
    assert found["average_precision"] == pytest.approx(expected)
    frauds = [label == "fraud" for label in labels]
    assert found["roc_auc"] == pytest.approx(roc_auc_score(frauds, shares))
    assert found["log_loss"] == pytest.approx(log_loss(frauds, shares))
    for each in found["classes"]:
        right = sum(y == p == each["class"] for y, p in zip(labels, predictions, strict=True))
        assert each["precision"] == right / predictions.count(each["class"])
        assert each["recall"] == right / labels.count(each["class"])

    merges = [change for change in found["changes"] if change["kind"] == "merge"]
    assert sorted(name for merge in merges for name in merge["attributes"]) == ["amount", "city"]
    assert all(1_000 < merge["row"] < 1_100 for merge in merges)


@pytest.mark.parametrize("delay", [0, 20])
def test_the_peers_and_the_baselines_are_scored_as_river_scores_them(tmp_path, delay):
    rows = ROWS[:400]
    found = report(save(tmp_path / "data.csv", as_csv(rows)), "--compare", f"--delay={delay}")
    adaptive, hoeffding, linear = found["compared"]
    assert_figures(adaptive, rivers_figures(forest.ARFClassifier(seed=1, **NOMINAL), rows, delay))
    assert_figures(hoeffding, rivers_figures(tree.HoeffdingTreeClassifier(**NOMINAL), rows, delay))
    previous, majority = found["baselines"]["previous_label"], found["baselines"]["majority_class"]
    assert_figures(previous, rivers_figures(dummy.NoChangeClassifier(), rows, delay))
    commonest = rivers_figures(dummy.PriorClassifier(), rows, delay)[0].get()
    assert majority["accuracy"] == pytest.approx(commonest, abs=0.01)  # They break ties apart.
    assert linear["accuracy"] > majority["accuracy"] + 0.05
    assert found["warnings"] == []


def test_the_peers_are_not_tripped_by_numbers_as_text_or_by_dates(short_file, tmp_path):
    rows = [row | {"heat": str(row["heat"]), "day": f"{row['id']}-03-01"} for row in ROWS[:100]]
    found = report(save(tmp_path / "data.jsonl", as_json_lines(rows)), "--compare")
    assert found["compared"] == report(short_file, "--compare")["compared"]


def test_labels_arrive_at_their_own_times(tmp_path):
    start = datetime(2026, 3, 1)
    waits = [timedelta(minutes=n * 37 % 90, seconds=1 + n / 10) for n in range(300)]
    moments = [start + timedelta(minutes=n) for n in range(300)]
    rows = [
        row | {"at": at.isoformat(), "known": (at + wait).isoformat() + "Z"}
        for row, at, wait in zip(ROWS, moments, waits, strict=False)
    ]
    found = report(
        save(tmp_path / "data.csv", as_csv(rows)), "--event-time=at", "--label-time=known"
    )
    stream = [({"at": at, "wait": wait}, row["outcome"]) for row, at, wait in
              zip(rows, moments, waits, strict=True)]  # fmt: skip
    expected = evaluate.progressive_val_score(
        stream, dummy.NoChangeClassifier(), new_metrics(), moment="at", delay="wait"
    )
    assert_figures(found["baselines"]["previous_label"], expected)
    assert 30 < found["label_delay"] < 60
    assert not {"at", "known"} & found["importances"].keys()
    assert found["warnings"] == []


def test_a_drift_is_reported_with_its_row(tmp_path):
    flipped = {"ok": "fraud", "fraud": "ok"}
    rows = ROWS + [row | {"outcome": flipped[row["outcome"]]} for row in ROWS[:500]]
    found = report(save(tmp_path / "data.jsonl", as_json_lines(rows)))
    assert any(c["kind"] == "drift" and 1_500 < c["row"] < 1_900 for c in found["changes"])


def test_standard_input_gives_the_files_report(short_file):
    command = [*COMMAND, "evaluate", "-", "--label=outcome", "--json"]
    piped = gzip.compress(as_json_lines(ROWS[:100]).encode())
    result = subprocess.run(command, input=piped, capture_output=True, check=True)
    assert (json.loads(result.stdout), result.stderr) == (report(short_file), b"")


def test_the_config_file_of_serve_sets_the_same_things(short_file, tmp_path):
    config = 'events_label_field = "outcome"\nignore = ["heat"]\nseed = 5\nevents_topic = "in"\n'
    result = run("evaluate", short_file, "--json", "--config", save(tmp_path / "s.toml", config))
    flags = ("--label=outcome", "--ignore=heat", "--seed=5")
    assert result.stdout == run("evaluate", short_file, "--json", *flags).stdout
    assert '"amount"' in result.stdout
    assert '"heat"' not in result.stdout


def test_the_tables_hold_the_figures_and_users_text_stays_text(tmp_path):
    name = "[red]heat\x1b[2J"
    path = save(tmp_path / "data.csv", as_csv(ROWS).replace("heat", name))
    found, text = report(path, *DROP), run("evaluate", path, "--label=outcome", *DROP).stdout
    keys = ("accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "average_precision")
    assert re.search("Star-ELM +" + " +".join(f"{found[key]:.1%}" for key in keys), text)
    fraud = found["classes"][1]
    assert re.search(rf"fraud \(positive\) +\d+ +{fraud['precision']:.1%} +", text)
    assert re.search(r"merge +1,0\d\d +lost (amount|city)", text)
    assert all(part in text for part in ("Previous label", "Majority class", "After the drop"))
    assert r"[red]heat\x1b[2J" in text
    assert "\x1b" not in text


def test_a_loss_to_the_majority_in_plain_accuracy_is_explained(tmp_path):
    rows = [{"heat": row["heat"], "label": row["heat"] > 5 and row["id"] % 5 == 0} for row in ROWS]
    path = save(tmp_path / "data.csv", as_csv(rows))
    assert "--objective accuracy" in run("evaluate", path).stdout
    assert "--objective accuracy" not in run("evaluate", path, "--objective=accuracy").stdout


def test_a_saved_model_loads_and_continues(short_file, tmp_path):
    saved = tmp_path / "model.elm"
    report(short_file, f"--save={saved}")
    model = StarELMClassifier(seed=1)
    plain_loop(model, pairs(ROWS[:100]))
    x, _ = pairs(ROWS)[100]
    assert stream_elm.load(saved).predict_proba_one(x) == model.predict_proba_one(x)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600

    rest = save(tmp_path / "rest.csv", as_csv(ROWS[100:200]))
    expected = scored(plain_loop(model, pairs(ROWS[100:200])))
    assert_figures(report(rest, f"--initial-model={saved}"), expected)


def test_a_river_classifier_can_be_evaluated_drawn_and_saved(short_file, tmp_path):
    saved, plot = tmp_path / "tree.pickle", tmp_path / "tree.svg"
    flags = (
        "--classifier=river.tree.HoeffdingTreeClassifier",
        '--classifier-arg=nominal_attributes=["city"]',
        "--allow-pickle",
    )
    found = report(short_file, *flags, f"--save={saved}", f"--plot={plot}")
    assert_figures(found, rivers_figures(tree.HoeffdingTreeClassifier(**NOMINAL), ROWS[:100], 0))
    assert "HoeffdingTreeClassifier" in plot.read_text()
    assert report(short_file, *flags, f"--initial-model={saved}")["scored"] == 100


def test_no_text_in_the_predictions_can_start_a_formula(tmp_path):
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "x;=1+1", "x\t=1+1", 'x\n"=1+1', "plain"]
    rows = [{"id": text, "a": n, "outcome": text} for n, text in enumerate(texts)]
    written = tmp_path / "answers.csv"
    report(save(tmp_path / "data", as_json_lines(rows * 2)), f"--predictions={written}")
    found = predictions_in(written)
    assert [row["id"] for row in found[:4]] == ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)"]
    assert not re.search(r'(^|[,;\t\n])"*[-+=@]', written.read_text())
    assert found[0]["prediction"] == found[0]["probability_plain"] == ""
    assert sum(map(float, list(found[-1].values())[4:])) == pytest.approx(1, abs=1e-4)


def test_the_plot_has_its_three_panels_and_marks_the_merge(tmp_path):
    path = save(tmp_path / "data.csv", as_csv(ROWS).replace("heat", r"$\heat_$"))
    report(path, "--drop=amount", "--after=1000", f"--plot={tmp_path / 'plot.svg'}")
    drawn = (tmp_path / "plot.svg").read_text()
    for text in ("accuracy over", "merge", "labelled fraud", "amount (lost)", r"$\heat_$"):
        assert text in drawn


@pytest.mark.parametrize("labels", ["a", "aaaa", "abcabcabc"])
def test_a_tiny_file_is_still_drawn(tmp_path, labels):
    rows = [{"x": n, "outcome": label} for n, label in enumerate(labels)]
    report(save(tmp_path / "data.csv", as_csv(rows)), f"--plot={tmp_path / 'plot.png'}")
    assert matplotlib.image.imread(tmp_path / "plot.png").std() > 0.01


@pytest.mark.parametrize(
    ("change", "flags", "expected"),
    [
        (lambda row: {"items": [{"a": 1}]}, [], "dropping the field 'items'"),
        (lambda row: {"label": 1}, [], "left out the column 'label'"),
        (lambda row: {"outcome": "ok"}, [], "every label is 'ok'"),
        (lambda row: {}, ["--ignore=haet"], "'haet', which matches no attribute"),
        (lambda row: {}, ["--delay=100"], "no answer could be scored"),
        (lambda row: {}, ["--drop=heat", "--after=100"], "nothing was dropped"),
        (lambda row: {}, ["--positive-class=fruad"], "no label is the positive class"),
        (
            lambda row: {"at": row["id"] % 50, "known": row["id"] % 50},
            ["--event-time=at", "--label-time=known"],
            "sort the file by --event-time",
        ),
    ],
)
def test_a_doubt_is_a_warning(tmp_path, change, flags, expected):
    path = save(tmp_path / "data", as_json_lines(row | change(row) for row in ROWS[:60]))
    (warning,) = report(path, *flags)["warnings"]
    assert expected in warning
    assert run("evaluate", path, "--label=outcome", *flags).stderr == f"Warning: {warning}\n"


def test_an_ignored_column_cannot_stop_the_run(tmp_path):
    path = save(tmp_path / "data.csv", as_csv(ROWS[:60]) + '7,"1,5",2,3,Oslo,True,ok\n')
    assert report(path, "--ignore=heat")["rows"] == 61


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--label=target"], "the choices are: id, heat, amount"),
        (["--label=amount"], "looks like a measurement"),
        (["--label=id"], "looks like an id"),
        (["--drop=haet"], "no column 'haet' for --drop"),
        (["--after=5"], "--after needs --drop"),
        (["--delay=-1"], "-1 is not in the range"),
        (["--label-time=visits"], "--event-time and --label-time go together"),
        (["--event-time=id", "--label-time=id", "--delay=1"], "give one"),
        (["--event-time=id", "--label-time=city"], "line 2: the column 'city' has"),
        (["--event-time=id", "--label-time=heat"], "is before its event's"),
        (["--event-time=id", "--label-time=id", "--shuffle"], "give one"),
        (["--against=city"], "line 2: the column 'city' has"),
        (["--freeze"], "needs --initial-model"),
        (["--ignore=*"], "leave no column to learn from"),
        (["--encoding=klingon"], "not a text encoding"),
        (["--predictions=payments.csv"], "would overwrite the data file"),
        (["--predictions=out", "--save=out"], "would overwrite --save"),
        (["--save=nowhere/model.elm"], "cannot write in nowhere"),
        (["--plot=plot.bmp"], ".png, .svg, .pdf"),
        (["--initial-model=payments.csv"], "cannot load payments.csv"),
        (["--classifier=river.tree.Nothing"], "cannot make the classifier"),
        (["--classifier=river.tree.HoeffdingTreeClassifier", "--save=m"], "--allow-pickle"),
    ],
)
def test_an_error_is_one_line(short_file, monkeypatch, flags, expected):
    monkeypatch.chdir(short_file.parent)
    assert expected in refusal("evaluate", short_file, "--label=outcome", *flags)
    assert [path.name for path in short_file.parent.iterdir()] == ["payments.csv"]


def test_a_file_that_is_absent_or_has_no_labels_is_an_error(tmp_path):
    assert "No such file" in refusal("evaluate", tmp_path / "absent.csv")
    assert "Is a directory" in refusal("evaluate", tmp_path)
    assert "has a label" in refusal("evaluate", save(tmp_path / "data", "a,label\n1,\n2,\n"))


def test_a_fault_late_in_the_file_leaves_earlier_outputs_alone(tmp_path):
    path, kept = (
        save(tmp_path / "data", as_csv(ROWS[:1_100]) + "7,1\n"),
        save(tmp_path / "k", "old"),
    )
    assert "line 1102" in refusal("evaluate", path, "--label=outcome", f"--predictions={kept}")
    assert kept.read_text() == "old"


def test_a_missing_extra_is_named(short_file, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "[plot]" in refusal("evaluate", short_file, f"--plot={tmp_path / 'plot.png'}")


def test_a_terminal_gets_a_progress_bar_even_in_an_ascii_locale(tmp_path):
    path = save(tmp_path / "data.csv", as_csv(ROWS[:100]).replace("heat", "Wärme"))
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    command = [*COMMAND, "evaluate", path, "--label=outcome"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as child:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
        assert rb"W\xe4rme" in child.stdout.read()
    assert child.returncode == 0
    assert re.search(rb"100%.* \d+ rows", shown)


@pytest.mark.parametrize("command", ["evaluate", "replay", "demo"])
def test_help_imports_nothing_slow(command):
    arguments = [sys.executable, "-X", "importtime", *COMMAND[1:], command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "Usage:" in result.stdout
    assert "click" in imported
    assert not imported & {"numpy", "river", "pyarrow", "kafka", "rich", "matplotlib"}
