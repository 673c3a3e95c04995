import logging
import pickle
import random
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from connectors.pipeline.monitors.attributes import GONE_AFTER, MAX_ATTRIBUTES
from connectors.pipeline.monitors.monitors import Monitors
from connectors.pipeline.monitors.outcomes import MAX_CLASSES, RECENT_LABELS
from stream_elm.serving import Reader
from tests.support.metrics import answer


def rows(count, seed=0, shift=0, **fixed):
    rng = random.Random(seed)
    return [
        {"a": rng.gauss(shift, 1), "b": rng.random(), "colour": rng.choice("rgb"), **fixed}
        for _ in range(count)
    ]


def serve(monitors, events, batch=250):
    for start in range(0, len(events), batch):
        part = events[start : start + batch]
        answer(monitors, part, [row.get("a", 0) > 0 for row in part])
    return monitors


def test_before_any_label_there_are_no_figures_and_no_none_class():
    monitors = Monitors()
    blank = SimpleNamespace(classes=[], decisions=[None] * 3, probabilities=np.zeros((3, 0)))
    marks = monitors.answered(Reader().rows(rows(3)), blank)
    monitors.scored(["a"], [None], [None], marks[:1])
    report = monitors.report()
    assert (report.recent.accuracy, report.baseline_accuracy) == (None, None)
    assert (report.overall.classes, report.predictions) == ({}, {})
    assert monitors.last_label == "a"


def test_recent_figures_forget_and_overall_ones_do_not():
    monitors = Monitors()
    monitors.scored(*zip(*[("a", "b", "a")] * RECENT_LABELS, strict=True))
    monitors.scored(*zip(*[("a", "a", "b")] * 750, strict=True))
    report = monitors.report()
    assert (report.recent.accuracy, report.baseline_accuracy) == (0.75, 0.25)
    assert report.overall.accuracy == 750 / 1750


@pytest.mark.parametrize("named", [None, "true"])
def test_labels_for_positives_only_give_no_flattering_figure_and_name_the_flag(named, caplog):
    monitors = serve(Monitors(named), rows(1000))
    monitors.scored([True] * 40, [True] * 40, [True] * 40)
    report = monitors.report()
    assert (report.recent.balanced_accuracy, report.baseline_accuracy) == (None, None)
    assert report.ranking is None
    assert "--default-label" in caplog.text


def test_waiting_for_the_first_label_of_a_rare_class_draws_no_warning(caplog):
    monitors = serve(Monitors(True), rows(1000))
    monitors.scored([False] * 300, [False] * 300, [False] * 300)
    assert monitors.report().recent.balanced_accuracy is None
    assert not caplog.records


def test_ids_sent_as_labels_do_not_pile_up_or_push_out_a_real_class():
    monitors = Monitors()
    for part in range(10):
        labels = ["real"] * 10 + [f"id-{part}-{n}" for n in range(500)]
        monitors.scored(labels, ["real"] * 510, labels)
    classes = monitors.report().overall.classes
    assert len(classes) <= MAX_CLASSES
    assert (classes["real"].labelled, classes["real"].correct) == (100, 100)


def test_totals_take_in_what_a_sample_left_out():
    monitors = Monitors()
    monitors.scored(["a"], ["a"], ["b"])
    monitors.tally({"a": 7, None: 1}, {("a", "a"): 2, ("b", "a"): 1})
    report = monitors.report()
    assert (report.predictions, report.overall.accuracy, report.recent.rows) == ({"a": 7}, 0.75, 1)


def test_times_are_not_watched():
    events = [{"at": f"2025-01-01T{n // 60 % 24:02}:{n % 60:02}:00Z", "a": n} for n in range(1000)]
    assert list(serve(Monitors(), events).report().attribute_drift) == ["a"]


def test_forgetting_an_attribute_drops_its_values():
    secret = np.float64(1234.5).tobytes()
    monitors = serve(Monitors(), rows(1200, card=1234.5))
    assert secret in monitors.dump()["monitors"]
    monitors.forget_attribute("card")
    assert secret not in monitors.dump()["monitors"]
    assert msgspec.msgpack.encode(1234.5) not in monitors.dump()["monitors"]


def test_drift_and_a_stuck_sensor_are_named_with_no_label_at_all(caplog):
    caplog.set_level(logging.INFO)
    monitors = serve(Monitors(), rows(5000))
    assert not caplog.messages

    report = serve(monitors, rows(1000, seed=1, shift=1.5)).report()
    assert [name for name, drift in report.attribute_drift.items() if drift.drifting] == ["a"]
    assert report.prediction_drift.drifting
    assert not report.stuck

    assert serve(monitors, rows(100, seed=2, b=0.5)).report().stuck == {"b"}
    assert "attribute 'a' is drifting" in caplog.text
    assert "the predictions are drifting" in caplog.text
    assert "attribute 'b' has been stuck" in caplog.text


def test_batch_size_does_not_change_the_report():
    events = rows(3200) + rows(1100, seed=1, shift=2)
    one, *others = (serve(Monitors(), events, batch).report() for batch in (1, 37, 5000))
    assert others == [one, one]


def test_key_order_does_not_change_the_report():
    events, rng = rows(1500), random.Random(0)
    shuffled = [dict(rng.sample(list(row.items()), len(row))) for row in events]
    assert serve(Monitors(), shuffled).report() == serve(Monitors(), events).report()


def test_a_vanished_attribute_is_not_left_drifting():
    monitors = serve(Monitors(), rows(4000) + rows(1000, shift=3))
    report = serve(monitors, [{"b": row["b"]} for row in rows(GONE_AFTER)]).report()
    assert list(report.attribute_drift) == ["b"]


def test_ever_new_names_take_flat_memory_and_do_not_lock_out_a_real_one():
    monitors, sizes = Monitors(), []
    for part in range(3):
        serve(monitors, [{f"name-{part}-{n:05}": n} for n in range(6000)])
        sizes.append(len(monitors.dump()["monitors"]))
    assert max(sizes) < 1.1 * sizes[0]

    serve(monitors, [{f"junk-{n}": n, "real": n % 7} for n in range(GONE_AFTER + 2000)])
    watched = monitors.report().attribute_drift
    assert watched["real"].score is not None
    assert len(watched) <= MAX_ATTRIBUTES


def test_nothing_piles_up_when_nobody_asks_for_a_report():
    monitors, sizes = Monitors(), []
    for _ in range(3):
        serve(monitors, rows(8000))
        monitors.scored([True] * 5000, [True] * 5000, [True] * 5000)
        sizes.append(len(pickle.dumps(monitors)))
    assert max(sizes) < 1.01 * sizes[0]
