"""Fixtures for tests that need a Kafka broker.

Set STREAM_ELM_TEST_BROKER=host:port to run those that use `cluster` against a real one.
"""

import os
from contextlib import closing

import pytest

from connectors.kafka.embedded import EmbeddedBroker
from connectors.kafka.settings import CLIENTS
from tests.support.kafka import Cluster
from tests.support.serve import Services


@pytest.fixture
def embedded_cluster():
    """Topics on a broker of the test's own, which it may take down."""
    with EmbeddedBroker() as broker, closing(Cluster(broker.address, broker)) as cluster:
        yield cluster


@pytest.fixture
def cluster(request):
    if address := os.environ.get("STREAM_ELM_TEST_BROKER"):
        with closing(Cluster(address)) as cluster:
            yield cluster
    else:
        yield request.getfixturevalue("embedded_cluster")


@pytest.fixture(params=CLIENTS)
def client_name(request):
    return request.param


@pytest.fixture
def serve(tmp_path):
    """`serve(cluster, *flags)` starts `stream-elm serve`, which is killed after the test."""
    with closing(Services(tmp_path)) as services:
        yield services.start
