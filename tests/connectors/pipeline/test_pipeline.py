import copy
import json
import logging
import pickle
import uuid

import pytest
from msgspec.structs import replace
from river import linear_model, tree

from connectors.errors import UserError
from connectors.pipeline.join.clock import wall_time
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from stream_elm import StarELMClassifier, save
from stream_elm.serving import MAX_CLASSES
from tests.support.messages import message
from tests.support.streams import accuracy, feed, labelled

pytestmark = pytest.mark.lengthy

SMALL = {"n_hidden": 32, "seed": 0}
TREE = {"classifier": "river.tree.HoeffdingTreeClassifier"}


def pipeline(store=None, settings=None, **model):
    return Pipeline(ModelSettings(**SMALL | model), settings, store, monitors=True)


def shares(predictions):
    return [p.probabilities for p in predictions]


def test_the_prediction_message():
    running = pipeline()
    first, *_, last = (json.loads(p.encode()) for p in feed(running, labelled(600)))
    empty = {"id": 0, "prediction": None, "probabilities": {}, "model_version": 0, "timestamp": 0}
    assert first == empty
    assert (last["id"], last["timestamp"], type(last["prediction"])) == (599, 599, bool)
    assert last["probabilities"]["true"] + last["probabilities"]["false"] == pytest.approx(1)
    assert last["model_version"] >= 5


@pytest.mark.parametrize("delay", [0, 30])
def test_batches_of_one_equal_a_plain_loop(delay):
    events, model = labelled(500), StarELMClassifier(**SMALL)
    running = Pipeline(ModelSettings(**SMALL))
    for n, event in enumerate(events):
        model.observe_one(event.attributes)
        (served,) = running.answer([replace(event, label=None)])
        assert served.prediction == model.predict_one(event.attributes)
        calibrated = model.calibrated_proba_one(event.attributes)
        assert list(served.probabilities.values()) == pytest.approx(list(calibrated.values()))
        due = events[n - delay : n - delay + 1] if n >= delay else []
        running.learn([Label(old.id, old.label, n) for old in due])
        model.label_delay = running.learner.label_delay
        for old in due:
            model.learn_one(old.attributes, old.label)
    assert model.label_delay == delay


def test_the_served_prediction_is_the_one_scored_and_the_delay_is_measured():
    running, events, served = pipeline(), labelled(3000), []
    for start in range(0, 3000, 50):
        served += running.answer([replace(e, label=None) for e in events[start : start + 50]])
        due = events[max(start - 500, 0) : max(start - 450, 0)]
        joined, _ = running.learn([Label(e.id, e.label, start) for e in due])
        assert [p.served.prediction for p in joined] == [served[e.id].prediction for e in due]
    assert running.learner.model.label_delay == pytest.approx(525, abs=2)
    assert (running.pending, running.counts.learned) == (500, 2500)


def test_the_delay_includes_the_batchs_lag_and_the_snapshots_age():
    running = pipeline()
    feed(running, labelled(1000), batch=200)
    assert running.learner.label_delay == 99
    running.mark_published()
    feed(running, labelled(2048, 1000), batch=256)
    assert running.learner.label_delay == 1535


def test_a_restart_continues_exactly_and_reuses_no_version(tmp_path):
    before, after = labelled(700), labelled(300, 700)
    with StateStore(tmp_path) as store:
        running = pipeline(store)
        feed(running, before)
        running.answer([Event("waits", {"a": 1.0})])
        running.checkpoint({("events", 0): 701})
        lost = feed(running, after)
    for _ in range(2):
        with StateStore(tmp_path) as store:
            running = pipeline(store)
            assert (running.counts.learned, running.pending) == (700, 1)
            assert sum(running.monitors.report().predictions.values()) == 601
            again = feed(running, after)
            assert shares(again) == shares(lost)
            assert again[0].model_version > lost[-1].model_version
            assert len(running.learn([Label("waits", "true")])[0]) == 1
            lost = again


def test_a_class_keeps_its_type_across_a_restart(tmp_path):
    for start, classes in enumerate([("0", "1"), (False, 1.0)]):
        with StateStore(tmp_path) as store:
            running = pipeline(store)
            predictions = feed(running, labelled(300, 300 * start, classes))
            running.checkpoint({})
    assert {p.prediction for p in predictions} == set(predictions[-1].probabilities) == {"0", "1"}


def test_a_class_past_the_limit_is_a_dead_letter():
    running, classes = pipeline(), [*range(MAX_CLASSES), *range(MAX_CLASSES + 1), 0]
    running.answer([Event(n, {"a": n}) for n in range(len(classes))])
    labels = [Label(n, label, source=message(label)) for n, label in enumerate(classes)]
    joined, (dead,) = running.learn(labels)
    assert (dead.reason, dead.source) == ("too_many_classes", message(MAX_CLASSES))
    assert len(joined) == running.counts.learned == 2 * MAX_CLASSES + 1


