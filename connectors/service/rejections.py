"""Messages that cannot be read: their dead letters, and what the log says of them."""

import logging
import time
from collections import Counter
from collections.abc import Iterable

from connectors.kafka.clients.interface import ProducerRecord
from connectors.kafka.outputs import dead_letter
from connectors.kafka.settings import ServiceSettings
from connectors.notices import Notices
from connectors.pipeline.records import Rejected

log = logging.getLogger(__name__)

# A topic that goes bad outweighs its good past within two of these, and so within a minute.
_PERIOD_SECONDS = 25.0
_FEWEST = 5  # fewer rejections may be a producer's slip, and not a wrong setting

_HELPS = {
    "--{topic}-format": ("bad_json", "bad_utf8", "bad_avro", "bad_protobuf"),
    "--registry-url": ("unknown_schema",),
    "--{topic}-payload": ("not_an_object", "no_payload", "too_deep"),
    "--include and --ignore": ("too_many_attributes", "name_too_long"),
    "--{topic}-id-field": ("bad_id",),
    "--{topic}-label-field": ("bad_label", "too_many_classes"),
    "--labels-weight-field": ("bad_weight",),
}
_SETTING = {reason: setting for setting, reasons in _HELPS.items() for reason in reasons}


class Rejections:
    def __init__(self, settings: ServiceSettings) -> None:
        self._topics = settings.topics
        # A learner leaves unreadable events to the scorers, so that each is one dead letter.
        self._left_to_scorers = settings.topics.events if settings.role == "learner" else None
        self._notices = Notices(log)
        self._read: Counter[str] = Counter()
        self._rejected: Counter[str] = Counter()
        self._period_ends: dict[str, float] = {}

    def count_read(self, topic: str, messages: int) -> None:
        now = time.monotonic()
        if now >= self._period_ends.get(topic, 0) and self._read[topic] >= 2 * _FEWEST:
            self._read[topic] = self._rejected[topic] = 0
        if not self._read[topic]:
            self._period_ends[topic] = now + _PERIOD_SECONDS
        self._read[topic] += messages

    def dead_letters(
        self, rejections: Iterable[Rejected], decoded: bool = False
    ) -> list[ProducerRecord]:
        """`decoded` is for those that only a learner rejects, such as a class past the limit."""
        letters = []
        samples = {}
        for rejected in rejections:
            if (message := rejected.source) is None:
                continue
            self._rejected[message.topic] += 1
            samples[message.topic, rejected.reason] = message, rejected.detail
            if self._topics.dead_letter and (decoded or message.topic != self._left_to_scorers):
                letters.append(dead_letter(self._topics.dead_letter, rejected))
        for (topic, reason), (message, detail) in samples.items():
            place = f"{topic}[{message.partition}] offset {message.offset}"
            self._notices.warn(f"{topic} {reason}", f"rejected {place}: {reason}", detail)
            if self._rejected[topic] >= max(_FEWEST, (self._read[topic] + 1) / 2):
                self._notices.warn(topic, self._advice(topic, reason), f"{place}: {detail}")
        return letters

    def _advice(self, topic: str, reason: str) -> str:
        purpose = "events" if topic == self._topics.events else "labels"
        setting = _SETTING.get(reason, "what produces them").format(topic=purpose)
        return (
            f"most messages on {topic} are rejected, as {reason}: check {setting}; "
            "--dry-run shows how they are read"
        )
