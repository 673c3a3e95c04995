import random

import pytest

from connectors.kafka.clients.interface import Partition
from connectors.kafka.interleave import QUEUED_BYTES, Interleaver
from connectors.pipeline.records import Message

NOW = 1_000_000
EVENTS, LABELS = Partition("events", 0), Partition("labels", 0)


def messages(partition, stamps, value=b""):
    return [Message(*partition, n, stamp, None, value) for n, stamp in enumerate(stamps)]


def stamps(batch):
    return sorted(message.timestamp for part in batch.values() for message in part)


@pytest.mark.parametrize("seed", range(10))
def test_however_a_backlog_is_fetched_it_comes_out_whole_and_in_order_of_time(seed):
    rng = random.Random(seed)
    partitions = [Partition(topic, n) for topic in ("events", "labels") for n in range(3)]
    logs = {
        p: messages(p, sorted(rng.choices(range(500), k=rng.randrange(99)))) for p in partitions
    }
    unfetched, interleaver, batches = (
        {p: list(log) for p, log in logs.items() if log},
        Interleaver(logs),
        [],
    )
    while unfetched:
        partition, count = rng.choice(list(unfetched)), rng.randint(1, 40)
        interleaver.add(partition, unfetched[partition][:count], NOW)
        del unfetched[partition][:count]
        unfetched = {p: rest for p, rest in unfetched.items() if rest}
        while batch := interleaver.take(rng.randint(1, 30), unfetched):
            batches.append(batch)
    assert [stamp for batch in batches for stamp in stamps(batch)] == stamps(logs)
    assert {p: [m for batch in batches for m in batch.get(p, ())] for p in logs} == logs


def test_one_timestamp_in_the_future_holds_nothing_up():
    interleaver = Interleaver([EVENTS, LABELS])
    interleaver.add(EVENTS, messages(EVENTS, [1, 4_000_000_000_000, 3]), NOW)
    interleaver.add(LABELS, messages(LABELS, [2, 5, 6]), NOW)
    assert len(interleaver.take(4, [])[EVENTS]) == 3


def test_a_partition_that_is_ahead_is_paused():
    interleaver = Interleaver([EVENTS, LABELS])
    interleaver.add(EVENTS, messages(EVENTS, range(10), bytes(QUEUED_BYTES // 10)), NOW)
    assert (interleaver.take(10, [LABELS]), interleaver.full()) == ({}, [EVENTS])
    assert len(interleaver.take(10, [])[EVENTS]) == 10
    assert interleaver.full() == []
