"""Seeded streams for the learner's tests, and ways to run and compare models."""

import datetime

import numpy as np

from stream_elm import StarELMClassifier
from stream_elm.serving import classifier_of, dumps, loads, model_of


def stream(count, seed=0, names="abcd", rule=lambda x: x["a"] + x["b"] > 0):
    """Rows of independent standard normal attributes, each with the rule's label."""
    values = np.random.default_rng(seed).standard_normal((count, len(names))).tolist()
    rows = [dict(zip(names, row, strict=True)) for row in values]
    return [(x, rule(x)) for x in rows]


def changed(rows, change):
    return [(change(dict(x)), y) for x, y in rows]


def without(rows, *names):
    return changed(rows, lambda x: {name: x[name] for name in x if name not in names})


def messy(count, seed):
    """Mixed types, missing values, three or four classes, and a schema that keeps changing."""
    rng = np.random.default_rng(seed)
    makers = {
        "float": lambda level: float(level + rng.normal()),
        7: lambda level: int(rng.poisson(2 + 3 * level)),
        ("a", 1): lambda level: bool(rng.random() < level / 3),
        "colour": lambda level: "rgb"[level] if rng.random() < 0.7 else "k",
        "spelled": lambda level: f"{level + rng.normal():.2f}",
        "id": lambda level: f"u{rng.integers(10**9)}",
        "wild": lambda level: [None, np.nan, np.inf, 1e308, -(10**400), 0.5][rng.integers(6)],
    }
    names, rows = list(makers), []
    for n in range(count):
        if n % 300 == 299:
            names = [name for name in makers if rng.random() < 0.7]
        level = int(rng.integers(3))
        label = "late" if n > count // 2 and rng.random() < 0.05 else f"class {level}"
        rows.append(({name: makers[name](level) for name in names if rng.random() < 0.95}, label))
    return rows


def events(count, seed=0, cards=300):
    """Every kind of value. One card in five is bad, and so is any event with the word "urgent"."""
    rng, start = np.random.default_rng(seed), datetime.datetime(2024, 1, 1)
    words = ["lunch", "rent", "gift", "taxi", "books", "fees", "tea", "bus", "hotel", "shoes"]
    rows = []
    for draws, numbers in zip(
        rng.integers(10**9, size=(count, 9)).tolist(),
        rng.standard_normal((count, 4)).tolist(),
        strict=True,
    ):
        card, shop, minute, urgent, tag, *note = draws
        card, urgent = card % cards, urgent % 10 == 0
        x = {
            "amount": numbers[0],
            "card": f"c{card}",
            "shop": {"kind": "pqr"[shop % 3]},
            "note": " ".join([words[each % 10] for each in note] + ["urgent"] * urgent),
            "at": start + datetime.timedelta(minutes=minute % 100_000),
            "tags": [f"t{tag % 7}", f"t{tag % 11}"],
            "place": numbers[1:],
        }
        rows.append((x, card % 5 == 0 or urgent))
    return rows


def trained(rows, **parameters):
    model = StarELMClassifier(**{"seed": 1} | parameters)
    for x, y in rows:
        model.learn_one(x, y)
    return model


def read(model, rows):
    return model_of(model).reader.rows([x for x, _ in rows])


def learn(model, rows, weights=None):
    """In one call."""
    model_of(model).learn(read(model, rows), [y for _, y in rows], weights)
    return model


def observe(model, rows):
    model_of(model).observe(read(model, rows))


def answer(model, rows):
    return model_of(model).answer(read(model, rows))


def small(rows=(), **parameters):
    """A model of few nodes, which has learned the rows in one call."""
    return learn(StarELMClassifier(**{"seed": 1, "n_hidden": 48} | parameters), rows)


def risks(model, rows):
    """Each row's calibrated probability of the class True."""
    found = answer(model, rows)
    return found.probabilities[:, found.classes.index(True)]


def merged(model):
    """The attributes that each merge took away."""
    return [change.attributes for change in model_of(model).changes() if change.kind == "merge"]


def saved(model):
    return dumps(model_of(model))


def reloaded(model):
    return classifier_of(loads(saved(model)))


def prequential(model, rows, delay=0):
    """Each row's prediction, made before its label is learned."""
    predictions = []
    for n, (x, _) in enumerate(rows):
        if delay:
            model.observe_one(x)
        predictions.append(model.predict_one(x))
        if n >= delay:
            model.learn_one(*rows[n - delay])
    return predictions


def accuracy(model, rows):
    """Test, then train."""
    predictions = prequential(model, rows)
    return np.mean([answer == y for answer, (_, y) in zip(predictions, rows, strict=True)])


def held_out(model, rows):
    decisions = answer(model, rows).decisions
    return np.mean([found == y for found, (_, y) in zip(decisions, rows, strict=True)])


def answers(model, rows):
    """Equal, to the last bit, for models that are the same."""
    return [model.predict_proba_one(x) for x, _ in rows]


def pinned_streams():
    """Rows and a label delay, for each stream on which release 1.0's answers were recorded."""

    def losing(rows, after, *names):
        return rows[:after] + without(rows[after:], *names)

    def thirds(x):
        return int(x["a"] + x["c"] > 0) + int(x["b"] * x["d"] > 0.2)

    return {
        "two classes": (losing(stream(3000, 1), 1500, "b"), 0),
        "three classes, late": (losing(stream(3000, 2, rule=thirds), 1500, "c"), 200),
        "past the window": (losing(stream(12_000, 3), 10_000, "a", "d"), 0),
    }


def chances(rows, delay, every=20):
    """The calibrated probabilities that some of the rows were given, before their labels."""
    model, found = StarELMClassifier(seed=1, label_delay=delay), []
    for n, (x, _) in enumerate(rows):
        if delay:
            model.observe_one(x)
        if n % every == 0 and n > delay + 100:
            found.append([p for _, p in sorted(model.calibrated_proba_one(x).items())])
        if n >= delay:
            model.learn_one(*rows[n - delay])
    return np.array(found)
