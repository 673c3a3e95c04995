"""Records on their way out. Each is kept until a broker has confirmed it."""

import logging
import time
from collections.abc import Sequence

from connectors.errors import UserError, printable
from connectors.kafka.clients.interface import (
    BATCH_BYTES,
    Client,
    Denied,
    KafkaFault,
    ProducerRecord,
    Refused,
    TooLarge,
    Undelivered,
    Writer,
)
from connectors.kafka.outputs import cut_down, is_dead_letter, size, with_key
from connectors.notices import Notices

log = logging.getLogger(__name__)

# One attempt at delivery waits this long, so that its caller stays responsive.
ATTEMPT_SECONDS = 1.0
# Past either, the caller should deliver before it reads more. They bound memory in an outage.
MAX_UNCONFIRMED = 10_000
MAX_UNCONFIRMED_BYTES = 32 * 1024 * 1024
# A batch damaged on the way is refused too, so a refusal is final only when it recurs this often.
_FINAL_REFUSAL = 3
# Attempts in a row that may end with records still on their way, before that is a problem.
_LATE_ATTEMPTS = 10


class Outbox:
    """After any failure it starts again with a new producer, since one can stay broken for good.

    What a topic refuses is sent again in a form that it may take. If there is none, a dead letter
    is dropped with a warning, and any other record raises `UserError`.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._writer: Writer | None = None
        self._waiting: list[ProducerRecord] = []
        self._retry_at = 0.0
        self._bytes = 0
        self._batch_bytes: int | None = None
        self._need_keys: set[str] = set()
        self._refusals = 0
        self._late = 0
        self._notices = Notices(log)
        self.unconfirmed = 0
        self.problem: str | None = None

    @property
    def full(self) -> bool:
        return self.unconfirmed >= MAX_UNCONFIRMED or self._bytes >= MAX_UNCONFIRMED_BYTES

    def connect(self) -> None:
        """Call ahead of the first record: a new librdkafka producer holds it for half a second."""
        if not self._writer and not self.problem:
            self._hand_over()

    def send(self, records: Sequence[ProducerRecord]) -> None:
        self._waiting += records
        self.unconfirmed += len(records)
        self._bytes += sum([len(r.value or b"") + len(r.key or b"") for r in records])
        if self._waiting and not self.problem:
            self._hand_over()

    def deliver(self, reachable: bool = True) -> bool:
        """Make one attempt, and say whether everything sent so far is confirmed."""
        if self._waiting:
            time.sleep(max(0.0, self._retry_at - time.monotonic()))
            self._retry_at = time.monotonic() + ATTEMPT_SECONDS
            if reachable:
                self._hand_over()
        writer = self._writer
        left = writer.flush(ATTEMPT_SECONDS) if writer else 0
        # kafka-python's producer spins while it holds records for a broker that is down.
        if writer and left and (not reachable or writer.failed()):
            self._writer = None
            left = 0
            self._take_back(writer.close())
        self.unconfirmed = left + len(self._waiting)
        if not self.unconfirmed:
            self.problem = None
            self._bytes = 0
            self._refusals = 0
            self._late = 0
        elif left:
            self._note_delay()
        return not self.unconfirmed

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    def _hand_over(self) -> None:
        try:
            self._writer = self._writer or self._client.writer(self._batch_bytes)
        except KafkaFault as fault:
            self.problem = f"cannot write to Kafka: {fault}"
            return
        records = self._waiting
        self._waiting = []
        if self._need_keys:
            records = [with_key(r) if r.topic in self._need_keys else r for r in records]
        self._writer.send(records)

    def _note_delay(self) -> None:
        """The libraries silently retry some errors for minutes, such as too few replicas."""
        self._late += 1
        if self._late >= _LATE_ATTEMPTS and not self.problem:
            self.problem = (
                "cannot write to Kafka: the brokers do not confirm what is sent; "
                "check the output topics' leaders and min.insync.replicas, and any quota"
            )

    def _take_back(self, left: list[Undelivered]) -> None:
        if not left:
            return
        for _, fault in left:
            if isinstance(fault, Denied):
                raise fault
        record, fault = max(left, key=_blame)
        self.problem = f"cannot write to {record.topic}: {fault or 'no broker answers'}"
        left = self._mend_invalid(self._mend_large(left))
        self._waiting[:0] = [record for record, _ in left]

    def _mend_large(self, left: list[Undelivered]) -> list[Undelivered]:
        """A topic's limit is on the batch, so a record is cut only if it travelled alone."""
        sizes = [size(record) for record, fault in left if isinstance(fault, TooLarge)]
        if not sizes:
            return left
        alone = sizes[0] if len(sizes) == 1 else self._batch_bytes or max(sizes) + 1
        if min(sizes) < alone:
            self._batch_bytes = min(self._batch_bytes or BATCH_BYTES, sum(sizes)) // 2 or 1
        self._retry_at = 0.0
        mended = []
        for record, fault in left:
            if not isinstance(fault, TooLarge) or size(record) < alone:
                mended.append(Undelivered(record, fault))
            elif size(smaller := cut_down(record)) < size(record):
                mended.append(Undelivered(smaller, fault))
            else:
                self._give_up(record, f"{size(record):,} bytes are over its max.message.bytes")
        return mended

    def _mend_invalid(self, left: list[Undelivered]) -> list[Undelivered]:
        refused = [entry for entry in left if isinstance(entry.fault, Refused)]
        if keyless := {r.topic for r, _ in refused if r.key is None} - self._need_keys:
            self._need_keys |= keyless
            self._retry_at = 0.0
            log.warning(
                "the topic %s refused a message with no key, as a compacted topic does: from now "
                "on each is given one, the event's id if it has one",
                " and ".join(sorted(keyless)),
            )
        elif refused:
            self._refusals += 1
            if self._refusals >= _FINAL_REFUSAL:
                for record, fault in refused:
                    self._give_up(record, fault)
                return [entry for entry in left if not isinstance(entry.fault, Refused)]
        return left

    def _give_up(self, record: ProducerRecord, cause: object) -> None:
        refusal = f"the topic {record.topic} refuses a message for good"
        if not is_dead_letter(record):
            raise UserError(f"{refusal}: {printable(cause, 300)}")
        summary = f"{refusal}, so that dead letter is dropped: name another --dead-letter-topic"
        self._notices.warn(record.topic, summary, printable(cause, 300))


def _blame(entry: Undelivered) -> tuple[bool, bool]:
    """Records that travel with a refused one fail too, and tell less."""
    return isinstance(entry.fault, Refused | TooLarge), entry.fault is not None
