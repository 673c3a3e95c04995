import pytest

from tests.support.messages import local_registry


@pytest.fixture
def registry():
    with local_registry() as running:
        yield running
