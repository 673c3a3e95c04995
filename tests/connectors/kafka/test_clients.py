"""Both client libraries, under the same tests."""

import gc
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import KafkaFault, Partition, Record, TooLarge
from connectors.kafka.settings import CLIENTS, EARLIEST, LATEST
from tests.support.kafka import wait_until

pytestmark = pytest.mark.kafka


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
    write(open_client(other), [Record(topic, None, value) for value in values])
    with closing(client.reader({Partition(topic, 0): 0})) as reader:
        assert [message.value for message in read(reader, 50)] == values


def test_a_record_keeps_its_parts(cluster, client):
    topic = cluster.topics.events
    cluster.create(topic, partitions=2)
    headers = [("trace", b"1"), ("null", None)]
    write(client, [Record(topic, b"k", None, headers, partition=1, timestamp=1_700_000_000_000)])
    with closing(client.reader({Partition(topic, 1): 0})) as reader:
        [message] = read(reader, 1)
        assert reader.position(Partition(topic, 1)) == 1
    assert (message.key, message.value, message.timestamp) == (b"k", None, 1_700_000_000_000)
    assert [(name, data or None) for name, data in message.headers] == headers


def test_both_libraries_agree_on_keys_and_topic_ids(cluster):
    topic = cluster.topics.events
    cluster.create(topic, partitions=5)
    described = set()
    for name in CLIENTS:
        client = open_client(cluster.connection(name))
        write(client, [Record(topic, bytes(range(200, 200 + i)), b"") for i in range(1, 41)])
        with closing(client.admin()) as admin:
            described.add(admin.topics([topic])[topic])
    assert len({(m.key, m.partition) for m in cluster.read(topic, 80)}) == 40
    assert len(described) == 1


def test_a_paused_partition_waits_and_loses_nothing(cluster, client):
    topic = cluster.topics.events
    cluster.create(topic, partitions=2)
    first, second = Partition(topic, 0), Partition(topic, 1)
    with closing(client.reader({first: 0, second: 0})) as reader:
        reader.pause([first])
        cluster.send(Record(topic, None, i, partition=i % 2) for i in range(20))
        assert {message.partition for message in read(reader, 10)} == {1}
        reader.pause([])
        assert [int(message.value) for message in read(reader, 10)] == list(range(0, 20, 2))


def test_an_offset_past_the_end_is_a_fault(cluster, client):
    cluster.create(cluster.topics.events)
    reader = client.reader({Partition(cluster.topics.events, 0): 99})
    with closing(reader), pytest.raises(KafkaFault):
        read(reader, 1)


def test_the_admin_reports_topics_and_offsets_and_creates_nothing(cluster, client):
    topic, missing = cluster.topics.events, cluster.topics.labels
    cluster.create(topic, partitions=3)
    cluster.send(Record(topic, None, i, partition=p) for p in range(3) for i in range(p))
    partitions = [Partition(topic, n) for n in range(3)]
    with closing(client.admin()) as admin:
        for _ in range(2):
            assert {n: t.partitions for n, t in admin.topics([topic, missing]).items()} == {
                topic: 3
            }
        assert admin.offsets(partitions, LATEST) == {p: p.number for p in partitions}
        assert admin.offsets(partitions, EARLIEST) == dict.fromkeys(partitions, 0)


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
    with closing(client.admin()) as admin:
        assert admin.note(cluster.group, partition) == "a note"
        assert admin.note(f"{cluster.group}-other", partition) == ""
    with closing(client.member(cluster.group, topic)) as member:
        assert [message.offset for message in read(member, 2)] == [3, 4]
        assert member.partitions() == {partition}
        member.commit({partition: 5})
    wait_until(lambda: committed() == {partition: 5})


def test_an_oversized_record_is_reported_and_the_rest_are_delivered(cluster, client):
    topic = cluster.topics.events
    cluster.create(topic)
    large = Record(topic, None, bytes(2_000_000))
    with closing(client.writer()) as writer:
        writer.send([large, Record(topic, None, b"small")])
        wait_until(lambda: len(writer.flush(1)) == 1)
        [(record, fault)] = writer.flush(1)
    assert record == large
    assert isinstance(fault, TooLarge)
    assert [message.value for message in cluster.read(topic, 1)] == [b"small"]


def test_an_outage_leaves_sends_unconfirmed_and_no_thread_behind(embedded_cluster, client_name):
    cluster = embedded_cluster.create()
    client = open_client(cluster.connection(client_name))
    before = set(threading.enumerate())
    record = Record(cluster.topics.events, None, b"1")
    with closing(client.writer()) as writer:
        writer.send([record])
        wait_until(lambda: not writer.flush(1))
        cluster.broker.go_down()
        writer.send([record])
        assert [entry.record for entry in writer.flush(0.2)] == [record]
    with pytest.raises(KafkaFault), closing(client.admin()) as admin:
        admin.topics([record.topic])
    gc.collect()
    wait_until(lambda: set(threading.enumerate()) <= before, "the threads to end")
