"""Keys, text and times on their way through the pipeline."""

import itertools
import json
import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import replace

from connectors.errors import UserError
from connectors.pipeline import packing
from connectors.pipeline.answers import predict
from connectors.pipeline.counts import Counts
from connectors.pipeline.join import table
from connectors.pipeline.join.join import Join
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from stream_elm.serving import Model, Reader, Timestamp
from tests.support.streams import feed, labelled, labels_of, payments, unlabelled

pytestmark = pytest.mark.lengthy

MODEL = ModelSettings(n_hidden=32, seed=0, positive_class="fraud")


def rows_of(batch):
    starts, slots, values = batch.entries.trimmed()
    return [(slots[a:b].tolist(), values[a:b].tobytes()) for a, b in itertools.pairwise(starts)]


def spy(monkeypatch, owner, name):
    """The calls of a method, as its first argument and its result."""
    calls, method = [], getattr(owner, name)

    def recording(self, first, *others):
        calls.append((first, result := method(self, first, *others)))
        return result

    monkeypatch.setattr(owner, name, recording)
    return calls


@pytest.mark.parametrize("names", [3, 2000])
def test_rows_come_back_from_the_disk_as_they_were(names):
    rows = [e.attributes for e in payments(3) + labelled(3)] + [{}, {"a": None}]
    rows += [{f"n{row}-{n}": n for n in range(names)} for row in range(2)]
    for part in (rows, rows[3:6], rows[6:7]):
        batch = Reader().rows(part)
        stored = [packing.dump_served(packing.Served(r, 1, 0, 5)) for r in packing.pack(batch)]
        back = packing.unpack([packing.load_served(each).row for each in stored[::-1]], Reader())
        assert rows_of(back) == rows_of(batch)[::-1]
        assert (back.names, back.keyed) == (batch.names, batch.keyed)


def test_a_row_from_the_middle_of_a_batch_is_packed_alone_as_with_the_others():
    batch = Reader().rows([e.attributes for e in payments(2) + labelled(2)])
    for at, row in enumerate(packing.pack(batch)):
        for packed in ([row], packing.pack(batch.part(at, at + 1))):
            assert rows_of(packing.unpack(packed, Reader())) == [rows_of(batch)[at]]


def test_a_row_is_read_once_and_learned_as_it_was_answered_at_any_delay(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_BUFFER_BYTES", 200_000)
    read = spy(monkeypatch, Reader, "rows")
    answered, learned = spy(monkeypatch, Model, "answer_events"), spy(monkeypatch, Model, "learn")
    events, rng, order = payments(1500), random.Random(0), []
    due = {e.id: e.id + int(rng.expovariate(1 / 300)) for e in events}
    for run in (range(0, 700, 50), range(700, 1500, 50)):
        with StateStore(tmp_path) as store:
            running = Pipeline(MODEL, None, store, monitors=True)
            for start in run:
                running.answer(unlabelled(events[start : start + 50]))
                arrived = [e for e in events if start <= due[e.id] < start + 50]
                order += [int(pair.id) for pair in running.learn(labels_of(arrived, start + 50))[0]]
            running.checkpoint({})
    assert [row for rows, _ in read for row in rows] == [e.attributes for e in events]
    served = [row for _, answers in answered for row in rows_of(answers.batch)]
    assert [row for batch, _ in learned for row in rows_of(batch)] == [served[n] for n in order]
    assert len(order) > 1000
    assert len(served[-1][0]) > len(rows_of(read[-1][1])[-1][0])  # it has derived columns


def chargebacks(running, events):
    """Labels come for the frauds alone, 100 events late. Returns the risks of the answers."""
    risks = []
    for start in range(0, len(events), 100):
        now = events[start + 99].timestamp
        answers = running.answer(unlabelled(events[start : start + 100]))
        risks += [p.probabilities.get("fraud") for p in answers]
        running.learn(labels_of([e for e in payments(100, now - 199) if e.label == "fraud"], now))
        running.advance([now])
    return risks


def test_a_chargeback_counts_against_its_key_before_its_wait_ends():
    running = Pipeline(MODEL, PipelineSettings(label_wait=1, default_label="ok"))
    chargebacks(running, payments(4000))
    row = payments(1)[0].attributes
    new = [Event(f"{c}{n}", row | {"card": c}, 4000) for c in ("good", "bad") for n in range(5)]
    running.answer(new)
    learned = running.counts.learned
    running.learn([Label(event.id, "fraud", 4000) for event in new[5:]])
    good, bad = (p.probabilities["fraud"] for p in running.answer([new[0], new[5]]))
    assert running.counts.learned == learned
    assert bad > 0.5 > 0.1 > good


def test_a_restart_is_exact_with_a_default_label_and_rebuilds_beside_the_loop(tmp_path):
    def run(folder, *parts):
        risks = []
        for part in parts:
            with StateStore(folder) as store, ThreadPoolExecutor(1) as executor:
                settings = PipelineSettings(label_wait=0.5, default_label="ok")
                running = Pipeline(MODEL, settings, store, True, executor)
                risks += chargebacks(running, part)
                running.checkpoint({})
        return risks

    events = payments(1800)
    whole = run(tmp_path / "whole", events)
    parts = (events[start : start + 600] for start in range(0, 1800, 600))
    assert run(tmp_path / "parts", *parts) == whole
    assert len(set(whole)) > 500


def test_a_checkpoint_holds_the_state_of_the_moment_it_was_prepared(tmp_path):
    settings, probes = PipelineSettings(default_label="ok", label_wait=0.2), payments(20, 5000)
    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, settings, store)
        chargebacks(running, payments(1000))
        expected = predict(running.scorer(), probes, 0, Counts(), settings)
        commit = running.prepare_checkpoint({})
        running.answer(unlabelled(payments(500, 1000)))
        commit()
    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, settings, store)
        assert predict(running.scorer(), probes, 0, Counts(), settings) == expected
        assert running.counts.events == 1000


