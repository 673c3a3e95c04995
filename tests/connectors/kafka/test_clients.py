"""Both client libraries, under the same tests."""

import gc
import threading
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import (
    POLL_MESSAGES,
    KafkaFault,
    Partition,
    ProducerRecord,
    TooLarge,
)
from connectors.kafka.settings import CLIENTS, EARLIEST, LATEST
from tests.support import raw
from tests.support.kafka import wait_until

OFFSET_COMMIT, OFFSET_FETCH, NOT_COORDINATOR = 8, 9, 16


@pytest.fixture
def client(cluster, client_name):
    return open_client(cluster.connection(client_name))


def read(reader, count):
    messages = []

    def enough():
        messages.extend(m for part in reader.poll(0.1).values() for m in part)
        return len(messages) >= count

    wait_until(enough, f"{count} messages")
    return messages


def write(client, records):
    with closing(client.writer()) as writer:
        writer.send(records)
        wait_until(lambda: not writer.flush(1), "delivery")


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_each_library_reads_what_the_other_compressed(cluster, client, client_name, codec):
    topic = cluster.topics.events
    cluster.create(topic)
    other = cluster.connection(next(name for name in CLIENTS if name != client_name))
    other = replace(other, kafka={**other.kafka, "compression.type": codec})
    values = [b"%d" % i * 200 for i in range(50)]
    write(open_client(other), [ProducerRecord(topic, None, value) for value in values])
    with closing(client.reader({Partition(topic, 0): 0})) as reader:
        assert [message.value for message in read(reader, 50)] == values


@pytest.mark.kafka
def test_a_record_keeps_its_parts(cluster, client):
    topic = cluster.topics.events
    cluster.create(topic, partitions=2)
    headers = [("trace", b"1"), ("null", None)]
    write(
        client,
        [ProducerRecord(topic, b"k", None, headers, partition=1, timestamp=1_700_000_000_000)],
    )
    with closing(client.reader({Partition(topic, 1): 0})) as reader:
        [message] = read(reader, 1)
        assert reader.position(Partition(topic, 1)) == 1
    assert (message.key, message.value, message.timestamp) == (b"k", None, 1_700_000_000_000)
    assert message.headers == headers


@pytest.mark.kafka
def test_both_libraries_agree_on_keys_and_topic_ids(cluster):
    topic = cluster.topics.events
    cluster.create(topic, partitions=5)
    described = set()
    for name in CLIENTS:
        client = open_client(cluster.connection(name))
        write(
            client, [ProducerRecord(topic, bytes(range(200, 200 + i)), b"") for i in range(1, 41)]
        )
        with closing(client.admin()) as admin:
            described.add(admin.topics([topic])[topic])
    assert len({(m.key, m.partition) for m in cluster.read(topic, 80)}) == 40
    assert len(described) == 1


@pytest.mark.kafka
def test_a_paused_partition_waits_and_loses_nothing(cluster, client):
    topic = cluster.topics.events
    cluster.create(topic, partitions=2)
    first, second = Partition(topic, 0), Partition(topic, 1)
    with closing(client.reader({first: 0, second: 0})) as reader:
        reader.pause([first])
        cluster.send(ProducerRecord(topic, None, i, partition=i % 2) for i in range(20))
        assert {message.partition for message in read(reader, 10)} == {1}
        reader.pause([])
        assert [int(message.value) for message in read(reader, 10)] == list(range(0, 20, 2))


@pytest.mark.kafka
def test_an_offset_past_the_end_is_a_fault(cluster, client):
    cluster.create(cluster.topics.events)
    reader = client.reader({Partition(cluster.topics.events, 0): 99})
    with closing(reader), pytest.raises(KafkaFault):
        read(reader, 1)


@pytest.mark.kafka
def test_the_admin_reports_topics_and_offsets_and_creates_nothing(cluster, client):
    topic, missing = cluster.topics.events, cluster.topics.labels
    cluster.create(topic, partitions=3)
    cluster.send(ProducerRecord(topic, None, i, partition=p) for p in range(3) for i in range(p))
    partitions = [Partition(topic, n) for n in range(3)]
    with closing(client.admin()) as admin:
        for _ in range(2):
            assert {n: t.partitions for n, t in admin.topics([topic, missing]).items()} == {
                topic: 3
            }
        assert admin.offsets(partitions, LATEST) == {p: p.number for p in partitions}
        assert admin.offsets(partitions, EARLIEST) == dict.fromkeys(partitions, 0)


@pytest.mark.kafka
def test_a_member_starts_from_the_offsets_committed_for_its_group(cluster, client):
    topic = cluster.topics.events
    cluster.create(topic)
    cluster.send_to(topic, [(None, i) for i in range(5)])
    partition = Partition(topic, 0)

    def committed(offset=None):
        try:  # a new cluster takes a moment to set up its group coordinator
            with closing(client.admin()) as admin:
                if offset:
                    admin.commit(cluster.group, {partition: offset}, "a note")
                return admin.committed(cluster.group, [partition])
        except KafkaFault:
            return None

    assert wait_until(lambda: committed(3)) == {partition: 3}
    for name in CLIENTS:
        with closing(open_client(cluster.connection(name)).admin()) as admin:
            assert admin.note(cluster.group, partition) == "a note"
            assert admin.note(f"{cluster.group}-other", partition) == ""
    with closing(client.member(cluster.group, topic)) as member:
        assert [message.offset for message in read(member, 2)] == [3, 4]
        assert member.partitions() == {partition}
        assert member.committed([partition]) == {partition: (3, "a note")}
        member.seek(partition, 1)
        assert member.position(partition) == 1
        assert [message.offset for message in read(member, 4)] == [1, 2, 3, 4]
        member.commit({partition: 5})
    wait_until(lambda: committed() == {partition: 5})


