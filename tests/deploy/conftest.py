from contextlib import ExitStack, closing

import pytest

from tests.support.deploy import Process


@pytest.fixture
def start(tmp_path):
    """Starts named processes that end with the test."""
    with ExitStack() as stack:
        yield lambda name, command, environment=None: stack.enter_context(
            closing(Process(command, environment, tmp_path / f"{name}.log"))
        )
