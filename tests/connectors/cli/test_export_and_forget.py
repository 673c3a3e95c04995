import json
import shutil
import struct
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from connectors.cli.main import main
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Label
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from stream_elm import load
from stream_elm.serving import Reader
from tests.support.streams import accuracy, feed, labelled, payments, unlabelled

MODEL = ModelSettings(n_hidden=32, seed=0)
SETTINGS = PipelineSettings(entity_field="card")
STOLEN, OTHER, KEPT = "card-0017", "card-0027", "card-0037"
AMOUNT = 123456.789


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def summary(folder):
    return json.loads(run("inspect", folder, "--json"))


def risk(running, card):
    """As if the card's payment came next, so that one question does not move the next's answer."""
    scorer = running.scorer()
    answers = scorer.answer(scorer.reader.row(payments(1)[0].attributes | {"card": card}))
    return answers.probabilities[0, answers.classes.index("fraud")]


def traces(folder, card):
    """Whether the folder's bytes hold the card as text, and as the hash that rows keep."""
    hashed = Reader().rows([{"card": card}]).columns()["card"].values[0]
    data = b"".join(path.read_bytes() for path in folder.iterdir())
    return card.encode() in data, struct.pack("<d", hashed) in data


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two runs. The stolen card's rows, learned and pending, all have one telling amount."""
    folder = tmp_path_factory.mktemp("served")
    events = [
        replace(e, attributes=e.attributes | {"amount": AMOUNT}) if e.entity == STOLEN else e
        for e in payments(4000)
    ]
    for part in (events[:1500], events[1500:3000] + unlabelled(events[3000:])):
        with StateStore(folder) as store:
            running = Pipeline(MODEL, SETTINGS, store, monitors=True)
            feed(running, part)
            running.checkpoint({("events", 0): running.counts.events})
    return folder


@pytest.fixture
def state(served, tmp_path):
    return shutil.copytree(served, tmp_path / "state")


def test_export_writes_the_checkpoints_model_beside_a_running_service(state, tmp_path):
    row, file = payments(1)[0].attributes | {"card": STOLEN}, tmp_path / "model.elm"
    with StateStore(state) as store:
        running = Pipeline(MODEL, SETTINGS, store)
        expected = risk(running, STOLEN)
        feed(running, payments(300, 4000))
        assert "3,000 rows learned" in run("export", "--state-dir", state, file)
    assert load(file).calibrated_proba_one(row)["fraud"] == pytest.approx(expected)
    assert expected > 0.5
    assert not file.stat().st_mode & 0o077
    kinds = {each["name"]: each["kind"] for each in summary(file)["model"]["attributes"]}
    assert kinds == load(file).attribute_kinds
    assert {"key", "text", "time", "set", "vector", "number", "category"} == set(kinds.values())


def test_export_refusals(state, tmp_path):
    assert "part of the state" in run("export", "--state-dir", state, state / "state.db", status=1)
    assert "cannot write" in run("export", "--state-dir", state, tmp_path / "no" / "m", status=1)
    assert "not a state folder" in run("export", "--state-dir", tmp_path, "m", status=1)


def test_forget_leaves_no_trace_and_the_service_carries_on(state, tmp_path):
    before = summary(state)["state"]
    assert traces(state, STOLEN) == traces(state, OTHER) == (True, True)
    (tmp_path / "values").write_text(f"card={OTHER}\r\n\r\ncard=never-seen\r\n")
    told = run("forget", "--state-dir", state, f"card={STOLEN}", "--from-file", tmp_path / "values")
    counts = dict(line.split(": ") for line in told.splitlines())
    gone = [e for e in payments(4000) if e.entity in (STOLEN, OTHER)]
    waiting = [e for e in gone if e.id >= 3000]
    assert counts["pending events removed"] == str(len(waiting)) != "0"
    assert counts["rows removed from the model"] == str(len(gone) - len(waiting))
    assert (counts["keys removed"], counts["entities removed"]) == ("2", "2")
    assert traces(state, STOLEN) == traces(state, OTHER) == (False, False)
    assert traces(state, KEPT) == (True, True)
    assert struct.pack("<d", AMOUNT) not in (state / "state.db").read_bytes()

    after = summary(state)["state"]
    assert len(after["kept_models"]) == 1
    assert after["model_version"] > before["model_version"]
    assert after["offsets"] == before["offsets"]
    assert after["pending"] == 1000 - len(waiting)
    with StateStore(state) as store:
        running = Pipeline(MODEL, SETTINGS, store, monitors=True)
        assert risk(running, STOLEN) == risk(running, "never-seen") < 0.5 < risk(running, KEPT)
        running.learn([Label(n, e.label, 4000) for n, e in enumerate(payments(1000, 3000), 3000)])
        assert running.counts.join["late"] == len(waiting)
        assert running.counts.learned == 4000 - len(waiting)
        assert accuracy(feed(running, payments(300, 4000))) > 0.9


def test_forget_reaches_the_raw_rows_of_release_1(tmp_path):
    state = shutil.copytree(Path(__file__).parents[2] / "fixtures/v1/state", tmp_path / "state")
    with StateStore(state) as store:
        value = next(Pipeline(MODEL, None, store)._join.table.pending())[0].served.row["a"]
    field = msgspec.msgpack.encode("a") + msgspec.msgpack.encode(value)
    assert field in (state / "state.db").read_bytes()
    assert "pending events removed: 1\n" in run("forget", "--state-dir", state, f"a={value}")
    assert field not in (state / "state.db").read_bytes()


def test_forget_refusals_change_nothing(state):
    forget, before = ("forget", "--state-dir", state), summary(state)
    assert "attribute 'crad'" in run(*forget, "crad=1", status=1)
    assert "attribute 'crad'" in run(*forget, f"card={STOLEN}", "crad=1", status=1)
    assert "ATTRIBUTE=VALUE" in run(*forget, STOLEN, status=2)
    assert "ATTRIBUTE=VALUE" in run(*forget, status=2)
    with StateStore(state):
        assert "in use" in run(*forget, f"card={STOLEN}", status=1)
    assert summary(state) == before


def test_a_river_classifier_is_neither_exported_nor_made_to_forget(tmp_path):
    settings = ModelSettings(classifier="river.naive_bayes.GaussianNB", allow_pickle=True)
    with StateStore(tmp_path) as store:
        feed(Pipeline(settings, store=store), labelled(5))
    assert "needs Star-ELM" in run("export", "--state-dir", tmp_path, tmp_path / "m", status=1)
    assert "needs Star-ELM" in run("forget", "--state-dir", tmp_path, "a=1", status=1)
