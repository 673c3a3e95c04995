"""Seeded streams in which a key's own unlabelled past tells the label, and ways to run them."""

import datetime

import numpy as np
from sklearn.metrics import average_precision_score

from stream_elm import StarELMClassifier

START = datetime.datetime(2026, 1, 5)


def at(seconds):
    return START + datetime.timedelta(seconds=float(seconds))


def payments(count, seed=0, cards=400):
    """A payment a minute. One in 40 starts a burst of three more on its card, which are frauds.

    Any card may be hit, so labels say nothing about cards.
    """
    rng = np.random.default_rng(seed)
    events = []
    for minute in range(count):
        card = int(rng.integers(cards))
        events.append((60.0 * minute, card, False))
        if rng.random() < 1 / 40:
            events += [(60.0 * minute + 25 * n, card, True) for n in (1, 2, 3)]
    rows = []
    for seconds, card, is_fraud in sorted(events)[:count]:
        shop = (card + int(rng.integers(3))) % 50
        amount = round(float(rng.lognormal(3, 1)), 2)
        x = {"time": at(seconds), "card": f"c{card}", "shop": f"s{shop}", "amount": amount}
        rows.append((x, is_fraud))
    return rows


def machines(count, seed=0, n_machines=30, sensors=("heat", "noise")):
    """Readings in turn, with no time. The label is that the machine runs hotter than it used to."""
    rng = np.random.default_rng(seed)
    usual = rng.normal(60, 15, (n_machines, len(sensors)))
    hot_for = np.zeros(n_machines, int)
    rows = []
    for n in range(count):
        machine = n % n_machines
        hot_for[machine] = 6 if rng.random() < 0.015 else max(0, hot_for[machine] - 1)
        values = usual[machine] + rng.normal(size=len(sensors))
        values[0] += 5 * (hot_for[machine] > 0)
        x = {"machine": f"m{machine}", **dict(zip(sensors, values.tolist(), strict=True))}
        rows.append((x, bool(hot_for[machine])))
    return rows


def new_model(**parameters):
    return StarELMClassifier(**{"seed": 1, "n_hidden": 32} | parameters)


def observed(rows, **parameters):
    """A model that has observed these dicts, and learned nothing."""
    model = new_model(**parameters)
    for x in rows:
        model.observe_one(x)
    return model


def run(model, rows, delay, observes=True):
    """Each row's risk, when its label comes `delay` rows later."""
    risks = []
    for n, (x, _) in enumerate(rows):
        if observes:
            model.observe_one(x)
        risks.append(model.calibrated_proba_one(x).get(True, 0.0))
        if n >= delay:
            model.learn_one(*rows[n - delay])
    return risks


def precision(rows, risks):
    """The average precision on the second half."""
    half = len(rows) // 2
    return average_precision_score([y for _, y in rows[half:]], risks[half:])
