"""`--timestamp-attribute`: a message's own time, as one more attribute of its event."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from connectors.pipeline.records import Event

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END_OF_9999 = 253_402_300_800_000  # in milliseconds; a `datetime` holds nothing later


def add_timestamps(events: Iterable[Event], name: str, as_number: bool) -> None:
    """Give each event its message's timestamp under `name`, in place of any field of that name.

    The value is a time in UTC, or with `as_number` its milliseconds since 1970, for a River
    classifier. It is missing if the message has no timestamp, which Kafka writes as -1.
    """
    for event in events:
        milliseconds = event.timestamp
        if not 0 <= milliseconds < _END_OF_9999:
            event.attributes[name] = None
        elif as_number:
            event.attributes[name] = milliseconds
        else:
            event.attributes[name] = _EPOCH + timedelta(milliseconds=milliseconds)
