"""An attribute that is absent and then returns is back to its old accuracy at once."""

from concurrent.futures import Executor

import numpy as np
import pytest

from stream_elm.serving import model_of
from tests.support.late import LateLabels
from tests.support.rows import (
    answers,
    changed,
    held_out,
    learn,
    observe,
    reloaded,
    saved,
    small,
    stream,
    without,
)

pytestmark = pytest.mark.lengthy

SENSORS = ("heat", "shake", "flow", "hum", "load", "draw")


def readings(count, machines=40):
    """Each machine has its own normal. It fails when `heat` is high for it, or has been rising."""
    rng = np.random.default_rng(0)
    normal = rng.normal(0, 3, (machines, len(SENSORS))) + 10 * np.arange(2, 2 + len(SENSORS))
    wear = np.zeros(machines)
    rows = []
    for n in range(count):
        machine = n % machines
        wear[machine] = 0.9 * wear[machine] + rng.normal(0, 0.44)
        values = normal[machine] + rng.normal(0, 0.6, len(SENSORS))
        values[0] += wear[machine]
        x = {"machine": f"m{machine}", **dict(zip(SENSORS, values.tolist(), strict=True))}
        rows.append((x, bool(wear[machine] > 1.3)))
    return rows


def curved(count, seed=0):
    """Only the hidden nodes and the memory can learn this."""
    return stream(count, seed, rule=lambda x: bool(x["a"] * x["b"] + x["c"] / 2 > 0))


def coloured(count):
    """The category `colour` says whether a high `a` or a low one is bad."""
    rows = stream(count, rule=lambda x: bool((x["a"] > 1) if x["b"] > 0 else (x["a"] < -1)))
    return changed(rows, lambda x: {"colour": "red" if x.pop("b") > 0 else "blue"} | x)


class WhenDue(Executor):
    def submit(self, work):
        """The model must then do the work itself, when it is due."""


def kinds_of_changes(model):
    return [change.kind for change in model_of(model).changes()]


def with_and_without_gap(rows, name, gap, after, delay, observes=True, background=False):
    """Return the outcomes of the last `after` rows: with no gap before them, and with one."""
    end = len(rows) - after
    untouched = LateLabels(small(label_delay=delay), observes)
    untouched.run(rows[: end - gap])
    interrupted = untouched.fork()
    if background:
        for each in (untouched, interrupted):
            model_of(each.classifier).rebuild_in_background(WhenDue(), lag=1000)
    untouched.run(rows[end - gap : end])
    interrupted.run(without(rows[end - gap : end], name))
    return untouched.run(rows[end:]), interrupted.run(rows[end:])


STREAMS = {"a": curved, "colour": coloured, "heat": readings, "machine": readings}


@pytest.mark.slow
@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize(
    ("gap", "delay", "background"),
    [(100, 1000, True), (2000, 1000, False), (10_000, 0, False), (10_000, 1000, True)],
)
def test_it_is_as_accurate_as_if_it_had_never_gone(name, gap, delay, background):
    rows = STREAMS[name](10_000 + gap + 3000)
    untouched, returned = with_and_without_gap(rows, name, gap, 3000, delay, True, background)
    for span in ((200, 1200), (1200, 3000)):  # history needs a few rows of each key first
        assert returned.part(*span).precision() > untouched.part(*span).precision() - 0.06
    assert returned.part(50).highest_alert_rate() < 1.5 * untouched.highest_alert_rate()


@pytest.mark.parametrize("name", ["a", "heat"])
def test_a_caller_that_never_observes_has_it_back_with_the_first_labels(name):
    rows = STREAMS[name](23_000)
    untouched, returned = with_and_without_gap(rows, name, 10_000, 3000, 500, observes=False)
    assert returned.part(600, 2000).precision() > untouched.part(600, 2000).precision() - 0.04


def test_the_gaps_rows_are_no_drift_when_they_are_learned_after_the_return():
    rows = curved(12_000)
    late = LateLabels(small(label_delay=2000))
    late.run(rows[:8000] + without(rows[8000:9000], "a") + rows[9000:])
    assert kinds_of_changes(late.classifier) == ["merge", "growth"]


def test_a_rebuild_soon_after_a_long_gap_has_the_rows_from_before_it():
    model = small(curved(6000) + without(curved(10_000, seed=1), "a") + curved(50, seed=2))
    learn(model, without(curved(50, seed=3), "d"))
    assert kinds_of_changes(model) == ["merge", "growth", "merge"]
    assert held_out(model, without(curved(1000, seed=4), "d")) > 0.88


def test_one_returns_while_another_is_gone_for_good():
    model = small(curved(6000) + without(curved(500, seed=1), "d"))
    probes = without(curved(1000, seed=2), "d")
    before = answers(model, probes)
    observe(model, without(probes[:100], "a"))
    assert answers(model, probes) != before
    observe(model, probes[:20])
    assert held_out(model, probes) > 0.9
    assert model.attribute_kinds == {"a": "number", "b": "number", "c": "number", "d": "unused"}


def test_a_concept_that_changed_during_the_gap_is_not_brought_back():
    def flipped(count, seed):
        return stream(count, seed, rule=lambda x: x["a"] / 2 + x["b"] < 0)

    model = small(stream(6000) + without(stream(1000, 1) + flipped(5000, 2), "a"))
    observe(model, flipped(20, 3))
    assert held_out(model, flipped(1000, 4)) > 0.8
    assert held_out(learn(model, flipped(2000, 5)), flipped(1000, 4)) > 0.93


def test_a_model_that_is_saved_during_and_after_a_gap_goes_on_exactly():
    rows = readings(7000)
    rows[4000:5500] = without(rows[4000:5500], "heat")
    direct = LateLabels(small(label_delay=600))
    direct.run(rows[:4000])
    stored = direct.fork()
    for start in range(4000, 7000, 600):
        stored = stored.fork(through_a_file=True)
        part = rows[start : start + 600]
        np.testing.assert_array_equal(stored.run(part), direct.run(part))


def test_rows_observed_together_or_one_by_one_give_the_same_model():
    rows = readings(4000)
    together = small(rows[:3000], label_delay=600)
    one_by_one = reloaded(together)
    unlabelled = rows[3000:3100] + without(rows[3100:3300], "heat") + rows[3300:3400]
    observe(together, unlabelled)
    for row in unlabelled:
        observe(one_by_one, [row])
    for model in (together, one_by_one):
        learn(model, rows[3400:])
    assert answers(together, rows[:50]) == answers(one_by_one, rows[:50])


def test_forgetting_a_key_leaves_no_fit_that_had_learned_it():
    rows = readings(3000)
    model = small(rows[:2800] + without(rows[2800:], "heat"))
    size = len(saved(model))
    assert model_of(model).trainer.standbys.kept
    model_of(model).forget("machine", ["m1"])
    assert not model_of(model).trainer.standbys.kept
    assert len(saved(model)) < size
