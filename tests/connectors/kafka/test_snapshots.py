"""From a learner's model to a scorer's, through a log that is compacted and torn at will."""

import random

import numpy as np
import pytest

from connectors.kafka import publisher as publisher_module
from connectors.kafka import snapshots
from connectors.kafka.clients.interface import Partition, ProducerRecord
from connectors.kafka.loader import Loader
from connectors.kafka.publisher import Publisher
from stream_elm import serving
from tests.support.snapshots import Log, keyed_model, probabilities, teach


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that small tables take many chunks and layers."""
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(publisher_module, "CHUNK_BYTES", 1_000)


def follow(messages, loader=None):
    loader = loader or Loader(Partition("models", 0))
    for message in messages:
        loader.add(message)
    loader.load_newest()
    return loader


def size(messages):
    return sum(len(message.value or b"") for message in messages)


def test_snapshots_cost_what_changed_and_the_compacted_topic_stays_bounded():
    model, publisher, log = keyed_model(20_000), Publisher("models"), Log()
    running = follow(log.append(publisher.records(model.scorer(), 0)))
    tables, sent = len(serving.dump_changes(model)), []
    for version in range(1, 60):
        scorer = teach(model, range(20_000 + 20 * version, 20_020 + 20 * version)).scorer()
        added = log.append(publisher.records(scorer, version))
        head = len(serving.dump_snapshot(scorer, tables=False))
        sent.append(size(added) - head)
        assert follow(added, running).loaded.head.version == version
        assert size(log.compacted()) < 2 * (head + 2 * tables)
        assert len(running.loaded.head.layers) < 8
    assert sum(sent) / len(sent) < tables / 20
    for loader in (running, follow(log.compacted())):
        assert probabilities(loader.loaded.scorer) == probabilities(scorer)


def test_whatever_is_torn_old_and_new_scorers_have_a_model_that_was_published():
    rng, log, running = random.Random(0), Log(), follow([])
    model, publisher, published, safe = keyed_model(), Publisher("models"), {}, 0
    for version in range(40):
        memory = publisher.memory()
        first = rng.randrange(40_000)
        scorer = teach(model, range(first, first + rng.choice([1, 30, 1000]))).scorer()
        published[version], records = probabilities(scorer), publisher.records(scorer, version)
        if version and rng.random() < 0.4:  # a crash, with any part of them delivered
            records = [record for record in records if rng.random() < 0.7]
            publisher = Publisher("models", memory)
        else:
            safe = version
        for loader in (follow(log.append(records), running), follow(log.compacted())):
            assert loader.loaded.head.version >= safe
            assert probabilities(loader.loaded.scorer) == published[loader.loaded.head.version]


def test_a_forgotten_key_leaves_the_scorers_and_then_the_compacted_topic():
    model, publisher, log = keyed_model(), Publisher("models"), Log()
    before = log.append(publisher.records(model.scorer(), 1))
    running, known = follow(before), probabilities(model.scorer())
    assert model.forget("card", [f"c{n}" for n in range(300)]).keys
    restarted = Publisher("models", publisher.memory())
    follow(log.append(restarted.records(model.scorer(), 2)), running)
    assert probabilities(running.loaded.scorer) == probabilities(model.scorer()) != known
    log.append(restarted.records(model.scorer(), 2))  # the next checkpoint, though idle
    assert min(message.offset for message in log.compacted()) >= len(before)
    assert restarted.records(model.scorer(), 2) == []


def test_lost_tables_and_rival_learners_are_named(caplog):
    model, log, rivals = keyed_model(), Log(), [Publisher("models"), Publisher("models")]
    loader = follow(log.append(rivals[0].records(model.scorer(), 1))[1:])
    loader.report_unusable()
    assert (loader.loaded, loader.stuck) == (None, True)
    assert "cleanup.policy=compact" in caplog.text
    for turn in range(3):
        assert "two learners" not in caplog.text
        rivals[turn % 2].start_over()
        follow(log.append(rivals[turn % 2].records(model.scorer(), turn)), loader)
        assert (loader.loaded.head.version, loader.stuck) == (turn, False)
    assert "two learners" in caplog.text


def test_damaged_chunks_never_replace_the_model_or_raise():
    rng, model, log = random.Random(0), keyed_model(), Log()
    loader = follow(log.append(Publisher("models").records(model.scorer(), 1)))
    records = Publisher("models").records(model.scorer(), 2)
    for _ in range(200):
        at = rng.randrange(len(records))
        value = bytearray(records[at].value)
        value[rng.randrange(rng.choice([48, len(value)]))] ^= 1 << rng.randrange(8)
        damaged = records[at]._replace(value=bytes(value))
        loader.clear()
        follow(log.append([*records[:at], damaged, *records[at + 1 :]]), loader)
        assert loader.loaded.head.version == 1
    not_a_head = snapshots.head_chunks(snapshots.Head(3, 0, b"whole, but not a model")).values[0]
    loader.clear()
    assert follow(log.append([ProducerRecord("models", b"k", not_a_head)]), loader).stuck


def test_large_layers_go_in_pieces_and_rows_that_come_again_take_no_more_room(monkeypatch):
    monkeypatch.setattr("stream_elm.formats.files.PIECE_ROWS", 500)
    model, publisher, log = keyed_model(5000), Publisher("models"), Log()
    running = follow(log.append(publisher.records(model.scorer(), 0)))
    assert len(running.loaded.head.layers) > 5
    for version in range(1, 12):
        scorer = teach(model, range(4000 + 1000 * version, 5000 + 1000 * version)).scorer()
        follow(log.append(publisher.records(scorer, version)), running)
        for name, table in running.loaded.scorer.stages.tables().items():
            expected = scorer.stages.tables()[name].changes()
            assert all(map(np.array_equal, table.changes(), expected))

    table = running.loaded.scorer.stages.tables()["keys"]
    rows_in_use = table.arrays.bounds.tolist()
    table.put_if_different(table.changes())
    assert table.arrays.bounds.tolist() == rows_in_use
