"""Why a row got its answer."""

import numpy as np
import pytest

from stream_elm.serving import model_of
from tests.support.rows import answer, read, saved, small

WORDS = ["lunch", "rent", "gift", "taxi", "books", "fees", "tea", "bus", "hotel", "shoes"]
CAUSES = "amount", "speed", "card", "note"


def planted(count, seed):
    """Rows, each labelled with the one attribute that makes it an alert, or with None."""
    rng, rows = np.random.default_rng(seed), []
    for at in rng.integers(40, size=count).tolist():
        cause = CAUSES[at] if at < len(CAUSES) else None
        x = {name: rng.normal() + 6 * (name == cause) for name in ("amount", "speed", "other")}
        x["card"] = f"c{rng.integers(300, 315) if cause == 'card' else rng.integers(300)}"
        x["shop"] = f"s{rng.integers(200)}"
        words = [WORDS[n] for n in rng.integers(10, size=5)]
        x["note"] = " ".join(["urgent", *words[1:]] if cause == "note" else words)
        rows.append((x, cause))
    return rows


@pytest.fixture(scope="module")
def model():
    return small([(x, bool(cause)) for x, cause in planted(6000, 0)], n_hidden=64)


@pytest.fixture(scope="module")
def probes():
    return planted(2000, 1)


@pytest.mark.parametrize("cause", CAUSES)
def test_the_planted_cause_comes_first(model, probes, cause):
    rows = [row for row in probes if row[1] == cause]
    pairs = zip(rows, answer(model, rows).decisions, strict=True)
    firsts = [next(iter(model.explain_one(x))) for (x, _), alert in pairs if alert]
    assert len(firsts) > 0.8 * len(rows)
    assert firsts.count(cause) >= 0.9 * len(firsts)


def test_rows_are_explained_alike_alone_and_together_and_nothing_changes(model, probes):
    before, alone = saved(model), [model.explain_one(x) for x, _ in probes[:50]]
    assert model_of(model).scorer().explain(read(model, probes[:50])) == alone
    assert all(list(each.values()) == sorted(each.values(), reverse=True) for each in alone)
    assert set(model.explain_one({"amount": 1.0, "speed": None, "strange": 1})) == {"amount"}
    assert saved(model) == before


def test_debug_one_is_the_explanation_as_a_table(model, probes):
    x = next(x for x, cause in probes if cause == "note")
    head, _, *lines = model.debug_one(x).splitlines()
    assert head.startswith("Predicts True")
    for line, (name, push) in zip(lines, model.explain_one(x).items(), strict=True):
        assert line.startswith(repr(name))
        assert repr(x[name])[:40] in line
        assert line.endswith(f"{push:+.3f}")


def test_there_is_nothing_to_explain_before_two_classes():
    assert small().debug_one({"a": 1}) == "Nothing has been learned yet."
    assert small([({"a": 1}, True)]).explain_one({"a": 1}) == {}