def test_time_attributes_name_numbers_that_are_times():
    events = [
        replace(e, attributes=e.attributes | {"t": 1.7e9 + 977 * e.id}) for e in labelled(600)
    ]
    running = Pipeline(ModelSettings(n_hidden=16, time_attributes=("t",)))
    feed(running, events)
    assert running.learner.describe().kinds["t"] == "time"


def test_names_that_never_repeat_leave_the_checkpoint_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_elm.training.window.MOST_ENTRIES", 2000)
    monkeypatch.setattr("stream_elm.rows.names.MOST_NAMES", 1000)
    sizes = []
    with StateStore(tmp_path) as store:
        running = Pipeline(ModelSettings(n_hidden=16, seed=0), None, store, monitors=True)
        for numbers in (range(700), range(700, 800)):
            rows = ({f"{n}-{k}": 1.0 for k in range(100)} for n in numbers)
            feed(running, [Event(None, row, 0, n % 2) for n, row in enumerate(rows)], batch=20)
            running.checkpoint({})
            parts = store.db.execute("SELECT sum(length(value)) FROM parts").fetchone()[0]
            sizes.append(parts + sum(map(len, store.model())))
    assert sizes[1] - sizes[0] < 5 * 100 * 100  # a name and its value would take 16 bytes or more


def test_events_that_wait_with_names_of_their_own_hold_bounded_memory(monkeypatch):
    monkeypatch.setattr(table, "_BUFFER_BYTES", 100_000)
    store = StateStore()
    join, held = Join(PipelineSettings(), store), []
    for start in range(0, 600, 100):
        events = [Event(n, {f"{n}-{k}": 1.0 for k in range(50)}) for n in range(start, start + 100)]
        rows = packing.pack(Reader().rows([event.attributes for event in events]))
        join.add(events, [packing.Served(row, None, None, 0) for row in rows], [])
        held += [weakref.ref(layout) for layout, _ in rows]
    assert join.table.sizes[0] == 600
    assert sum(layout() is not None for layout in held) <= 200


@pytest.fixture(scope="module")
def taught():
    running = Pipeline(MODEL, PipelineSettings(reasons=2))
    feed(running, payments(3000))
    return running


def test_alerts_carry_their_reasons_and_a_scorer_gives_the_same(taught):
    events, settings = unlabelled(payments(200, 3000)), taught.settings
    answers = taught.answer(events)
    assert answers == predict(
        taught.scorer(), events, taught.model_version, Counts(), settings, "fraud", taught.recent
    )
    messages = [json.loads(p.encode()) for p in answers]
    assert all(("reasons" in m) == (m["prediction"] == "fraud") for m in messages)
    alerts = [(e, m["reasons"]) for e, m in zip(events, messages, strict=True) if "reasons" in m]
    assert len(alerts) > 10
    for event, (first, second) in alerts:
        assert (first["attribute"], first["value"]) == ("card", event.attributes["card"])
        assert first["effect"] > abs(second["effect"])


def test_with_no_positive_class_every_answer_has_reasons_of_bounded_size(taught):
    moment = datetime(2026, 3, 1, tzinfo=UTC)
    odd = {"note": "gift card " * 9999, "tags": ["fee"] * 9999, "at": Timestamp(1.0, moment)}
    events = [replace(e, attributes=e.attributes | odd) for e in payments(5)]
    for answer in predict(taught.scorer(), events, 1, Counts(), PipelineSettings(reasons=99)):
        values = {r["attribute"]: r["value"] for r in json.loads(answer.encode())["reasons"]}
        assert values["at"] == "2026-03-01T00:00:00Z"
        assert np.isfinite([reason.effect for reason in answer.reasons]).all()
        assert len(answer.encode()) < 1500


def test_a_river_classifier_has_no_reasons_to_give():
    with pytest.raises(UserError, match="--reasons needs Star-ELM"):
        Pipeline(
            ModelSettings(classifier="river.dummy.PriorClassifier"), PipelineSettings(reasons=1)
        )
