"""History is a record of events: saved by its changes, erased by key, and never rolled back."""

import numpy as np
import pytest

from stream_elm.features.history import storage
from stream_elm.features.history.stage import History
from stream_elm.features.table import TableShape
from stream_elm.rows.values import level_hashes
from stream_elm.serving import Model, dump_changes, dump_snapshot, dumps, load_snapshot, loads
from tests.support.keyed import payments

ROWS = payments(3000, cards=100)


def batch(model, start, stop):
    return model.reader.rows([x for x, _ in ROWS[start:stop]])


def served(stop, model=None, start=0, learns=True):
    """A model that has taken the rows as the service gives them."""
    model = model or Model.new(n_hidden=16, seed=1)
    for first in range(start, stop, 100):
        answered = model.observe(batch(model, first, first + 100))
        if learns:
            model.learn(answered, [y for _, y in ROWS[first : first + 100]])
    return model


def said(source, start=2900):
    return source.history_values(batch(source, start, start + 50))


def test_observing_moves_the_mark_and_not_the_revision():
    model = served(2000)
    revision, mark, before = model.revision, model.mark, said(model)
    model.observe(batch(model, 2000, 2100), frozen=True)
    assert (model.revision, model.mark) == (revision, mark + 100)
    assert said(model) != before


def test_the_head_and_the_changes_make_the_whole():
    model, changes, mark, follower = Model.new(n_hidden=16, seed=1), [], 0, None
    for start, stop in ((0, 100), (100, 200), (200, 2000), (2000, 2100)):
        served(stop, model, start, learns=stop < 2100)
        changes.append(dump_changes(model, mark))
        mark = model.mark
        follower = load_snapshot(dump_snapshot(model.scorer(), False), changes[-1], onto=follower)
        assert said(follower) == said(model)
    assert len(changes[-1]) < len(changes[-2])
    resumed = loads(dumps(model, tables=False), *changes)
    assert dumps(served(2900, resumed, 2100)) == dumps(served(2900, model, 2100))


def test_an_overlay_gives_what_the_learner_would_and_leaves_its_base_alone():
    model = served(2100)
    base = model.scorer()
    before = said(base)
    overlay = base.with_overlay()
    found = overlay.observe(batch(model, 2100, 2500))
    frozen = overlay.frozen()
    expected = model.observe(batch(model, 2100, 2500))
    assert overlay.history_values(found) == model.history_values(expected)
    overlay.observe(batch(model, 2500, 2900))
    assert said(frozen) == said(model) != said(overlay)
    assert said(base) == before
    with pytest.raises(ValueError, match="overlay"):
        base.observe(batch(model, 0, 1))


def test_an_older_model_takes_the_current_history():
    model = served(1500)
    kept = dumps(model.without_history())
    assert said(loads(kept)) == [{}] * 50
    served(2900, model, 1500)
    older = loads(kept)
    older.take_history(model)
    assert (older.learned, said(older)) == (1500, said(model))
    assert said(loads(dumps(older))) == said(model)


def test_turning_it_off_erases_it_and_its_columns():
    model = served(2000)
    assert model.describe().history.used
    model.set_history(False, None)
    served(2300, model, 2000)
    assert model.describe().history is None
    assert not (model.trainer.fit.basis.encoder.features & 0xF0000 == 0xC0000).any()


def test_a_forgotten_key_is_as_one_never_seen_and_so_are_its_pairs():
    model = served(2900)
    x = ROWS[2899][0]
    probes = model.reader.rows([x, x | {"card": "never seen"}, x | {"card": ROWS[2890][0]["card"]}])
    own, stranger, other = model.history_values(probes)
    assert own != stranger
    assert model.forget("card", [x["card"]]).keys == 1
    assert model.history_values(probes) == [stranger, stranger, other]
    assert np.array(level_hashes("card", [x["card"]])).tobytes() not in dumps(model)


def test_its_size_is_flat_under_ever_new_keys(monkeypatch):
    monkeypatch.setattr(History, "TABLES", {"history": TableShape(4096, storage.WIDTH)})
    model = Model.new(n_hidden=16)
    sizes = []
    for start in range(0, 40_000, 5000):
        rows = [{"card": f"c{n // 2}", "shop": f"s{n % 97}"} for n in range(start, start + 5000)]
        model.observe(model.reader.rows(rows))
        sizes.append(model.copy().features.history.tables["history"].arrays.data.nbytes)
    assert len(model.features.history.tables["history"].changes().keys) == 4096
    assert max(sizes[4:]) <= max(sizes[:4])
    (last,) = model.history_values(model.reader.rows(rows[-1:]))
    assert last["card: events in 720 rows"] == pytest.approx(2, abs=0.01)


def test_an_attribute_that_holds_both_numbers_and_levels_can_be_saved():
    model = Model.new(n_hidden=16)
    model.observe(model.reader.rows([{"a": "high" if n % 3 else n, "b": "x"} for n in range(300)]))
    assert dumps(loads(dumps(model))) == dumps(model)


def test_a_model_from_python_leaves_its_held_rows_and_its_measuring_to_the_service():
    model = Model.new(n_hidden=16)
    model.measures_delay = True
    model.observe_and_hold(batch(model, 0, 500))
    model.observe(batch(model, 500, 600))
    model.label_delay = 40
    assert (model.features.observed, model.measures_delay) == (None, False)
