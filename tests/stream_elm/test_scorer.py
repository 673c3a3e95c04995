"""A scorer is cheap to make, and is left alone by all that its model does later."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_elm.features import table
from stream_elm.serving import (
    Reader,
    Scorer,
    dump_changes,
    dump_snapshot,
    dumps,
    load_snapshot,
    loads,
    merge_changes,
    model_of,
)
from tests.support.rows import events, learn, observe, small, without

ROWS = events(2500)
PROBES = Reader().rows([x for x, _ in events(100, seed=1)])


def said(source):
    found = source.answer(PROBES)
    return tuple(found.decisions), found.probabilities.tobytes()


def test_later_learning_and_compactions_leave_it_alone_on_another_thread(monkeypatch):
    monkeypatch.setattr(table, "SPARE_ROWS", 16)
    model = small(ROWS[:25])
    live, scorers, checks = model_of(model), [], []
    with ThreadPoolExecutor(1) as other:
        for start in range(25, 2500, 25):
            scorers.append((live.scorer(), said(live)))
            checks += [(other.submit(said, each), first) for each, first in scorers[-3:]]
            learn(model, ROWS[start : start + 25])
    assert all(found.result() == first for found, first in checks)
    assert all(said(scorer) == first for scorer, first in scorers)
    assert len({id(scorer.stages.tables()["keys"].arrays.data) for scorer, _ in scorers}) > 2
    assert said(live) == said(model_of(small(ROWS)))


def test_it_shares_the_tables_memory_and_so_does_a_copy():
    live = model_of(small(ROWS[:500]))
    for chain in (live.scorer().stages, live.copy().features.chain):
        for name, original in live.features.chain.tables().items():
            assert chain.tables()[name].arrays.data is original.arrays.data


def test_a_copy_and_its_original_go_their_own_ways():
    live = model_of(small(ROWS[:500]))
    parts = ROWS[500:900], ROWS[900:1300]
    models = [live, live.copy()]
    for start in range(0, 400, 50):
        for which, each in enumerate(models):
            rows = parts[which][start : start + 50]
            each.learn(each.reader.rows([x for x, _ in rows]), [y for _, y in rows])
    for which, each in enumerate(models):
        assert said(each) == said(model_of(small(ROWS[:500] + parts[which])))


def test_two_that_answer_differently_never_share_a_revision():
    model, seen = small(ROWS[:600]), {}
    live = model_of(model)
    steps = [
        *[lambda row=row: learn(model, [row]) for row in ROWS[600:700]],
        *[lambda row=row: observe(model, [row]) for row in without(ROWS[:60], "card")],
        *[lambda row=row: observe(model, [row]) for row in ROWS[:40]],
        lambda: setattr(model, "cut", 0.001),
        lambda: setattr(model, "cut", 0.999),
        lambda: live.count_default(PROBES, False),
        lambda: live.correct(PROBES, [True] * PROBES.size, False),
        lambda: live.forget("card", [f"c{n}" for n in range(100)]),
        lambda: learn(model, [(ROWS[0][0], "a third class")]),
    ]
    for step in steps:
        before = live.revision
        step()
        scorer = live.scorer()
        assert scorer.revision >= before
        assert seen.setdefault(scorer.revision, said(scorer)) == said(scorer)
    assert [change.kind for change in live.changes() if "card" in change.attributes][-2:] == [
        "merge",
        "growth",
    ]


def test_it_can_be_pickled():
    scorer = model_of(small(ROWS[:300])).scorer()
    assert said(pickle.loads(pickle.dumps(scorer))) == said(scorer)


def test_a_blank_one_answers_none():
    assert set(Scorer.blank().answer(PROBES).decisions) == {None}


@pytest.mark.parametrize("delay", [0, 100])
def test_the_head_and_the_changes_make_the_whole(delay):
    model, changes, mark, follower = small(label_delay=delay), [], 0, None
    live = model_of(model)
    for start, stop in ((0, 1000), (1000, 1010), (1010, 1500)):
        learn(model, ROWS[start:stop])
        if stop == 1500:
            live.forget("card", ["c5"])
        changes.append(dump_changes(live, mark))
        mark, older = live.mark, follower and (follower, said(follower))
        head = dump_snapshot(live.scorer(), tables=False)
        follower = load_snapshot(head, changes[-1], onto=follower)
        assert said(follower) == said(live)
        assert not older or said(older[0]) == older[1]
    assert len(changes[1]) < len(changes[0]) / 4
    head = dumps(live, tables=False)
    assert dumps(loads(head, *changes)) == dumps(loads(head, merge_changes(changes))) == dumps(live)
    with pytest.raises(ValueError, match="rows"):
        loads(head)
    assert said(load_snapshot(dump_snapshot(follower))) == said(live)
