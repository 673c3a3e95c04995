"""A scorer's history, from a learner's real snapshots, with no broker between them."""

import pytest

from connectors.kafka.clients.interface import Partition
from connectors.kafka.loader import Loader
from connectors.kafka.publisher import Publisher
from connectors.kafka.snapshots import Counted
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.repeats import RecentEvents, dump_columns
from connectors.service import overlay as overlay_module
from connectors.service.overlay import Overlay
from tests.support.snapshots import Log
from tests.support.streams import feed
from tests.support.takeovers import MODEL, history_columns, payments

TAUGHT = 1100  # events; history's plan and its choice of groups then stay the same up to 2,048


class Learner:
    """Reads partition 0, and publishes snapshots."""

    def __init__(self):
        self.pipeline = Pipeline(MODEL)
        self.offset = TAUGHT
        self.log = Log()
        self._publisher = Publisher("models")
        self._loader = Loader(Partition("models", 0))
        feed(self.pipeline, payments(range(TAUGHT), labelled=True))

    def columns_ahead(self, stop):
        """The columns that it will give the events up to `stop`."""
        model = self.pipeline.learner.model.copy()
        events = payments(range(self.offset, stop))
        return history_columns(model.observe(model.reader.rows([e.attributes for e in events])))

    def snapshot(self, offset=TAUGHT, n_latest=0):
        """Read on to an offset, and return the snapshot as a scorer loads it."""
        pipeline = self.pipeline
        feed(pipeline, payments(range(self.offset, offset)))
        self.offset = offset
        counted = Counted("events", {0: offset}, dump_columns(pipeline.recent.latest(n_latest)))
        records = self._publisher.records(pipeline.scorer(), pipeline.model_version, counted)
        for message in self.log.append(records):
            self._loader.add(message)
        self._loader.load_newest()
        return self._loader.loaded


@pytest.fixture
def learner():
    return Learner()


@pytest.fixture
def overlay():
    return Overlay("events", RecentEvents())


def at(offset):
    return {Partition("events", 0): offset}


def read(overlay, start, stop, ids=True):
    events = payments(range(start, stop))
    for event in events:
        event.id = event.id if ids else None
    return history_columns(overlay.observe(events))


def test_a_snapshot_is_published_when_only_history_has_moved_and_not_when_nothing_has(learner):
    first = learner.snapshot()
    second = learner.snapshot(1200)
    assert second.head.version == first.head.version
    assert second.scorer.history.n_events == 1200
    assert learner.snapshot(1200) is second


def test_the_model_topic_stays_bounded_while_only_history_moves(learner):
    def compacted_bytes():
        return sum(len(message.value) for message in learner.log.compacted())

    learner.snapshot()
    one = compacted_bytes()
    for offset in range(TAUGHT + 10, TAUGHT + 400, 10):
        learner.snapshot(offset)
    assert compacted_bytes() < 3 * one


@pytest.mark.parametrize("ids", [True, False])
def test_a_scorer_gives_the_learners_columns_through_snapshots_that_are_late(learner, overlay, ids):
    expected = learner.columns_ahead(1700)
    found = []
    for start in range(TAUGHT, 1700, 100):
        overlay.follow(learner.snapshot(max(start - 130, TAUGHT)), at(start))
        found += read(overlay, start, start + 100, ids)
    assert len(expected[0]) > 10
    assert found == expected


def test_a_scorer_that_is_behind_puts_off_a_snapshot_until_it_has_caught_up(learner, overlay):
    expected = learner.columns_ahead(1400)
    overlay.follow(learner.snapshot(), at(TAUGHT))
    ahead = learner.snapshot(1300)
    overlay.follow(ahead, at(TAUGHT))
    found = read(overlay, TAUGHT, 1300)
    overlay.follow(ahead, at(1300))
    assert overlay.snapshot is ahead
    assert found + read(overlay, 1300, 1400) == expected


def test_it_does_not_put_one_off_for_ever(learner, overlay, monkeypatch):
    monkeypatch.setattr(overlay_module, "PUT_OFF_SECONDS", 0)
    overlay.follow(learner.snapshot(), at(TAUGHT))
    ahead = learner.snapshot(1300)
    overlay.follow(ahead, at(TAUGHT))
    assert overlay.snapshot is ahead


def test_an_event_that_the_snapshot_has_counted_never_sees_itself(learner, overlay):
    expected = learner.columns_ahead(1400)
    overlay.follow(learner.snapshot(1300, n_latest=50), at(1200))
    found = read(overlay, 1200, 1400)
    assert found[:50] == [{}] * 50
    assert found[50:] == expected[1250 - TAUGHT :]


def test_events_that_are_read_again_after_a_rebalance_count_once(learner, overlay):
    expected = learner.columns_ahead(1300)
    overlay.follow(learner.snapshot(), at(TAUGHT))
    read(overlay, TAUGHT, 1200)
    assert read(overlay, TAUGHT, 1300) == expected


def test_only_the_latest_events_are_kept_for_the_next_snapshot(learner, overlay, monkeypatch):
    monkeypatch.setattr(overlay_module, "MOST_ENTRIES", 3000)
    overlay.follow(learner.snapshot(), at(TAUGHT))
    for start in range(TAUGHT, 2000, 100):
        read(overlay, start, start + 100)
    assert overlay.scorer.history.n_events == 2000
    overlay.follow(learner.snapshot(TAUGHT + 1), at(2000))
    assert TAUGHT + 100 < overlay.scorer.history.n_events < TAUGHT + 400