def test_the_admin_outlives_a_coordinator_that_moves(embedded_cluster, client_name):
    cluster, partition = embedded_cluster.create(), Partition(embedded_cluster.topics.events, 0)
    client = open_client(cluster.connection(client_name))
    for request in (OFFSET_COMMIT, OFFSET_FETCH):
        cluster.broker.fail_requests(request, [NOT_COORDINATOR])

    def attempt(method, argument):
        with suppress(KafkaFault), closing(client.admin()) as admin:
            return [getattr(admin, method)(cluster.group, argument)]

    wait_until(lambda: attempt("commit", {partition: 3}))
    assert wait_until(lambda: attempt("committed", [partition])) == [{partition: 3}]


def test_only_the_record_that_was_refused_is_blamed(real_cluster, client_name):
    cluster, topic = real_cluster, real_cluster.topics.events
    cluster.create(topic, partitions=2)
    large = ProducerRecord(topic, None, bytes(2_000_000), partition=0)
    small = ProducerRecord(topic, None, b"small", partition=1)
    writer = open_client(cluster.connection(client_name)).writer()
    writer.send([large])
    wait_until(lambda: writer.flush(1) and writer.failed())
    writer.send([small])
    writer.flush(5)
    left = dict(writer.close())
    assert [record for record, fault in left.items() if isinstance(fault, TooLarge)] == [large]
    assert small in left or cluster.count(topic) == 1


@pytest.mark.slow
def test_an_outage_leaves_sends_unconfirmed_and_no_thread_behind(embedded_cluster, client_name):
    cluster = embedded_cluster.create()
    client = open_client(cluster.connection(client_name))
    before = set(threading.enumerate())
    record = ProducerRecord(cluster.topics.events, None, b"1")
    writer = client.writer()
    writer.send([record])
    wait_until(lambda: not writer.flush(1))
    cluster.broker.go_down()
    later = [record._replace(value=b"%d" % n) for n in range(2, 500)]
    writer.send(later)
    assert writer.flush(0.2) == len(later)
    assert writer.close() == [(record, None) for record in later]
    with pytest.raises(KafkaFault), closing(client.admin()) as admin:
        admin.topics([record.topic])
    gc.collect()
    wait_until(lambda: set(threading.enumerate()) <= before, "the threads to end")


def test_a_poll_is_bounded_however_well_the_fetch_was_compressed(embedded_cluster, client_name):
    cluster, topic = embedded_cluster.create(), embedded_cluster.topics.events
    count = 5 * POLL_MESSAGES
    raw.produce(cluster.address, topic, raw.batch([(1, None, b"{}", [])] * count, "gzip"))
    client, polls = open_client(cluster.connection(client_name)), []
    with closing(client.reader({Partition(topic, 0): 7})) as reader:
        wait_until(
            lambda: polls.extend(reader.poll(1).values()) or sum(map(len, polls)) > count - 8
        )
    assert max(map(len, polls)) <= POLL_MESSAGES
    assert [message.offset for poll in polls for message in poll] == list(range(7, count))


def test_header_names_that_are_not_utf8_pass_through_a_hot_loop(embedded_cluster, client_name):
    cluster, topic = embedded_cluster.create(), embedded_cluster.topics.events
    cluster.send_to(topic, [(None, 1)] * 500)
    raw.produce(cluster.address, topic, raw.with_latin1_headers(b"odd", b"2"))
    client = open_client(cluster.connection(client_name))
    with closing(client.reader({Partition(topic, 0): 0})) as reader:
        assert read(reader, 501)[-1].value == b"2"


GOOD = raw.batch([(1000, b"k", b"v" * 200, [])] * 3)
ZIPPED = raw.batch([(1000, b"k", b"v" * 200, [])] * 3, "gzip")
DAMAGED = {
    "checksum": GOOD[:-5] + b"x" + GOOD[-4:],
    "compression": raw.sealed(ZIPPED[: raw.HEADER_BYTES] + bytes(30)),
    "codec": raw.sealed(GOOD[:22] + b"\x07" + GOOD[23:]),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_batch_costs_only_its_own_offsets(embedded_cluster, client_name, damage):
    cluster, topic = embedded_cluster, embedded_cluster.topics.events
    cluster.create(topic, partitions=2)
    for batch in (GOOD, DAMAGED[damage], GOOD):
        raw.produce(cluster.address, topic, batch)
    raw.produce(cluster.address, topic, GOOD, partition=1)
    client = open_client(cluster.connection(client_name))
    with closing(client.reader({Partition(topic, 0): 0, Partition(topic, 1): 0})) as reader:
        messages = sorted(read(reader, 12), key=lambda message: message.partition)
        assert reader.position(Partition(topic, 0)) == 9
    assert [m.offset for m in messages] == [*range(9), *range(3)]
    assert [m.offset for m in messages if m.fault] == [3, 4, 5]
    assert all(m.value == b"v" * 200 for m in messages if not m.fault)
