"""`evaluate` and the service take a stream through the coordinator in the same way."""

import random
from typing import NamedTuple

import pytest

from connectors.evaluation.trial import Evaluation
from connectors.files.examples import open_examples
from connectors.files.settings import FileSettings
from connectors.pipeline.coordinator import Coordinator
from connectors.pipeline.counts import Counts
from connectors.pipeline.learners.star import new_learner
from connectors.pipeline.packing import MemoryStore, dump_served
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.settings import AttributeSettings, ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from tests.support.files import as_json_lines, save

pytestmark = pytest.mark.lengthy

MODEL = ModelSettings(
    n_hidden=32, seed=1, nominal_attributes=("shop",), positive_class="fraud", clock="at"
)
ROWS = 700
WAIT = 60.75  # seconds; events come at whole seconds, and labels between them
TIMES = {"event_time": "at", "label_time": "known", "label_wait": WAIT, "keeps_event_time": True}
LATE_CLASS_ROWS = (500, 540, 560)


class Call(NamedTuple):
    step: str
    arguments: object


@pytest.fixture
def calls(monkeypatch):
    """Each call of a coordinator's four main steps, with all that it was given."""
    seen = []

    def pairs(pairs):
        return [(dump_served(pair.served), pair.label, pair.weight) for pair in pairs]

    def hold(answered, waits=None, entities=None):
        return answered.answers.probabilities.tolist(), waits or [True], entities

    def record(step, plain):
        original = getattr(Coordinator, step)

        def recorded(coordinator, *arguments, **ids):
            seen.append(Call(step, plain(*arguments)))
            return original(coordinator, *arguments, **ids)

        monkeypatch.setattr(Coordinator, step, recorded)

    record("answer", lambda rows: list(map(dict, rows)))
    record("hold", hold)
    record("correct", pairs)
    record("learn", pairs)
    return seen


