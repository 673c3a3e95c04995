"""Spoils one field of a valid file, then loads and uses it. Run with numba's bounds checks on."""

import faulthandler
import functools
import operator
import sys
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from stream_elm.formats import archive, files
from stream_elm.serving import Model, model_of
from tests.support.keyed import new_model, payments, run
from tests.support.rows import events, messy

FIXTURES = Path(__file__).parents[2] / "fixtures"
CURRENT = f"v{archive.VERSION}"
KINDS = {"model": (files.MODEL, files.loads), "snapshot": (files.SNAPSHOT, files.load_snapshot)}
WHOLE = [0, 1, -1, 2, 255, 70_000, 10**9, 2**31 - 1, 2**52, -(2**63)]
REAL = [0.0, -1.0, 1e-300, 1e29, -1e29, 1e199, np.nan, np.inf]
STUCK_SECONDS = 120  # a kernel that never ends cannot be interrupted from Python


def leaves(tree, path=()):
    if isinstance(tree, dict | list) and len(tree):
        for key in tree if isinstance(tree, dict) else range(min(len(tree), 3)):
            yield from leaves(tree[key], (*path, key))
    if path:
        yield path


def spoiled(value, rng):
    if not (isinstance(value, np.ndarray) and value.size):
        return rng.choice([*WHOLE * 3, *REAL, None, "text", [], np.zeros(2)])
    if rng.random() < 0.15:
        return rng.choice([value[1:], value[..., :-1], value[::-1], value.ravel()[:0]])
    value, places = value.copy(), rng.choice([0, -1, rng.randrange(value.size), slice(None)])
    with np.errstate(over="ignore"):
        new = np.array(rng.choice(REAL if value.dtype.kind == "f" else WHOLE))
        value.reshape(-1)[places] = new.astype(value.dtype)
    return value


@functools.cache
def examples_of(version):
    if version == CURRENT:
        return payments(2400)[1700:]
    if version == "v1":
        return messy(700, seed=6)
    return [(x, "bad" if y else "good") for x, y in events(700, cards=150)]


@functools.cache
def file_of(version, name):
    """A released format's fixture, or for today's format a model that is in the midst of it all."""
    if version != CURRENT:
        return (FIXTURES / version / f"{name}.elm").read_bytes()
    classifier = new_model(n_hidden=8, label_delay="auto")
    run(classifier, [(x | {"due": x["time"]}, y) for x, y in payments(1800)], delay=200)
    model = model_of(classifier)
    assert len(model.describe().history.used) > 1
    return files.dumps(model) if name == "model" else files.dump_snapshot(model.scorer())


@functools.cache
def batch_of(version, name):
    source = KINDS[name][1](file_of(version, name))
    return source.reader.rows([x for x, _ in examples_of(version)])


def load_and_use(version, name, path, change):
    """Return whether the file was refused."""
    kind, load = KINDS[name]
    content = content_of(version, name)
    parent = functools.reduce(operator.getitem, path[:-1], content)
    parent[path[-1]] = change(parent[path[-1]])
    archive.VERSION, current = int(version[1:]), archive.VERSION
    data = archive.pack(kind, content)
    archive.VERSION = current
    batch = batch_of(version, name)
    try:
        source = load(data)
    except ValueError:
        return True
    source.answer(batch.part(0, 20))
    source.explain(batch.part(0, 2))
    source.history_values(batch.part(0, 2))
    if isinstance(source, Model):
        source.observe_and_hold(batch.part(100, batch.size))
        source.learn(batch, [y for _, y in examples_of(version)])
        source.answer(batch.part(0, 20))
        source.describe()
    return False


def content_of(version, name):
    return archive.unpack(KINDS[name][0], file_of(version, name), lambda _, content: content)


def fuzz(version, name, examples):
    paths, refusals = list(leaves(content_of(version, name))), []

    @settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sampled_from(paths), st.randoms(use_true_random=True))
    def check(path, rng):
        faulthandler.dump_traceback_later(STUCK_SECONDS, exit=True)
        refusals.append(load_and_use(version, name, path, lambda value: spoiled(value, rng)))

    assert not load_and_use(version, name, paths[0], lambda value: value)
    check()
    faulthandler.cancel_dump_traceback_later()
    assert 0 < sum(refusals) < len(refusals)


if __name__ == "__main__":
    for version in (CURRENT, "v2", "v1"):
        for name in KINDS:
            fuzz(version, name, int(sys.argv[1]))
