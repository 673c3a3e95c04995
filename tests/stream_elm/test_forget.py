"""Erasing a customer."""

import numpy as np
import pytest

from stream_elm.rows.forms import LEVEL, MEMBER
from stream_elm.rows.index import identities_of
from stream_elm.rows.names import attribute_id
from stream_elm.rows.values import level_hashes
from stream_elm.serving import dump_snapshot, model_of
from tests.stream_elm.training.test_background import Never, in_background
from tests.support.rows import events, held_out, learn, reloaded, risks, saved, small, stream


def traces(model, name, value, form):
    """How often the value's hash, or its key in the tables, is in what the model writes."""
    level = np.array(level_hashes(name, [value]))
    data = saved(model) + dump_snapshot(model_of(model).scorer())
    key = identities_of(np.array([attribute_id(name) | form]), level)
    return data.count(level.tobytes()) + data.count(key.tobytes())


@pytest.mark.parametrize("delay", [0, 200])
@pytest.mark.parametrize("cards", [10, 300])
def test_a_key_then_scores_as_one_never_seen_and_leaves_no_trace(cards, delay):
    rows = events(2500, cards=cards)
    model = small(rows[:2000], label_delay=delay)
    probes = [(rows[0][0] | {"card": card}, None) for card in ("c5", "never seen")]
    assert np.ptp(risks(model, probes)) > 0
    assert traces(model, "card", "c5", LEVEL)

    held = sum(x["card"] == "c5" for x, _ in rows[:2000])
    assert model_of(model).forget("card", ["c5", "never seen"]) == (held, 1)
    assert np.ptp(risks(model, probes)) == 0
    assert not traces(model, "card", "c5", LEVEL)
    rest = [(x, y) for x, y in rows[2000:] if x["card"] != "c5"]
    assert held_out(learn(reloaded(model), rest[:200]), rest[200:]) > 0.9


def test_a_member_of_a_set_is_forgotten_too():
    model = small(events(1000))
    assert traces(model, "tags", "t9", MEMBER)
    assert model_of(model).forget("tags", ["t9"]).keys == 1
    assert not traces(model, "tags", "t9", MEMBER)


def test_a_number_is_forgotten_with_its_rows():
    rows = [(x | {"account": 1000.5 + n % 50}, y) for n, (x, y) in enumerate(stream(1000))]
    model, secret = small(rows), np.float64(rows[7][0]["a"]).tobytes()
    assert secret in saved(model)
    assert model_of(model).forget("account", ["1007.5"]) == (20, 0)
    assert secret not in saved(model)


@pytest.mark.parametrize("count", [1, 40, 700])
def test_the_model_goes_on_when_every_row_is_forgotten(count):
    rows = events(count + 1500, cards=10)
    model = small([(x | {"card": "only"}, y) for x, y in rows[:count]])
    assert model_of(model).forget("card", ["only"]) == (count, 1)
    assert not traces(model, "card", "only", LEVEL)
    assert held_out(learn(reloaded(model), rows[count:-200]), rows[-200:]) > 0.9


@pytest.mark.slow
def test_it_works_in_every_state_of_the_window_and_of_a_rebuild():
    """The states are seven rows apart, on both sides of each trim and during each rebuild."""
    rows = [(x | {"account": 0.5 + n % 50}, y) for n, (x, y) in enumerate(stream(9000))]
    model = in_background(small(), Never())
    n_overfull = n_rebuilding = 0
    for start in range(0, len(rows), 7):
        learn(model, rows[start : start + 7])
        trainer = model_of(model).trainer
        is_overfull = trainer.window.is_overfull(trainer.window_rows())
        if not (is_overfull or (trainer.pending and start % 5 == 0) or start % 100 == 0):
            continue
        n_overfull += is_overfull
        n_rebuilding += bool(trainer.pending)
        twin = model_of(reloaded(model))
        assert twin.forget("account", ["0.5"]).rows > 0
        window = twin.trainer.window.log.all()
        assert not window.entries.holding("account", ["0.5"]).any()
    assert min(n_overfull, n_rebuilding) > 0
