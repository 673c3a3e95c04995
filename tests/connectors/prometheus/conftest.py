import pytest

from connectors.prometheus.exporter import Exporter


@pytest.fixture
def exporter():
    with Exporter("127.0.0.1", 0) as exporter:
        yield exporter
