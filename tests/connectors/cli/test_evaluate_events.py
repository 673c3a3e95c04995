"""Ids, text, times, lists and vectors in a file reach the model as they do in Python."""

import random
import re
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from stream_elm import StarELMClassifier
from tests.support.files import answers, as_csv, as_json_lines, report, run, save

FLAGS = ("--nominal-attributes=shop", "--time-attributes=opened")
KINDS = {"at": "time", "opened": "time", "shop": "key", "note": "text", "amount": "number"}
LISTS = {"tags": "set", "place": "vector"}


def events(count=1_200):
    """A few of the shops decide the outcome."""
    rng = random.Random(1)
    words = [f"{first}{second}" for first in "bcdfg" for second in ("at", "ip", "un", "ell")]
    return [
        {
            "at": (datetime(2026, 3, 1) + timedelta(minutes=7 * n)).isoformat(),
            "opened": 1_700_000_000 + rng.randrange(10**7),
            "shop": (shop := rng.randrange(200)),
            "note": " ".join(rng.sample(words, 5)),
            "amount": round(rng.lognormvariate(3, 1), 2),
            "tags": rng.sample(words, 2),
            "place": [round(rng.random(), 3) for _ in range(3)],
            "outcome": "fraud" if rng.random() < (0.8 if shop % 7 == 0 else 0.02) else "ok",
        }
        for n in range(count)
    ]


ROWS = events()


def without(rows, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


def written_chances(path, *flags):
    found, written = answers(path, *flags)
    return found, pytest.approx([float(r["probability_fraud"] or 0) for r in written], rel=1e-4)


def parquet(path, rows):
    table = pa.Table.from_pylist(rows)
    table = table.set_column(0, "at", table["at"].cast(pa.timestamp("ns")))
    pq.write_table(table.set_column(2, "shop", table["shop"].dictionary_encode()), path)
    return path


@pytest.mark.parametrize(
    ("write", "flags", "lists", "delay"),
    [
        (lambda path, rows: save(path, as_csv(rows)), FLAGS, {}, 0),
        (lambda path, rows: save(path, as_json_lines(rows)), FLAGS, LISTS, 50),
        (parquet, FLAGS[1:], LISTS, 200),
    ],
    ids=["csv", "jsonl", "parquet"],
)
def test_each_answer_is_that_of_a_plain_loop(tmp_path, write, flags, lists, delay):
    rows = ROWS if lists else without(ROWS, *LISTS)
    model = StarELMClassifier(
        seed=1, label_delay=delay, nominal_attributes=["shop"], time_attributes=["opened"]
    )
    expected, attributes = [], without(rows, "outcome")
    for n, x in enumerate(attributes):
        model.observe_one(x)
        expected.append(model.calibrated_proba_one(x).get("fraud", 0))
        if n >= delay:
            model.learn_one(attributes[n - delay], rows[n - delay]["outcome"])

    found, chances = written_chances(write(tmp_path / "data", rows), *flags, f"--delay={delay}")
    assert expected == chances
    assert (found["attribute_kinds"], found["warnings"]) == (KINDS | lists, [])


def test_unnamed_ids_and_times_are_shown_as_numbers_and_doubted(tmp_path):
    path = save(tmp_path / "data", as_csv(without(ROWS, *LISTS)))
    result = run("evaluate", path, "--label=outcome")
    assert re.search(r"shop +number", result.stdout)
    assert re.search(r"'opened' .* --time-attributes\n.*'shop' .* --nominal-attr", result.stderr)


def test_chargebacks_get_the_answers_that_the_service_gives(tmp_path):
    rows = [
        row | {"at": n + 1, "known": n + 1.5 + n % 70, "outcome": row["outcome"].replace("ok", "")}
        for n, row in enumerate(without(ROWS[:600], "opened", *LISTS))
    ]
    flags = ("--event-time=at", "--label-time=known", "--default-label=ok", "--label-wait=99.75s")
    path = save(tmp_path / "data", as_csv(rows))
    _, chances = written_chances(path, FLAGS[0], "--clock=at", *flags)

    model = ModelSettings(seed=1, nominal_attributes=("shop",), clock="at")
    service = Pipeline(model, PipelineSettings(label_wait=99.75, default_label="ok"))
    labels = [Label(r["at"], "fraud", int(r["known"] * 1000)) for r in rows if r["outcome"]]
    expected = []
    for row, x in zip(rows, without(rows, "known", "outcome"), strict=True):
        now = row["at"] * 1000
        service.learn([label for label in labels if label.timestamp == now - 500])
        service.learn([Label("of no event", "ok", now)] * 5)  # One message cannot move its clock.
        service.advance([now])
        (prediction,) = service.answer([Event(row["at"], x, now)])
        expected.append(prediction.probabilities.get("fraud", 0))
        service.learn()
    assert expected == chances


def test_the_event_time_is_an_attribute_only_when_named(tmp_path):
    path = save(tmp_path / "data", as_csv([r | {"known": r["at"]} for r in ROWS[:100]]))
    flags = ("--event-time=at", "--label-time=known")
    assert "at" not in report(path, *flags)["attribute_kinds"]
    assert report(path, *flags, "--time-attributes=at")["attribute_kinds"]["at"] == "time"
