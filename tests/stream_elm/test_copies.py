"""A copy of a model is its own, however it was made."""

import copy
import gc
import types
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from stream_elm import KDEThreshold
from stream_elm.formats import archive, files
from tests.support.rows import answers, events, learn, observe, reloaded, saved, small

ROWS = events(1800)


def arrays_in(root):
    """Every array that an object holds, however deep."""
    seen = set()
    waiting = [root]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | types.ModuleType | types.FunctionType):
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray):
            yield item
        waiting += gc.get_referents(item)


@pytest.fixture
def model():
    trained = small(ROWS[:600])
    observe(trained, ROWS[600:700])
    return trained


def test_a_deep_copy_shares_no_array_that_a_model_of_its_own_would_not(model):
    unrelated = reloaded(model)
    constants = set(map(id, arrays_in(unrelated)))
    own = set(map(id, arrays_in(model))) - constants
    assert len(own) > 50
    assert not own & set(map(id, arrays_in(copy.deepcopy(model))))


def test_deep_copies_learn_in_threads_as_they_do_alone(model):
    streams = [ROWS[600:1200], ROWS[1200:]]
    alone = [answers(learn(copy.deepcopy(model), rows), ROWS[:20]) for rows in streams]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(learn, [copy.deepcopy(model), model], streams))
    assert [answers(each, ROWS[:20]) for each in together] == alone


@pytest.mark.parametrize("wrap", [lambda model: model, KDEThreshold])
def test_a_model_that_joblib_maps_read_only_learns(model, wrap, tmp_path):
    original = wrap(model)
    joblib.dump(original, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for x, y in ROWS[600:700]:
        mapped.learn_one(x, y)
        original.learn_one(x, y)
    assert mapped.predict_proba_one(ROWS[0][0]) == original.predict_proba_one(ROWS[0][0])


def test_read_only_arrays_never_reach_a_kernel(model):
    """An old release's pickle holds bare arrays, which joblib maps."""
    content = archive.unpack(files.MODEL, saved(model), lambda _, content: content)
    for array in arrays_in(content):
        array.flags.writeable = False
    loaded = files.model_from(archive.VERSION, content)
    assert all(array.flags.writeable for array in arrays_in(loaded))