def test_ids_sent_as_labels_give_way_to_a_real_class(tmp_path, caplog):
    junk = [replace(e, label=str(uuid.UUID(int=e.id))) for e in labelled(300, 200)]
    first, *others = [replace(e, label="real") for e in labelled(20, 500)]
    with StateStore(tmp_path) as store:
        running = pipeline(store)
        feed(running, labelled(200) + junk[:40])
        assert "the labels may be ids" in caplog.text
        feed(running, [*junk[40:], first])
        running.checkpoint({})
    with StateStore(tmp_path) as store:
        running = pipeline(store)
        feed(running, others)
        assert running.learner.describe().class_counts["real"] == 20
        assert len(running.answer(labelled(1))[0].encode()) < 700
        assert running.counts.rejected["too_many_classes"] == 300 - (MAX_CLASSES - 1)
        assert set(running.learner.classes()) == {False, True, "real"}


def test_old_events_are_learned_but_not_answered():
    running = pipeline(settings=PipelineSettings(max_answer_age=3600))
    predictions = feed(running, [*labelled(10), Event("new", {}, wall_time())])
    assert [p.event.id for p in predictions] == ["new"]
    assert (running.counts.learned, running.counts.skipped["too_old"]) == (10, 10)


def test_defaults_wait_for_the_clock():
    running = pipeline(settings=PipelineSettings(label_wait=10, default_label="ok"))
    events = labelled(1000, classes=(None, "fraud"))
    feed(running, events)
    feed(running, [Event(None, {}, 20_000)] * 3)
    assert running.advance([20_000, None]) == running.advance([20_000, 5000]) == []
    released = running.advance([20_000, 15_000])
    assert [pair.label for pair in released] == [event.label or "ok" for event in events]
    assert running.counts.learned == 1000


def test_a_frozen_warm_start_answers_and_scores_but_never_changes(tmp_path):
    trained = pipeline()
    feed(trained, labelled(1000))
    (tmp_path / "model").write_bytes(trained.learner.dumps())
    running = pipeline(settings=PipelineSettings(freeze=True), initial_model=tmp_path / "model")
    before = running.learner.dumps()
    unwatched = copy.deepcopy(running.learner.model.guard)
    assert accuracy(feed(running, labelled(200, 1000))) > 0.85
    predictions = feed(running, labelled(1000, 1200, classes=(True, False), drop="a"))
    running.learner.model.guard = unwatched  # which goes on watching
    assert running.learner.dumps() == before
    assert {p.model_version for p in predictions} == {0}
    assert (running.counts.learned, running.counts.skipped["frozen"]) == (0, 1200)
    assert running.monitors.report().recent.accuracy < 0.5


def test_the_initial_model_yields_to_a_state_that_has_learned(tmp_path):
    def start(**model):
        with StateStore(tmp_path / "state") as store:
            running = pipeline(store, **model)
            feed(running, labelled(50 if model else 0))
            running.checkpoint({})
            return running.learner.describe().learned

    model = StarELMClassifier(**SMALL)
    model.learn_one({"a": 1}, True)
    save(model, tmp_path / "model")
    assert start() == 0
    assert [start(initial_model=tmp_path / "model") for _ in range(2)] == [51, 101]


@pytest.mark.parametrize("classes", [(0, 1), ("0", "1"), (False, True), (0.0, 1.0)])
def test_the_positive_class_matches_whatever_its_type(classes):
    running = pipeline(positive_class="1", cut=0.9)
    predictions = feed(running, labelled(1500, classes=classes))[500:]
    name = json.dumps(classes[1]).strip('"')
    assert {p.prediction for p in predictions} == set(classes)
    assert all((p.probabilities[name] >= 0.9) == (p.prediction == classes[1]) for p in predictions)


def test_the_settings_move_a_frozen_models_operating_point(tmp_path, caplog):
    trained = pipeline()
    feed(trained, labelled(1000))
    (tmp_path / "model").write_bytes(trained.learner.dumps())
    point = {"positive_class": "true", "cut": 0.9, "initial_model": tmp_path / "model"}
    predictions = pipeline(settings=PipelineSettings(freeze=True), **point).answer(labelled(500))
    assert all((p.probabilities["true"] >= 0.9) == p.prediction for p in predictions)
    assert "replace the operating point" in caplog.text


