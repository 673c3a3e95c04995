"""The parts of `formats.old_pickles`, apart from the live classes.

`test_released_pickles.py` tests them together with those.
"""

import io
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stream_elm.formats import old_pickles
from stream_elm.formats.old_pickles.stand_ins import OLD_MODULES, stand_in
from tests.support.documents import digest
from tests.support.pickled import Field, Risk, pickled, recorded

both_releases = pytest.mark.parametrize("release", [1, 2])
DOCUMENTS = [(release, name) for release in (1, 2) for name in recorded(release, "documents")]


class Shell:
    """In place of a classifier or a threshold, so that its state stays as it was pickled."""


class StateUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module in OLD_MODULES:
            return stand_in(module, name)
        if name in ("StarELMClassifier", "KDEThreshold", "Tagged"):
            return Shell
        return super().find_class(module, name)


def state_of(release, name):
    return vars(StateUnpickler(io.BytesIO(pickled(release, name))).load())


@pytest.mark.parametrize(("release", "name"), DOCUMENTS)
def test_the_document_is_the_one_that_the_release_stored(release, name):
    version, content = old_pickles.classifier_document(state_of(release, name))
    assert version == release
    assert digest(content) == recorded(release, "documents")[name]


def arrays_in(document):
    if isinstance(document, np.ndarray):
        return [document]
    if isinstance(document, dict):
        return arrays_in(list(document.values()))
    if isinstance(document, list):
        return [array for item in document for array in arrays_in(item)]
    return []


@both_releases
def test_two_documents_of_one_state_share_no_array(release):
    """A shallow copy of a model, pickled together with the model, has the same state."""
    state = state_of(release, "keys")
    _, first = old_pickles.classifier_document(state)
    for array in arrays_in(first):
        array.fill(0)
    _, second = old_pickles.classifier_document(state)
    assert digest(first) != digest(second) == recorded(release, "documents")["keys"]


def test_the_nominal_attributes_of_release_1_0_are_those_that_it_went_by():
    state = state_of(1, "keys")
    state["nominal_attributes"].append("a")  # which had no effect on a model that was already made
    _, (parameters, _, _) = old_pickles.classifier_document(state)
    assert parameters["nominal_attributes"] == ["zip"]


@both_releases
def test_the_users_attributes_are_the_parameters_and_those_of_a_subclass(release):
    assert old_pickles.user_attributes(state_of(release, "subclass")) == {
        "n_hidden": 16,
        "objective": "balanced",
        "label_delay": 0,
        "nominal_attributes": None,
        "time_attributes": None,
        "positive_class": None,
        "cut": None,
        "max_alert_rate": None,
        "seed": 1,
        "tag": "mine",
    }
    assert old_pickles.user_attributes(state_of(release, "enums"))["nominal_attributes"] == {
        Field.SHOP
    }


@both_releases
def test_the_users_attributes_of_a_threshold_include_its_classifier(release):
    state = state_of(release, "threshold_river")
    assert old_pickles.user_attributes(state) == {
        "classifier": state["classifier"],
        "objective": "f1",
        "positive_class": True,
        "cut": None,
        "max_alert_rate": None,
    }


@both_releases
def test_a_state_is_old_if_it_holds_a_stand_in(release):
    for name in ("untrained", "threshold_untrained"):
        state = state_of(release, name)
        assert old_pickles.is_old(state)
        assert not old_pickles.is_old(old_pickles.user_attributes(state))


@pytest.mark.parametrize("name", ["threshold_river", "threshold_three_classes"])
def test_a_threshold_that_learned_the_same_rows_has_the_same_document_in_both_releases(name):
    first = old_pickles.threshold_document(state_of(1, name))
    second = old_pickles.threshold_document(state_of(2, name))
    assert first.pop("classes") == second.pop("classes")
    assert first["learned"] == 610
    assert first.keys() == second.keys()
    for field in first:
        assert first[field] == pytest.approx(second[field]), field


@both_releases
def test_a_threshold_keeps_labels_that_no_file_can_hold(release):
    document = old_pickles.threshold_document(state_of(release, "threshold_star"))
    assert set(document["classes"]) == {Risk.LOW, Risk.HIGH}


@pytest.fixture
def package(tmp_path):
    """A `stream_elm` of nothing but `old_pickles`, an empty classifier, and a plain `model.py`."""
    folder = tmp_path / "stream_elm"
    shutil.copytree(Path(old_pickles.__file__).parent, folder / "formats" / "old_pickles")
    (folder / "formats" / "__init__.py").touch()
    (folder / "__init__.py").write_text(
        "from stream_elm.formats import old_pickles\nold_pickles.install()"
    )
    (folder / "classifier.py").write_text("class StarELMClassifier: pass")
    (folder / "model.py").write_text("REAL = True")
    return folder


def printed(package, code, given=b""):
    """What `code` prints in a new process, in which `package` is `stream_elm`."""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=package.parent, input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@both_releases
def test_plain_pickle_finds_the_stand_ins(package, release):
    (package / "network" / "__pycache__").mkdir(parents=True)  # as an upgrade can leave it
    code = """
import pickle, sys
state = vars(pickle.load(sys.stdin.buffer))
from stream_elm import model, old_pickles
print(old_pickles.classifier_document(state)[0], model.REAL)
"""
    assert printed(package, code, pickled(release, "keys")) == f"{release} True"


def test_real_modules_are_neither_hidden_nor_imported(package):
    (package / "labels.py").write_text("REAL = True")
    (package / "tables").mkdir()
    (package / "tables" / "__init__.py").touch()
    (package / "tables" / "table.py").write_text("REAL = True")
    code = """
import sys, stream_elm
print("stream_elm.tables" in sys.modules)
from stream_elm import labels
from stream_elm.tables import table
print(labels.REAL, table.REAL)
"""
    assert printed(package, code).split() == ["False", "True", "True"]


def test_a_timestamp_that_a_river_classifier_kept_opens_as_its_number(package):
    """The pickle names nothing else of `stream_elm`, which has not been imported before."""
    timestamp = b"cstream_elm.schema.values\nTimestamp\n(F1.5\nNtR."  # Timestamp(1.5, None)
    code = "import pickle, sys; print(repr(pickle.load(sys.stdin.buffer)))"
    assert printed(package, code, timestamp) == "1.5"


def test_a_name_that_no_release_pickled_is_refused():
    with pytest.raises(AttributeError, match="only to open old pickles, and has no 'Scorer'"):
        stand_in("stream_elm.learner", "Scorer")