def stream(lateness=lambda n: n * 7 % 40, usual="ok", rare=("fraud",), late_class=None):
    """One payment a second. Some shops have the rare classes, and half-way an attribute is lost."""
    rng = random.Random(1)
    rows = []
    for n in range(1, ROWS + 1):
        shop = rng.randrange(100)
        label = rare[shop // 5 % len(rare)] if shop % 5 == 0 else usual
        if late_class and n in LATE_CLASS_ROWS:
            label = late_class
        row = {"shop": shop, "amount": rng.gauss(shop % 5, 2), "heat": rng.random()}
        if n > ROWS // 2:
            del row["heat"]
        # No two labels come at one time, so that neither loop has a tie to break.
        known = n + lateness(n) + 0.3 + n % 97 / 1000
        rows.append(row | {"at": n, "known": known if label else None, "label": label})
    return rows


def attributes(row):
    return {name: row[name] for name in row if name not in ("known", "label")}


def evaluate(path, rows, **settings):
    """The learner with which `evaluate` ends."""
    file = FileSettings(str(save(path / "rows.jsonl", as_json_lines(rows))), **settings)
    with open_examples(file) as examples:
        evaluation = Evaluation(examples, MODEL, AttributeSettings())
        assert len(list(evaluation.run())) == len(rows)
    return evaluation.model.learner


def serve(path, rows, default_label=None):
    """The learner with which the service ends, when each poll brings one message."""
    moments = [(row["at"], "event", row) for row in rows]
    moments += [(row["known"], "label", row) for row in rows if row["label"]]
    # `evaluate` ends no held row's wait after the file's last event.
    ending = [row for row in rows if default_label is None or row["at"] + WAIT <= rows[-1]["at"]]
    moments += [(row["at"] + WAIT + 0.01, "silence", row) for row in ending]
    settings = PipelineSettings(label_wait=WAIT, default_label=default_label)
    with StateStore(path / "state") as store:
        service = Pipeline(MODEL, settings, store)
        for second, kind, row in sorted(moments, key=lambda moment: moment[0]):
            now = round(second * 1000)
            if kind == "event":
                service.answer([Event(row["at"], attributes(row), now)])
                service.learn()
            elif kind == "label":
                service.learn([Label(row["at"], row["label"], now)])
            else:
                service.learn([Label("of no event", "ok", now)] * 5)  # one cannot move the clock
                service.advance([now])
            if kind == "event" and row["at"] % 100 == 0:
                service.checkpoint({})  # so that rows are read back from the disk
        assert service.pending == len(rows) - len(ending)
        return service.learner


MANY = ("fraud", *"abcdefg")  # with the usual class, one more than are admitted at first sight


@pytest.mark.parametrize(
    ("rows", "default"),
    [
        (stream(), None),
        (stream(usual=None), "ok"),
        (stream(late_class="new"), None),
        (stream(rare=MANY, late_class="new"), None),
        (stream(usual=None, rare=MANY, late_class="new"), "ok"),
    ],
    ids=["late labels", "default label", "third class", "tenth class", "tenth class and default"],
)
def test_evaluate_and_the_service_make_the_same_calls_and_model(tmp_path, calls, rows, default):
    evaluated = evaluate(tmp_path, rows, default_label=default, **TIMES)
    by_evaluate = calls.copy()
    calls.clear()
    served = serve(tmp_path, rows, default)

    assert by_evaluate == calls
    steps = [call.step for call in calls]
    assert steps.count("answer") == steps.count("hold") == ROWS
    settled = ROWS if default is None else int(ROWS - WAIT)
    assert steps.count("learn") == settled
    assert ("correct" in steps) == (default is not None)
    assert evaluated.dumps() == served.dumps()
    about = served.describe()
    assert (about.learned, about.merges) == (settled, 1)
    assert served.label_delay > 10
    assert set(served.classes()) == {row["label"] or default for row in rows}


def test_with_a_delay_in_rows_they_agree_once_the_service_is_told_it(tmp_path, calls, monkeypatch):
    rows = stream(lateness=lambda n: 30)
    untimed = [attributes(row) | {"label": row["label"]} for row in rows]
    evaluated = evaluate(tmp_path, untimed, delay=30)
    by_evaluate = calls.copy()
    calls.clear()
    monkeypatch.setitem(Coordinator.__init__.__kwdefaults__, "label_delay", 30)
    served = serve(tmp_path, rows)

    assert [call.step for call in by_evaluate] == [call.step for call in calls]
    # Evaluate's rows wait without their keys' columns, which the model recalls.
    assert [c for c in by_evaluate if c.step != "learn"] == [c for c in calls if c.step != "learn"]
    probe = served.read([attributes(row) for row in rows])
    expected = served.answer(probe).probabilities.tolist()
    assert evaluated.answer(probe).probabilities.tolist() == expected


def test_evaluate_learns_a_tenth_class_only_from_its_second_label(tmp_path):
    rows = stream(rare=MANY, late_class="new")
    first, second, _ = LATE_CLASS_ROWS
    assert "new" not in evaluate(tmp_path, rows[:first], **TIMES).classes()
    assert evaluate(tmp_path, rows[:second], **TIMES).describe().class_counts["new"] == 2


def test_the_positive_class_takes_the_spelling_of_a_label_that_only_corrects():
    settings = ModelSettings(n_hidden=32, seed=1, positive_class="1")
    learner = new_learner(settings, Counts())
    coordinator = Coordinator(learner, Counts(), positive_class="1", default_label=False)
    store = MemoryStore()
    store.add(1, *coordinator.hold(coordinator.answer([{"card": "c-1"}])))
    assert learner.model.operating_point.positive_class == "1"
    coordinator.correct([store.pair(1, True)])
    assert learner.model.operating_point.positive_class is True


def test_only_rows_that_will_wait_count_as_the_default(monkeypatch):
    learner = new_learner(MODEL, Counts())
    counted = []
    monkeypatch.setattr(learner, "count_default", lambda rows, default: counted.append(rows))
    coordinator = Coordinator(learner, Counts(), default_label="ok")
    answered = coordinator.answer([{"shop": 1}, {"shop": 2}, {"shop": 3}])
    held = coordinator.hold(answered, [True, False, True])
    assert [served.is_counted for served in held] == [True, False, True]
    assert [rows.holding("shop", [1, 3]).tolist() for rows in counted] == [[True, True]]
