"""What only a whole Apache Kafka has: ACLs, compaction, and leaders that change."""

import itertools
import re
from pathlib import Path

import pytest
from confluent_kafka import admin as ck

from connectors.kafka.settings import Topics
from tests.support.broker import ApacheKafka
from tests.support.kafka import Cluster, wait_until
from tests.support.traffic import accuracy, events_only, traffic

FAST = "--checkpoint-interval=0.2s"
ACLS = re.findall(
    r"^\| (Topic|Group) \| `(.+)` \| (\w+) \| (.+) \|$",
    (Path(__file__).parents[3] / "docs/kafka.md").read_text(),
    re.MULTILINE,
)
LOGIN = {
    "kafka-python": ("sasl_plain_username", "sasl_plain_password"),
    "librdkafka": ("sasl.username", "sasl.password"),
}


def admin_of(cluster):
    return ck.AdminClient({"bootstrap.servers": cluster.address, "log_level": 0})


def user_for(cluster, role):
    """A SCRAM user with the ACLs that the docs list for a role, and no others."""
    admin, user = admin_of(cluster), f"{cluster.group}-{role}"
    topics = {default: getattr(cluster.topics, p) for p, default in vars(Topics()).items()}
    bindings = [
        ck.AclBinding(
            kind,
            topics[name] if kind == "Topic" else name.replace("stream-elm", cluster.group),
            *("literal", f"User:{user}", "*", operation, "allow"),
        )
        for kind, name, operation, roles in ACLS
        if role in roles.split(", ")
    ]
    scram = ck.ScramCredentialInfo(ck.ScramMechanism.SCRAM_SHA_256, 4096)
    login = ck.UserScramCredentialUpsertion(user, scram, b"secret")
    for answer in admin.create_acls(bindings).values():
        answer.result()
    admin.alter_user_scram_credentials([login])[user].result()
    wait_until(lambda: not admin.describe_user_scram_credentials([user])[user].exception())
    return user


@pytest.fixture
def serve_as(real_broker, real_cluster, serve, client_name):
    def start(role, user):
        name, password = LOGIN[client_name]
        login = ["security_protocol=SASL_PLAINTEXT", "sasl_mechanism=SCRAM-SHA-256"]
        login += [f"{name}={user}", f"{password}=secret"]
        flags = [f"--bootstrap-servers={real_broker.scram_address}", f"--role={role}", FAST]
        return serve(real_cluster, *flags, *(f"--kafka={s}" for s in login), client=client_name)

    return start


@pytest.mark.parametrize("roles", [["all"], ["learner", "scorer"]], ids="+".join)
def test_the_documented_acls_are_enough(real_cluster, serve_as, roles):
    cluster, topics = real_cluster.create(), real_cluster.topics
    cluster.create(topics.model, config={"cleanup.policy": "compact"})
    cluster.send(traffic(topics, range(300)))
    cluster.send_to(topics.events, [("bad", b"{")])
    cluster.send_to(topics.labels, [("bad", b"{")])
    services = [serve_as(role, user_for(cluster, role)) for role in roles]
    services[0].wait_for_metric("learned_total", 300)
    services[-1].wait_for_metric("model_version", 1)
    cluster.send(events_only(topics, range(300, 400)))
    assert accuracy(cluster.predictions(400)[300:]) > 0.7
    assert len(cluster.read(topics.dead_letter, 2)) == 2
    ends = cluster.offsets(topics.events)
    for role, service in zip(roles, services, strict=True):
        group = f"{cluster.group}-learner" if role == "learner" else cluster.group
        service.wait_until(lambda g=group: cluster.committed(g, ends) == ends, "its offsets")
        service.stop()


def test_a_missing_acl_ends_the_service_with_the_topics_name(real_cluster, serve_as):
    service = serve_as("all", user_for(real_cluster.create(), "scorer"))
    assert service.exit_code() == 1
    assert re.search(f"denied access.*{real_cluster.topics.labels}", service.log.splitlines()[-1])


def test_a_new_scorer_finds_the_model_in_a_topic_that_has_been_compacted(
    real_cluster, serve, client_name
):
    cluster, topics = real_cluster.create(), real_cluster.topics
    learner = serve(cluster, "--role=learner", FAST, client=client_name).wait_until_ready()
    admin, resource = admin_of(cluster), ck.ConfigResource("topic", topics.model)
    wait_until(lambda: cluster.offsets(topics.model), "the model topic")
    assert (
        admin.describe_configs([resource])[resource].result()["cleanup.policy"].value == "compact"
    )
    often = ck.ConfigEntry("segment.ms", "1", incremental_operation=ck.AlterConfigOpType.SET)
    resource.add_incremental_config(often)
    admin.incremental_alter_configs([resource])[resource].result()

    numbers = itertools.count(0, 100)

    def teach():
        first = next(numbers)
        cluster.send(traffic(topics, range(first, first + 100)))
        learner.wait_for_metric("learned_total", first + 100)
        return len(cluster.read(topics.model)) < cluster.count(topics.model) - 3

    learner.wait_until(teach, "compaction")
    version = learner.metric("model_version")
    learner.stop()
    scorer = serve(cluster, "--role=scorer", client=client_name)
    assert scorer.wait_for_metric("model_version", version) >= version


@pytest.mark.kafka_only
def test_both_clients_ride_out_the_death_of_a_leader(serve, tmp_path):
    with ApacheKafka(nodes=3, settings={"min.insync.replicas": 2}) as kafka:
        clusters = {client: Cluster(kafka.address).create(partitions=3) for client in LOGIN}
        services = {
            client: serve(cluster, FAST, f"--state-dir={tmp_path / client}", client=client)
            for client, cluster in clusters.items()
        }
        for client, cluster in clusters.items():
            cluster.send(traffic(cluster.topics, range(2000)))
            services[client].wait_for_metric("learned_total", 2000)
        topic = cluster.topics.events
        leader = admin_of(cluster).list_topics(topic).topics[topic].partitions[0].leader
        for cluster in clusters.values():
            cluster.send(traffic(cluster.topics, range(2000, 6000)))
        kafka.kill(leader)  # each topic has a partition on each node, so all lose a leader
        for cluster in clusters.values():
            cluster.send(traffic(cluster.topics, range(6000, 8000)))
        for client, cluster in clusters.items():
            service = services[client]
            service.wait_for_metric("learned_total", 8000)
            service.wait_until(lambda s=service: s.metric("consumer_lag_messages") == 0, "no lag")
            assert service.wait_until_ready().metric("learned_total") == 8000
            service.stop()
            assert {int(answer["id"]) for answer in cluster.predictions(8000)} == set(range(8000))
            cluster.close()
