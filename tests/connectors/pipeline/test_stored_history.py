"""History in the state folder: through restarts, `rollback`, `forget` and `export`."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from connectors.cli.main import main
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state import models, upgrade
from connectors.pipeline.state.forget import forget
from connectors.pipeline.state.rollback import roll_back
from connectors.pipeline.state.saved_learner import current_model, kept_model
from connectors.pipeline.state.store import StateStore
from stream_elm import load, serving
from tests.support.streams import feed
from tests.support.takeovers import MODEL, history_of, payment, payments

pytestmark = pytest.mark.lengthy

FORMAT_2 = Path(__file__).parents[2] / "fixtures" / "v2" / "state"


def serve(folder, events, model=MODEL, settings=None, lost=()):
    """One run, which dies after its checkpoint, having also read `lost`. Returns what it saved."""
    with StateStore(folder) as store:
        running = Pipeline(model, settings, store)
        feed(running, events)
        running.checkpoint({})
        saved = running.learner.model.copy()
        feed(running, lost)
    return saved


def stored_model(folder):
    with StateStore(folder, read_only=True) as store:
        return current_model(store)


def kept_models(folder):
    with StateStore(folder, read_only=True) as store:
        return store.kept_models()


def layer_sizes(store):
    rows = store.db.execute("SELECT length(data) FROM history_layers ORDER BY since")
    return [size for (size,) in rows]


def risks(model):
    rows = model.reader.rows([payment(n)[0] for n in range(9000, 9050)])
    return model.answer(rows).probabilities.tolist()


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    monkeypatch.setattr(models, "wall_time", lambda: now[0])
    return now


@pytest.mark.slow
def test_a_run_that_dies_and_resumes_ends_as_one_that_did_not(tmp_path):
    events = payments(range(2500), labelled=True)
    for start, stop in [(0, 100), (100, 1300), (1300, 1400), (1400, 2500)]:
        resumed = serve(tmp_path / "resumed", events[start:stop], lost=events[stop : stop + 200])
    unbroken = serve(tmp_path / "unbroken", events)
    assert history_of(resumed) == history_of(unbroken)
    assert risks(resumed) == risks(unbroken)


def test_an_event_that_comes_again_after_a_restart_counts_once(tmp_path):
    before = serve(tmp_path, payments(range(300)))
    assert history_of(serve(tmp_path, payments(range(200, 300)))) == history_of(before)


def test_a_frozen_service_saves_history_and_keeps_no_further_model(tmp_path):
    serve(tmp_path, payments(range(300), labelled=True))
    kept = kept_models(tmp_path)
    frozen = serve(tmp_path, payments(range(300, 600)), settings=PipelineSettings(freeze=True))
    assert kept_models(tmp_path) == kept
    assert history_of(stored_model(tmp_path)) == history_of(frozen)
    assert history_of(serve(tmp_path, payments(range(600, 700), labelled=True)))[0] == 700


def test_a_rollback_leaves_history_current_and_no_kept_model_holds_it(tmp_path, clock):
    serve(tmp_path, payments(range(1000), labelled=True))
    clock[0] = 100_000
    latest = serve(tmp_path, payments(range(1000, 1500), labelled=True))
    roll_back(tmp_path, 0)
    assert stored_model(tmp_path).learned == 1000
    assert history_of(stored_model(tmp_path)) == history_of(latest)

    serve(tmp_path, payments(range(1500, 1600), labelled=True))
    unbroken = serve(tmp_path / "unbroken", payments(range(1600)))
    assert history_of(stored_model(tmp_path)) == history_of(unbroken)
    with StateStore(tmp_path, read_only=True) as store:
        assert not any(kept_model(store, each).features.history for each in store.kept_models())


def test_a_checkpoint_costs_the_history_that_changed_and_the_layers_stay_few(tmp_path):
    def cards(numbers):
        """Every other card is one of a few, so that cards are seen to repeat."""
        return [Event(None, {"card": f"c{n % 300 if n % 2 else n}"}) for n in numbers]

    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, PipelineSettings(freeze=True), store)
        feed(running, cards(range(20_000)), batch=4000)
        running.checkpoint({})
        (whole,) = layer_sizes(store)
        feed(running, cards(range(100)))
        running.checkpoint({})
        first, second = layer_sizes(store)
        assert first == whole > 20 * second

        for start in range(0, 20_000, 500):
            feed(running, cards(range(start, start + 500)), batch=500)
            running.checkpoint({})
            assert sum(layer_sizes(store)) < 1.4 * whole
        assert history_of(current_model(store)) == history_of(running.learner.model)


def test_an_initial_models_history_is_used_only_at_the_first_start(tmp_path):
    first = serve(tmp_path / "first", payments(range(300), labelled=True))
    (tmp_path / "model.elm").write_bytes(serving.dumps(first))
    warm = replace(MODEL, initial_model=tmp_path / "model.elm")
    serve(tmp_path / "second", payments(range(300, 400)), warm)
    serve(tmp_path / "second", payments(range(400, 500)), warm)
    unbroken = serve(tmp_path / "unbroken", payments(range(500)))
    assert history_of(stored_model(tmp_path / "second")) == history_of(unbroken)


def test_turning_history_off_erases_it_and_on_starts_afresh(tmp_path, caplog):
    serve(tmp_path, payments(range(300), labelled=True))
    serve(tmp_path, payments(range(300, 400), labelled=True), replace(MODEL, history=False))
    assert "is erased" in caplog.text
    assert stored_model(tmp_path).features.history is None
    serve(tmp_path, payments(range(200, 400)))
    fresh = serve(tmp_path / "fresh", payments(range(200, 400)))
    assert history_of(stored_model(tmp_path)) == history_of(fresh)


def test_a_clock_that_was_named_stays_until_another_is(tmp_path):
    serve(tmp_path, payments(range(100)), replace(MODEL, clock="at"))
    assert serve(tmp_path, payments(range(100, 200))).describe().history.clock == "at"
    assert serve(tmp_path, [], replace(MODEL, clock="sent")).describe().history.clock == "sent"


def test_forget_erases_a_key_that_no_label_came_for_from_history_and_pending_events(tmp_path):
    events = payments(range(600))
    before = serve(tmp_path, events)

    def seen_of(model, account):
        row = payment(600)[0] | {"account": account}
        return model.history_values(model.reader.row(row))

    erased = forget(tmp_path, {"account": ["account-7"]})
    theirs = [event for event in events if event.attributes["account"] == "account-7"]
    assert (erased.keys, erased.pending_events) == (1, len(theirs))
    after = stored_model(tmp_path)
    assert seen_of(before, "account-7") != seen_of(before, "never seen")
    assert seen_of(after, "account-7") == seen_of(after, "never seen")
    assert seen_of(after, "account-8") == seen_of(before, "account-8")
    assert history_of(serve(tmp_path, payments([600])))[0] == 601


def test_export_holds_the_history(tmp_path):
    saved = serve(tmp_path / "state", payments(range(600), labelled=True))
    arguments = ["export", "--state-dir", str(tmp_path / "state"), str(tmp_path / "model.elm")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert history_of(serving.model_of(load(tmp_path / "model.elm"))) == history_of(saved)


def test_a_damaged_history_starts_afresh_and_costs_nothing_that_was_learned(tmp_path, caplog):
    serve(tmp_path, payments(range(300), labelled=True))
    with closing(sqlite3.connect(tmp_path / "state.db")) as db, db:
        db.execute("UPDATE history_layers SET data = substr(data, 1, 500)")
    serve(tmp_path, payments(range(300, 400)))
    assert "is damaged, and starts afresh" in caplog.text
    model = stored_model(tmp_path)
    assert (model.learned, history_of(model)[0]) == (300, 100)


def layout(folder):
    with closing(sqlite3.connect(folder / "state.db")) as db:
        names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        return db.execute("PRAGMA user_version").fetchone()[0], names


def test_a_folder_of_format_2_is_upgraded_and_takes_on_history(tmp_path):
    folder = shutil.copytree(FORMAT_2, tmp_path / "old")
    assert stored_model(folder).features.history is None
    assert layout(folder)[0] == 2

    serve(folder, payments(range(1000, 1300)), ModelSettings())
    serve(tmp_path / "new", [])
    assert layout(folder) == layout(tmp_path / "new")
    assert layout(folder)[0] == 3
    assert history_of(stored_model(folder))[0] == 300


def test_an_upgrade_from_format_2_that_fails_changes_nothing(tmp_path, monkeypatch):
    folder = shutil.copytree(FORMAT_2, tmp_path / "old")
    before = layout(folder)
    monkeypatch.setattr(upgrade, "_NEW_IN_FORMAT_3", upgrade._NEW_IN_FORMAT_3 + "SELECT no();")
    with pytest.raises(Exception, match="no such function"):
        StateStore(folder)
    assert layout(folder) == before
