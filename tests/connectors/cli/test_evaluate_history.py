"""`evaluate` with history: its answers, its clock, and what it and `inspect` say of them."""

import json
from datetime import datetime

import pytest

import stream_elm
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event
from connectors.pipeline.settings import ModelSettings
from stream_elm import StarELMClassifier
from tests.support.files import answers, as_csv, as_json_lines, report, run, save
from tests.support.takeovers import payment

PAYMENTS = [payment(number) for number in range(1_500)]
ROWS = [row | {"outcome": label} for row, label in PAYMENTS]
SMALL = "--n-hidden=16"
TIMES = ("--event-time=at", "--label-time=known")


def with_label_times(rows, write=lambda text: text):
    return [row | {"at": write(row["at"]), "known": write(row["at"])} for row in rows]


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


@pytest.mark.parametrize("delay", [0, 100])
@pytest.mark.parametrize(
    ("flags", "settings"),
    [((), {}), (("--clock=at",), {"clock": "at"}), (("--no-history",), {"history": False})],
    ids=["default", "named clock", "off"],
)
def test_each_answer_is_that_of_a_loop_that_observes(tmp_path, delay, flags, settings):
    # The last rows hold only a number, and are observed all the same.
    stream = PAYMENTS[:1_300] + [({"amount": x["amount"]}, y) for x, y in PAYMENTS[1_300:]]
    model = StarELMClassifier(seed=1, n_hidden=16, label_delay=delay, **settings)
    expected = []
    for number, (x, _) in enumerate(stream):
        model.observe_one(x)
        expected.append(model.calibrated_proba_one(x).get("fraud", 0))
        if number >= delay:
            model.learn_one(*stream[number - delay])

    path = save(tmp_path / "data", as_json_lines(x | {"outcome": y} for x, y in stream))
    _, written = answers(path, SMALL, f"--delay={delay}", *flags)
    chances = [float(row["probability_fraud"] or 0) for row in written]
    assert chances == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("flags", [(), ("--default-label=ok", "--delay=100")])
def test_history_finds_what_the_rows_alone_do_not_show(tmp_path, flags):
    path = save(tmp_path / "data", as_csv(ROWS))
    on = report(path, SMALL, *flags)
    off = report(path, SMALL, *flags, "--no-history")
    assert on["roc_auc"] > off["roc_auc"] + 0.1
    assert (on["history"]["clock"], on["history"]["events"]) == ("at", len(ROWS))
    assert off["history"] == {"enabled": False, "events": 0, "clock": None, "used": [], "kept": []}


@pytest.mark.parametrize(
    "write",
    [str, seconds, lambda text: seconds(text) * 1_000, lambda text: seconds(text) * 10**9],
    ids=["ISO", "seconds", "milliseconds", "nanoseconds"],
)
def test_the_event_time_is_the_clock_here_and_in_the_service(tmp_path, write):
    saved = tmp_path / "model.elm"
    path = save(tmp_path / "data", as_csv(with_label_times(ROWS[:400], write)))
    found = report(path, SMALL, *TIMES, f"--save={saved}")
    assert (found["history"]["clock"], found["warnings"]) == ("at", [])
    assert "at" not in found["attribute_kinds"]

    last, _ = PAYMENTS[399]
    later = last | {"at": write(PAYMENTS[404][0]["at"])}
    service = Pipeline(ModelSettings(initial_model=saved))
    model = service.learner.model
    (values,) = model.history_values(model.reader.row(later))
    assert values["account: seconds since its last event"] == pytest.approx(300, rel=0.01)
    service.answer([Event(1, later, 0)])
    assert model.describe().history.clock == "at"


def test_a_renamed_event_time_is_the_clock_by_its_new_name(tmp_path):
    saved = tmp_path / "model.elm"
    path = save(tmp_path / "data", as_csv(with_label_times(ROWS[:100])))
    report(path, SMALL, *TIMES, "--rename=at=paid", f"--save={saved}")
    assert stream_elm.load(saved).clock == "paid"


def test_a_named_clock_comes_before_the_event_time(tmp_path):
    rows = [row | {"sent": seconds(row["at"])} for row in with_label_times(ROWS[:100])]
    found = report(save(tmp_path / "data", as_csv(rows)), SMALL, *TIMES, "--clock=sent")
    assert (found["history"]["clock"], found["warnings"]) == ("sent", [])


@pytest.mark.parametrize("clock", ["paid_at", "account"])
def test_a_clock_that_no_row_has_is_named(tmp_path, clock):
    path = save(tmp_path / "data", as_csv(ROWS[:100]))
    warning = report(path, SMALL, f"--clock={clock}")["warnings"][-1]
    assert warning.startswith(f"no row has a time in '{clock}'")


def test_a_file_out_of_order_is_doubted_only_while_history_is_on(tmp_path):
    path = save(tmp_path / "data", as_csv(ROWS[99::-1]))
    (warning,) = report(path, SMALL)["warnings"]
    assert warning.startswith("the file is not in order of 'at'")
    assert report(path, SMALL, "--no-history")["warnings"] == []


def test_evaluate_and_inspect_list_the_groups_with_names_as_plain_text(tmp_path):
    saved = tmp_path / "model.elm"
    path = save(tmp_path / "data", as_csv(ROWS))
    flags = (SMALL, "--rename=device=[red]de\x1b[2Jvice", "--rename=at=[b]a\x1bt")
    evaluated = run("evaluate", path, "--label=outcome", *flags, f"--save={saved}").stdout
    history = json.loads(run("inspect", saved, "--json").stdout)["model"]["history"]

    assert history == report(path, *flags)["history"]
    assert any("[red]de\x1b[2Jvice" in title for title in history["used"])
    assert set(history["used"]) <= set(history["kept"])
    for text in (evaluated, run("inspect", saved).stdout):
        assert "\x1b" not in text
        assert f"uses {len(history['used'])}. Its clock is '[b]a\\x1bt'." in text
        assert all(title.replace("\x1b", "\\x1b") in text for title in history["used"])


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--no-history", "History is off."),
        ("--include=amount", "The model uses no history: it has observed no key"),
        ("--ignore=at", "and the model uses none. It has no clock"),
    ],
)
def test_they_say_so_when_no_history_is_used(tmp_path, flag, words):
    saved = tmp_path / "model.elm"
    path = save(tmp_path / "data", as_csv(ROWS[:100]))
    assert words in run("evaluate", path, "--label=outcome", flag, f"--save={saved}").stdout
    assert words in " ".join(run("inspect", saved).stdout.split())


def test_a_river_classifier_has_no_history_to_report(tmp_path):
    path = save(tmp_path / "data", as_csv(with_label_times(ROWS[:50])))
    assert report(path, *TIMES, "--classifier=river.dummy.PriorClassifier")["history"] is None