def test_a_ceiling_on_alerts():
    running = pipeline(positive_class=True, max_alert_rate=0.1)
    predictions = feed(running, labelled(4000))[2000:]
    assert 0.05 < sum(p.prediction for p in predictions) / len(predictions) < 0.13


def test_a_positive_class_that_never_comes_is_reported(caplog):
    feed(pipeline(positive_class="frued", cut=0.5), labelled(10_000, ids=False), batch=2000)
    assert caplog.text.count("positive class 'frued'") == 1


def test_a_merge_is_logged_with_its_attributes_and_counted(caplog):
    caplog.set_level(logging.INFO)
    running = pipeline()
    feed(running, labelled(1000) + labelled(1000, 1000, drop="a"))
    assert running.counts.merges == running.learner.describe().merges == 1
    assert "rows learned: lost a;" in caplog.text


@pytest.mark.parametrize("classes", [(False, True), ("ok", "fraud")])
@pytest.mark.parametrize("kind", [linear_model.LogisticRegression, tree.HoeffdingTreeClassifier])
def test_a_river_classifier_gives_its_own_answers(kind, classes):
    model, events = kind(), labelled(600, classes=classes)
    running = pipeline(classifier=f"{kind.__module__}:{kind.__name__}")
    gaps = {"e": None, "f": float("nan")}
    served = feed(running, [replace(e, attributes=e.attributes | gaps) for e in events], batch=1)
    for event, prediction in zip(events, served, strict=True):
        if event.id > 50:
            assert prediction.prediction == classes[model.predict_one(event.attributes)]
        model.learn_one(event.attributes, event.label == classes[1])


def test_a_row_that_breaks_a_river_classifier_costs_only_itself(caplog):
    running = pipeline(classifier="river.linear_model.LogisticRegression")
    feed(running, labelled(100))
    bad, good = feed(running, [Event("x", {"a": "text"}, 0, True), *labelled(1, 100)])
    assert bad.prediction is None
    assert good.prediction is not None
    assert (running.counts.learned, running.counts.skipped["classifier_error"]) == (101, 2)
    assert "failed on a row" in caplog.text


@pytest.mark.parametrize("classes", [("ok", "fraud"), ("fraud", "ok")])
def test_a_river_classifier_takes_the_operating_point(classes):
    logistic = {"classifier": "river.linear_model.LogisticRegression", "positive_class": "fraud"}
    events = labelled(1500, 0, ("ok", "fraud"))
    capped = feed(pipeline(max_alert_rate=0.05, **logistic), events)[700:]
    alerts = [p.event.label for p in capped if p.prediction == "fraud"]
    assert 0.02 < len(alerts) / len(capped) < 0.09
    assert alerts.count("fraud") > 0.9 * len(alerts)
    cut = feed(pipeline(cut=0.7, **logistic), labelled(1500, 0, classes))[700:]
    assert all((p.probabilities["fraud"] >= 0.7) == (p.prediction == "fraud") for p in cut)


def test_a_river_classifier_takes_arguments_and_the_seed():
    arguments = {"n_models": "3", "leaf_prediction": "mc"}
    running = pipeline(classifier="river.forest.ARFClassifier", classifier_args=arguments)
    model = running.learner.model
    assert (model.n_models, model.leaf_prediction, model.seed) == (3, "mc", 0)


@pytest.mark.parametrize("path", ["river.nope.X", "", "river.preprocessing.StandardScaler"])
def test_a_wrong_import_path_is_refused(path):
    with pytest.raises(UserError, match="classifier"):
        pipeline(classifier=path or "no path")


def test_a_pickle_needs_the_opt_in_both_ways(tmp_path):
    with StateStore(tmp_path) as store, pytest.raises(UserError, match="--allow-pickle"):
        pipeline(store, **TREE)
    with StateStore(tmp_path) as store:
        running = pipeline(store, allow_pickle=True, **TREE)
        feed(running, labelled(300))
        running.checkpoint({})
        expected = shares(running.answer(labelled(5)))
        assert running.scorer() is None
    with StateStore(tmp_path) as store:
        for settings in (TREE, {}):
            with pytest.raises(UserError, match="--allow-pickle"):
                pipeline(store, **settings)
        with pytest.raises(UserError, match="holds a river"):
            pipeline(store, allow_pickle=True, classifier="river.forest.ARFClassifier")
        assert shares(pipeline(store, allow_pickle=True, **TREE).answer(labelled(5))) == expected


def test_a_refused_pickle_is_not_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "model").write_bytes(pickle.dumps(Touches()))
    with pytest.raises(UserError, match="--allow-pickle"):
        pipeline(initial_model=tmp_path / "model")
    assert not (tmp_path / "ran").exists()
