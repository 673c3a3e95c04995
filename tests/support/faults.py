"""Seeded streams of sensors, the faults that befall them, and ways to show them to a model."""

import numpy as np

from stream_elm import StarELMClassifier
from stream_elm.serving import Model


def readings(count, seed=0, n_machines=40):
    """Readings in turn. Each machine has its own normal, and `load` moves two of its sensors.

    The label is that the machine shakes more than its load explains.
    """
    rng = np.random.default_rng(seed)
    usual = rng.normal(0, 1, (n_machines, 3))
    rows = []
    for n in range(count):
        own = usual[n % n_machines]
        load = rng.uniform(0.4, 0.8)
        excess = rng.normal()
        x = {
            "machine": f"m{n % n_machines}",
            "load": load,
            "heat": 60 + 4 * own[0] + 20 * load + rng.normal(),
            "shake": 3 + 0.05 * own[1] + load + 0.15 * excess,
            "hum": 70 + 3 * own[2] + rng.normal(),
        }
        rows.append((x, bool(excess > 1)))
    return rows


def plain(rows):
    """The same without the machine's id: a stream of only numbers."""
    return [({k: v for k, v in x.items() if k != "machine"}, y) for x, y in rows]


def changed(rows, change, start, stop=None, machines=None):
    """The rows, with `change` applied to the dicts in a span; or only to some machines' there."""
    stop = len(rows) if stop is None else stop
    return [
        (change(dict(x)), y)
        if start <= n < stop and (machines is None or x["machine"] in machines)
        else (x, y)
        for n, (x, y) in enumerate(rows)
    ]


def reads(name, value):
    return lambda x: x | {name: value}


def scaled(name, slope, intercept=0.0):
    return lambda x: x | {name: slope * x[name] + intercept}


def renamed(old, new):
    return lambda x: {new if name == old else name: value for name, value in x.items()}


def absent(name):
    return lambda x: {each: value for each, value in x.items() if each != name}


def frozen_by_machine(name):
    """Each machine goes on sending the first value that it is given."""
    first = {}
    return lambda x: x | {name: first.setdefault(x["machine"], x[name])}


def watched(rows, entities=False, **settings):
    """A model that has observed the rows, and each row as it was mended: a dict of its numbers."""
    model = Model.new(n_hidden=8, seed=1, **settings)
    batch = model.reader.rows([x for x, _ in rows])
    if entities:
        batch = batch._replace(entities=[x["machine"] for x, _ in rows])
    mended = [{} for _ in rows]
    for name, column in model.observe(batch).columns().items():
        for row, value in zip(column.rows.tolist(), column.values.tolist(), strict=True):
            mended[row][name] = value
    return model, mended


def actions(model):
    """The guard's changes, each as its kind and its attributes."""
    return [(change.kind, *change.attributes) for change in model.changes() if change.detail]


def risks(rows, delay, start, **parameters):
    """Test-then-train with late labels. Return the model, and its risks from `start` on."""
    model = StarELMClassifier(**{"n_hidden": 32, "seed": 1, "label_delay": delay} | parameters)
    given = []
    for n, (x, _) in enumerate(rows):
        model.observe_one(x)
        if n >= start:
            given.append(model.calibrated_proba_one(x)[True])
        if n >= delay:
            model.learn_one(*rows[n - delay])
    return model, np.array(given)
