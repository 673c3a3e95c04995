import json

import pytest
from click.testing import CliRunner

from connectors.cli.main import main
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event
from connectors.pipeline.settings import ModelSettings
from connectors.pipeline.state.store import StateStore
from stream_elm import StarELMClassifier, save
from tests.support.streams import accuracy, feed, labelled

MODEL = ModelSettings(n_hidden=32, seed=0)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_inspect_reads_beside_a_running_service(tmp_path):
    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, store=store)
        assert "rows learned" in run("inspect", tmp_path)
        feed(running, [*labelled(1000), *labelled(1000, 1000, drop="a"), Event("waits", {})])
        running.checkpoint({("events", 3): 2001})
        feed(running, labelled(100, 2000))
        text, summary = run("inspect", tmp_path), json.loads(run("inspect", tmp_path, "--json"))
    model, state = summary["model"], summary["state"]
    assert (model["learned"], model["merges"], state["pending"]) == (2000, 1, 1)
    assert state["offsets"] == [{"topic": "events", "partition": 3, "offset": 2001}]
    assert model["attributes"][0]["name"] == "b"
    assert [a["name"] for a in model["attributes"] if not a["active"]] == ["a"]
    assert sum(c["threshold"] for c in model["classes"]) == pytest.approx(1)
    assert all(word in text for word in ("Retired attributes", "merge", "2,001", "Kept models"))


def test_users_text_stays_text(tmp_path):
    model = StarELMClassifier(n_hidden=16, seed=0)
    for n in range(300):
        model.learn_one({"[/red]:smile:\x1b[2J": n % 7, ("a", 1): n % 2}, f"[b]{n % 2}\n")
    save(model, tmp_path / "model")
    text = run("inspect", tmp_path / "model")
    assert r"[/red]:smile:\x1b[2J" in text
    assert r"[b]1\n" in text
    assert json.loads(run("inspect", tmp_path / "model", "--json"))["state"] is None


def test_inspect_refuses_what_is_not_ours(tmp_path):
    (tmp_path / "notes").write_text("hello")
    assert "cannot load" in run("inspect", tmp_path / "notes", status=1)
    assert "not a state folder" in run("inspect", tmp_path, status=1)


def test_inspect_does_not_load_a_pickle(tmp_path):
    settings = ModelSettings(classifier="river.naive_bayes.GaussianNB", allow_pickle=True)
    with StateStore(tmp_path) as store:
        Pipeline(settings, store=store)
    assert "it is not loaded" in run("inspect", tmp_path)


def test_rollback_undoes_bad_labels_and_keeps_the_rest(tmp_path):
    def serve(events):
        with StateStore(tmp_path) as store:
            running = Pipeline(MODEL, store=store)
            predictions = feed(running, events)
            running.checkpoint({("events", 0): running.counts.events})
        return predictions, json.loads(run("inspect", tmp_path, "--json"))["state"]

    _, good = serve(labelled(1000))
    _, bad = serve([*labelled(3000, 1000, classes=(True, "junk")), Event("waits", {})])
    rollback = ["rollback", "--state-dir", tmp_path, "--to"]
    assert "Nothing changed" in run(*rollback, bad["checkpoint_time"])
    assert "1,000 rows learned" in run(*rollback, good["checkpoint_time"])
    predictions, after = serve(labelled(100, 4000))
    assert accuracy(predictions) > 0.85
    assert "junk" not in predictions[0].probabilities
    assert predictions[0].model_version > bad["model_version"]
    assert (after["pending"], after["offsets"][0]["offset"]) == (1, 4101)
