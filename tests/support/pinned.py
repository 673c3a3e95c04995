"""The seeded streams on which release 2.0's probabilities were recorded.

`fixtures/release-2.0/probabilities` has two files for each processor that the release was run on:
the probabilities that each function of `RUNS` gave, and the processor's kind and libraries. The
functions use the public interface alone. Changing a stream here invalidates its recordings.
"""

import datetime
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stream_elm import StarELMClassifier

RECORDINGS = Path(__file__).parents[1] / "fixtures" / "release-2.0" / "probabilities"
WORDS = ("lunch", "rent", "gift", "taxi", "books", "fees", "tea", "bus", "hotel", "shoes")
START = datetime.datetime(2024, 1, 1)
# One row in so many has its probabilities recorded.
EVERY = 20


class Run(NamedTuple):
    """Every `EVERY`th row's calibrated probabilities and its class, with the classes sorted."""

    probabilities: np.ndarray  # rows × classes; 0 for a class that the model had not met
    labels: np.ndarray  # indexes of columns

    @classmethod
    def of(cls, probabilities, rows):
        classes = sorted({y for _, y in rows})
        return cls(probabilities, np.array([classes.index(y) for _, y in rows[::EVERY]]))


def pick(rng, count):
    """A whole number below `count`. Of all its draws, Python keeps only `random()` for good."""
    return int(rng.random() * count)


def noise(rng):
    """A bell-shaped number with mean 0 and variance 1."""
    return 2 * (rng.random() + rng.random() + rng.random()) - 3


def payments(count, seed, rule, cards=300):
    """Rows of a key, a category and three numbers, each with the label `rule(x, card, rng)`."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        card = pick(rng, cards)
        x = {name: noise(rng) for name in "abc"}
        x["card"] = f"c{card}"
        x["shop"] = "pqr"[pick(rng, 3)]
        rows.append((x, rule(x, card, rng)))
    return rows


def common(x, card, rng):
    return x["a"] + x["b"] + 2 * (card % 5 == 0) + noise(rng) / 2 > 1


def rare(x, card, rng):
    """About one row in twenty."""
    return x["a"] * x["b"] + 2 * (card % 25 == 0) + noise(rng) / 2 > 2.2


def one_of_twelve(x, card, rng):
    return card % 6 + 6 * (x["a"] + noise(rng) / 2 > 0)


def without(rows, *names):
    return [({name: x[name] for name in x if name not in names}, y) for x, y in rows]


def losing(rows, name, after):
    """The rows, of which all but the first `after` lack an attribute."""
    return rows[:after] + without(rows[after:], name)


def row_by_row(rows, delay=0, observing=False, **parameters):
    """Answer each row, and learn it `delay` rows later."""
    model = StarELMClassifier(seed=1, label_delay=delay, history=False, **parameters)
    classes = sorted({y for _, y in rows})
    found = []
    for number, (x, _) in enumerate(rows):
        if observing:
            model.observe_one(x)
        if number % EVERY == 0:
            answer = model.calibrated_proba_one(x)
            found.append([answer.get(label, 0.0) for label in classes])
        if number >= delay:
            model.learn_one(*rows[number - delay])
    return Run.of(np.array(found), rows)


def frame_by_frame(rows, size, delay):
    """As `row_by_row` when it observes, but in frames of `size` rows, which divides `delay`."""
    model = StarELMClassifier(seed=1, label_delay=delay, history=False)
    table = pd.DataFrame([x for x, _ in rows])
    labels = pd.Series([y for _, y in rows])
    classes = sorted(set(labels))
    found = []
    for start in range(0, len(rows), size):
        frame = table[start : start + size]
        model.observe_many(frame)
        answers = model.calibrated_proba_many(frame[::EVERY])
        found.append(answers.reindex(columns=classes, fill_value=0.0).to_numpy(float))
        if start >= delay:
            labelled = slice(start - delay, start - delay + size)
            model.learn_many(table[labelled], labels[labelled])
    return Run.of(np.concatenate(found), rows)


def every_kind_of_value():
    rng = random.Random(11)
    rows = []
    for x, y in payments(3000, 1, common):
        urgent = rng.random() < 0.1
        words = [WORDS[pick(rng, len(WORDS))] for _ in range(4)]
        more = {
            "note": " ".join(words + ["urgent"] * urgent),
            "at": START + datetime.timedelta(minutes=pick(rng, 100_000)),
            "sent": 1_700_000_000 + pick(rng, 10**7),
            "zip": 1000 + pick(rng, 20),
            "tags": [f"t{pick(rng, 7)}", f"t{pick(rng, 11)}"],
            "place": [noise(rng) for _ in range(3)],
            "buyer": {"new": rng.random() < 0.3},
            "tip": noise(rng) if rng.random() < 0.7 else None,
        }
        rows.append((x | more, y or urgent))
    return row_by_row(rows, nominal_attributes=["zip"], time_attributes=["sent"])


def late_labels_observing():
    return row_by_row(losing(payments(3000, 2, common), "b", 2000), delay=300, observing=True)


def late_labels_never_observing():
    return row_by_row(losing(payments(3000, 2, common), "b", 2000), delay=300)


def late_labels_by_frames():
    return frame_by_frame(losing(payments(3000, 3, common), "b", 2000), size=100, delay=300)


def rare_class():
    """Long enough for the logistic head and the trees to join, and for the window to be trimmed."""
    return row_by_row(payments(12_000, 4, rare))


def merge():
    """Of numbers alone, so that only the ridge heads and the memory answer."""
    rows = without(payments(3000, 5, common), "card", "shop")
    return row_by_row(losing(rows, "a", 1500))


def many_classes():
    return row_by_row(payments(3000, 6, one_of_twelve))


def drift():
    rows = without(payments(4000, 7, common), "card")
    return row_by_row(rows[:2000] + [(x, not y) for x, y in rows[2000:]])


RUNS = {
    run.__name__: run
    for run in (
        every_kind_of_value,
        late_labels_observing,
        late_labels_never_observing,
        late_labels_by_frames,
        rare_class,
        merge,
        many_classes,
        drift,
    )
}
