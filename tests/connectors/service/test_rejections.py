"""What the log says when messages cannot be read."""

import pytest

from connectors.kafka.settings import ServiceSettings
from connectors.pipeline.records import Message, Rejected
from connectors.service import rejections


@pytest.fixture
def read(monkeypatch):
    """`read(second, good, bad)` passes one batch of labels."""
    watch = rejections.Rejections(ServiceSettings())
    rejected = Rejected(Message("labels", 0, 7, 0, None, b"{}"), "bad_label", "no field 'label'")

    def read(second, good, bad):
        with monkeypatch.context() as patch:
            patch.setattr("time.monotonic", lambda: second)
            watch.count_read("labels", good + bad)
            assert len(watch.dead_letters([rejected] * bad)) == bad

    return read


def test_a_topic_that_goes_bad_is_named_within_a_minute_with_a_sample_and_a_setting(read, caplog):
    for second in range(600):
        read(second, 900, 100)
    assert "most messages" not in caplog.text
    assert len(caplog.records) == 20
    for second in range(600, 660):
        read(second, 0, 1)
    advice = next(record for record in caplog.records if "most messages" in record.message)
    assert "--labels-label-field" in advice.summary
    assert "no field 'label'" in advice.message
    assert "no field" not in advice.summary


def test_a_slow_topic_is_judged_too(read, caplog):
    for number in range(5):
        assert "most messages" not in caplog.text
        read(100 * number, 0, 1)
    assert "most messages on labels" in caplog.text
