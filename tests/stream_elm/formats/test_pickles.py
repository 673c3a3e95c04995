"""A pickle holds the stored format, and whatever that cannot hold next to it."""

import collections
import copy
import datetime
import pickle
import pickletools

import pytest
from river import linear_model

from stream_elm import KDEThreshold, StarELMClassifier
from tests.support.pickled import CASES, learn_on, report, trained
from tests.support.rows import answers, events, learn, small

# Every path of ours that a pickle may name. None may ever move.
STABLE_MODULES = {"stream_elm.classifier", "stream_elm.threshold", "stream_elm.formats.pickles"}

Grade = collections.namedtuple("Grade", "letter sign")


class Slotted(StarELMClassifier):
    __slots__ = ("note",)


class OwnState(StarELMClassifier):
    """It leaves an attribute out of its pickles, in the usual way."""

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "callback"}

    def __setstate__(self, state):
        vars(self).update(state)


@pytest.mark.parametrize("name", CASES)
def test_it_names_no_live_class_and_goes_on_as_the_original_does(name):
    case = CASES[name]
    model = trained(case)
    data = pickle.dumps(model)
    texts = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    assert {text for text in texts if text.startswith("stream_elm")} <= STABLE_MODULES
    assert report(learn_on(pickle.loads(data), case), case) == report(learn_on(model, case), case)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_labels_and_names_that_no_file_holds_keep_their_types(protocol):
    day = datetime.date(2024, 1, 1)
    rows = [(x | {day: x["amount"]}, Grade("A", "+") if y else day) for x, y in events(300)]
    model = small(rows)
    again = pickle.loads(pickle.dumps(model, protocol))
    assert answers(again, rows[:5]) == answers(model, rows[:5])
    assert set(map(type, again.thresholds)) == {Grade, datetime.date}
    assert day in again.feature_importances


@pytest.mark.parametrize("label", [True, lambda: "no pickle can hold this"])
def test_a_deep_copy_goes_its_own_way_and_a_shallow_one_shares(label):
    rows = [(x, label if y else False) for x, y in events(400)]
    model = small(rows[:200])
    deep, shallow = copy.deepcopy(model), copy.copy(model)
    before = answers(model, rows[:5])
    learn(model, rows[200:])
    assert answers(deep, rows[:5]) == before != answers(model, rows[:5])
    assert answers(shallow, rows[:5]) == answers(model, rows[:5])


def test_a_deep_copy_of_a_threshold_goes_its_own_way():
    model = KDEThreshold(linear_model.LogisticRegression())
    twin = copy.deepcopy(model)
    model.learn_one({"a": 1}, True)
    assert (list(model.thresholds), list(twin.thresholds)) == ([True], [])


def test_a_subclass_with_slots_or_with_its_own_state():
    rows = events(100)
    slotted, own = learn(Slotted(n_hidden=8), rows), learn(OwnState(n_hidden=8), rows)
    slotted.note = "kept"
    own.callback = lambda: None
    assert pickle.loads(pickle.dumps(slotted)).note == "kept"
    assert answers(pickle.loads(pickle.dumps(own)), rows[:5]) == answers(own, rows[:5])
