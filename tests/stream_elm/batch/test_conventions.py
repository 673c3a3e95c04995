"""The models as a user of scikit-learn meets them, and as a user without it does."""

import doctest
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from stream_elm.batch import ELM, DensityELM, StackedELM, StarELM

pytestmark = pytest.mark.lengthy

X, SPECIES = load_iris(return_X_y=True)
Y = np.where(SPECIES == 2, "virginica", "other")
KINDS = [ELM, StackedELM, StarELM, DensityELM]


@pytest.fixture(params=KINDS)
def small(request):
    draws = {"n_draws": 2} if request.param is StarELM else {}
    return partial(request.param, n_hidden=20, seed=0, **draws)


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
def test_scikit_learns_estimator_checks(small):
    excused = {"check_supervised_y_2d": "a column of labels is taken without a warning"}
    results = check_estimator(small(), expected_failed_checks=excused, on_skip=None)
    passed = {result["check_name"] for result in results if result["status"] == "passed"}
    assert "check_classifiers_train" in passed


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
def test_cross_validation_of_a_pipeline(small, scoring):
    gappy = X.copy()
    gappy[::9, 0] = np.nan
    pipeline = make_pipeline(SimpleImputer(), small())
    assert cross_val_score(pipeline, gappy, Y, scoring=scoring).mean() > 0.88


def test_grid_search(small):
    search = GridSearchCV(small(), {"n_hidden": [1, 40]}).fit(X, Y)
    assert search.best_estimator_.n_hidden == 40


def test_nothing_needs_scikit_learn(small, monkeypatch):
    for name in list(sys.modules):
        if name.partition(".")[0] == "sklearn":
            monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ValueError, match="not fitted yet"):
        small().predict(X)
    assert small().fit(X, Y).score(X, Y) > 0.88


@pytest.mark.parametrize("kind", KINDS)
def test_the_docstrings_example(kind):
    (example,) = doctest.DocTestFinder(recurse=False).find(kind, globs={})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 0
    assert failed == 0


def test_the_example_in_the_docs():
    page = Path(__file__).parents[3] / "docs/papers.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted > 0
    assert failed == 0


def test_the_defaults_are_the_papers():
    assert ELM().n_hidden == 500
    assert (StackedELM().n_layers, StackedELM().n_hidden) == (2, 200)
    assert (StarELM().n_layers, StarELM().n_hidden, StarELM().n_draws) == (2, 200, 50)


def test_the_seed_decides_the_model(small):
    first, again, other = (small(seed=seed).fit(X, Y).decision_function(X) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_read_as_arrays_and_their_columns_checked(frame):
    columns = dict(zip("abcd", X.T, strict=True))
    model = ELM(n_hidden=20, seed=0).fit(frame(columns), frame({"y": Y})["y"])
    expected = ELM(n_hidden=20, seed=0).fit(X, Y).decision_function(X)
    assert_allclose(model.decision_function(frame(columns)), expected, atol=1e-4)
    assert model.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="column 1 of X is 'c', but it was 'b' in fit"):
        model.predict(frame({name: columns[name] for name in "acbd"}))
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize("rows", [[[0], [1]], [[False], [True]], [[7, 7], [7, 7]]])
def test_the_smallest_tables(small, rows):
    assert np.isfinite(small().fit(rows, ["a", "b"]).decision_function(rows)).all()


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([[1, 2], [3, np.nan]], [0, 1], "NaN or infinity at row 1, column 1"),
        ([[1, None], [3, 4]], [0, 1], "NaN or infinity at row 0, column 1"),
        ([[1, "red"], [3, "blue"]], [0, 1], "holding numbers.*red"),
        ([[1, 2], [3]], [0, 1], "rows of equal length"),
        ([{"a": 1}, {"a": 2}], [0, 1], "holding numbers.*dict"),
        (np.zeros((2, 1), "datetime64[s]"), [0, 1], "datetime64.* not supported"),
        (csr_array(np.eye(2)), [0, 1], "X is sparse"),
        ([1, 2], [0, 1], r"shape is \(2,\)"),
        (np.empty((0, 3)), [], "0 row"),
        ([[1], [2]], [0, 1, 1], r"each of 2 rows: its shape is \(3,\)"),
        ([[1], [2]], None, "it is None"),
        ([[1], [2]], ["a", "a"], "only one class, 'a'"),
        ([[1], [2]], [0.5, 1.5], "y holds 0.5"),
        ([[1], [2]], [1, np.nan], "y holds nan"),
        ([[1], [2]], ["a", np.nan], "missing labels.*float, str"),
        ([[1], [2]], ["a", None], "missing labels.*NoneType, str"),
        ([[1], [2]], ["1", 1], "mixed types: int, str"),
    ],
)
def test_bad_data_is_named_and_leaves_the_model_as_it_was(rows, labels, message):
    model = ELM(n_hidden=20, seed=0).fit(X, Y)
    before = model.predict(X)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(rows, labels)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (ELM, "n_hidden", 0),
        (ELM, "n_hidden", 2.5),
        (ELM, "n_hidden", True),
        (ELM, "penalty", 0),
        (ELM, "penalty", np.nan),
        (ELM, "penalty", "1"),
        (DensityELM, "seed", -1),
        (StackedELM, "n_layers", 0),
        (StackedELM, "n_kept", 0),
        (StackedELM, "n_kept", 200),
        (StarELM, "n_layers", 0),
        (StarELM, "n_draws", 0),
        (StarELM, "validation_fraction", 1),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*, not {value!r}"):
        kind(**{name: value}).fit(X, Y)


def test_an_unknown_parameter_is_named():
    with pytest.raises(ValueError, match="no parameter 'C': it has n_hidden, penalty, seed"):
        ELM().set_params(C=1)


def test_the_density_threshold_takes_only_two_classes():
    with pytest.raises(ValueError, match="y has 3 classes"):
        DensityELM().fit(X, SPECIES)
