"""History in the pipeline: each event counts once, and is learned as it was answered."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from connectors.pipeline import packing, repeats
from connectors.pipeline.counts import Counts
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.history_columns import without_history
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label, Message
from connectors.pipeline.settings import AttributeSettings, DecodingSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from tests.support.streams import feed
from tests.support.takeovers import MODEL, history_columns, history_of, payment, payments


def fed(events, settings=None, batch=100):
    running = Pipeline(MODEL, settings)
    feed(running, events, batch)
    return running


def history_after(events, settings=None, batch=100):
    return history_of(fed(events, settings, batch).learner.model)


def spy_on_learning(running, monkeypatch):
    """Return a list that gains each batch that the model is given to learn."""
    learned = []
    learn = running.learner.learn

    def noting(rows, *others):
        learned.append(rows)
        return learn(rows, *others)

    monkeypatch.setattr(running.learner, "learn", noting)
    return learned


def test_history_is_the_same_with_labels_inside_with_none_and_when_frozen():
    plain = history_after(payments(range(600)))
    assert plain[0] == 600
    assert history_after(payments(range(600), labelled=True)) == plain
    assert history_after(payments(range(600)), PipelineSettings(freeze=True)) == plain


def test_the_version_names_what_was_learned_and_not_history():
    running = fed(payments(range(600), labelled=True))
    version = running.model_version
    feed(running, payments(range(600, 700)))
    assert history_of(running.learner.model)[0] == 700
    assert running.model_version == version


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_an_event_that_comes_twice_counts_once(batch):
    numbers = [each for n in range(400) for each in ([n, n, n // 2] if n % 5 == 0 else [n])]
    assert history_after(payments(numbers), batch=batch) == history_after(payments(range(400)))


def test_an_event_that_comes_twice_gets_the_same_answer():
    running = fed(payments(range(3000), labelled=True))
    first = feed(running, payments(range(3000, 3100)))
    again = feed(running, payments(range(3000, 3100)))
    assert [each.probabilities for each in again] == [each.probabilities for each in first]


def test_events_that_only_share_an_id_or_have_none_all_count():
    same_id = [msgspec.structs.replace(event, id="pump-1") for event in payments(range(300))]
    no_id = [Event(None, payment(0)[0])] * 50
    assert history_after(same_id + no_id)[0] == 350


def test_only_the_latest_events_are_told_apart(monkeypatch):
    monkeypatch.setattr(repeats, "MOST_EVENTS", 50)
    running = fed(payments([*range(300), 250, 249]))
    assert history_of(running.learner.model)[0] == 301
    assert len(running.recent.latest(1000)) == 50


def test_a_request_that_meets_its_copy_in_the_middle_of_being_observed_still_gets_history():
    running = fed(payments(range(600)))
    model = running.learner.model
    scorer = model.scorer()  # as the thread that answers requests has it
    rows = model.reader.row(payment(600)[0])
    asked = []

    def observe_as_a_request_comes(new):
        asked.append(running.recent.derive(rows, [600], scorer.derive))
        return model.observe(new)

    observed, _ = running.recent.observe(rows, [600], observe_as_a_request_comes, model.derive)
    assert history_columns(asked[0]) == history_columns(observed) != [{}]


def test_a_request_is_matched_with_its_copy_though_their_timestamps_differ():
    def stamped(event, second):
        sent = datetime(2026, 3, 2, 12, 0, second, tzinfo=UTC)
        return msgspec.structs.replace(event, attributes=event.attributes | {"sent": sent})

    settings = PipelineSettings(timestamp_attribute="sent")
    running = fed([stamped(event, 0) for event in payments(range(600))], settings)
    (event,) = payments([600])
    model = running.learner.model
    expected = history_columns(model.derive(model.reader.row(stamped(event, 1).attributes)))
    feed(running, [stamped(event, 1)])

    request = model.reader.row(stamped(event, 2).attributes)
    assert history_columns(running.recent.derive(request, ["600"], model.derive)) == expected
    assert history_columns(running.recent.derive(request, [601], model.derive)) != expected


def test_a_row_is_learned_from_disk_with_the_history_that_it_was_answered_with(
    tmp_path, monkeypatch
):
    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, store=store)
        feed(running, payments(range(600)))
        model = running.learner.model
        expected = history_columns(model.derive(model.reader.row(payment(600)[0])))
        feed(running, payments(range(600, 900)))
        running.checkpoint({})
    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, store=store)
        learned = spy_on_learning(running, monkeypatch)
        running.learn([Label(600, "ok", 900)])
    assert len(expected[0]) > 10
    assert history_columns(learned[0]) == expected


def test_rows_that_waited_lose_their_history_once_it_is_off(tmp_path, monkeypatch):
    with StateStore(tmp_path) as store:
        running = Pipeline(MODEL, store=store)
        feed(running, payments(range(600)))
        running.checkpoint({})
    with StateStore(tmp_path) as store:
        running = Pipeline(replace(MODEL, history=False), store=store)
        learned = spy_on_learning(running, monkeypatch)
        running.learn([Label(599, "ok", 900)])
    assert history_columns(learned[0]) == [{}]


def stored(rows):
    return [packing.dump_served(packing.Served(row, "ok", None, 0)) for row in packing.pack(rows)]


def test_a_pending_event_loses_nothing_in_under_five_bytes_a_column_of_history():
    model = fed(payments(range(600), labelled=True)).learner.model
    rows = model.derive(model.reader.rows([payment(n)[0] for n in range(600, 620)]))
    back = packing.unpack([packing.load_served(each).row for each in stored(rows)], model.reader)
    for found, expected in zip(back.entries, rows.entries.trimmed(), strict=True):
        np.testing.assert_array_equal(found, expected)

    growth = sum(map(len, stored(rows))) - sum(map(len, stored(without_history(rows))))
    assert 0 < growth < 5 * sum(map(len, history_columns(rows)))


def test_a_reason_says_what_history_saw():
    running = fed(payments(range(3000), labelled=True), PipelineSettings(reasons=2))
    answers = [json.loads(each.encode()) for each in feed(running, payments(range(3000, 3200)))]
    reasons = [reason for answer in answers for reason in answer.get("reasons", ())]
    assert any("device" in reason.get("because", "") for reason in reasons)
    assert all(reason.get("because", "left out") for reason in reasons)


@pytest.mark.parametrize(
    ("milliseconds", "for_river", "expected"),
    [
        (1_772_323_200_250, False, datetime(2026, 3, 1, 0, 0, 0, 250_000, UTC)),
        (1_772_323_200_250, True, 1_772_323_200_250),
        (-1, False, None),
        (2**62, False, None),
    ],
)
def test_the_timestamp_attribute_holds_the_messages_time(milliseconds, for_river, expected):
    attributes = AttributeSettings(include=("card",), scalars_only=for_river)
    decoder = Decoder(DecodingSettings(attributes=attributes, timestamp_attribute="at"), Counts())
    message = Message("events", 0, 0, milliseconds, None, b'{"id": 1, "card": "c", "at": 3}')
    (event,), _, _ = decoder.decode([message])
    assert event.attributes == {"card": "c", "at": expected}
