import logging
import pickle
import random

from connectors.pipeline.monitors.attributes import GONE_AFTER, MAX_ATTRIBUTES
from connectors.pipeline.monitors.monitors import RECENT_LABELS, Monitors


def rows(count, seed=0, shift=0, **fixed):
    rng = random.Random(seed)
    return [
        {"a": rng.gauss(shift, 1), "b": rng.random(), "colour": rng.choice("rgb"), **fixed}
        for _ in range(count)
    ]


def serve(monitors, events, batch=250):
    for start in range(0, len(events), batch):
        part = events[start : start + batch]
        monitors.served(part, [row.get("a", 0) > 0 for row in part])
    return monitors


def test_before_any_label_there_are_no_figures_and_no_none_class():
    monitors = Monitors()
    monitors.served(rows(3), [None] * 3)
    monitors.scored(["a"], [None], [None])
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


def test_restored_monitors_go_on_exactly_and_classes_keep_their_type():
    original = serve(Monitors(), rows(3333))
    original.scored([True, "x", 2.5], [True, 7, 2.5], [None, True, "x"])
    restored = Monitors.loads(original.dumps())
    later = rows(2000, seed=1, shift=1)
    assert serve(restored, later).report() == serve(original, later).report()
    assert list(map(repr, restored.report().overall.classes)) == ["True", "'x'", "2.5", "7"]
    assert restored.last_label == 2.5


def test_a_vanished_attribute_is_not_left_drifting():
    monitors = serve(Monitors(), rows(4000) + rows(1000, shift=3))
    report = serve(monitors, [{"b": row["b"]} for row in rows(GONE_AFTER)]).report()
    assert list(report.attribute_drift) == ["b"]


def test_ever_new_names_take_flat_memory_and_do_not_lock_out_a_real_one():
    monitors, sizes = Monitors(), []
    for part in range(5):
        serve(monitors, [{f"name-{part}-{n:05}": n} for n in range(20_000)])
        sizes.append(len(monitors.dumps()))
    assert max(sizes) < 1.1 * sizes[0]

    serve(monitors, [{f"junk-{n}": n, "real": n % 7} for n in range(GONE_AFTER + 2000)])
    watched = monitors.report().attribute_drift
    assert watched["real"].score is not None
    assert len(watched) <= MAX_ATTRIBUTES


def test_nothing_piles_up_when_nobody_asks_for_a_report():
    monitors, sizes = Monitors(), []
    for _ in range(3):
        serve(monitors, rows(10_000))
        monitors.scored([True] * 5000, [True] * 5000, [True] * 5000)
        sizes.append(len(pickle.dumps(monitors)))
    assert max(sizes) < 1.01 * sizes[0]
