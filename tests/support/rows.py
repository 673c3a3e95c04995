"""Seeded streams for the learner's tests, and ways to run and compare models."""

import numpy as np

from stream_elm import StarELMClassifier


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


def trained(rows, **parameters):
    model = StarELMClassifier(**{"seed": 1} | parameters)
    for x, y in rows:
        model.learn_one(x, y)
    return model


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
    return np.mean([model.predict_one(x) == y for x, y in rows])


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
