"""Records on their way out. Each is kept until a broker has confirmed it."""

import time
from collections.abc import Sequence

from connectors.errors import UserError
from connectors.kafka.clients.interface import (
    Client,
    Denied,
    KafkaFault,
    Record,
    TooLarge,
    Undelivered,
    Writer,
)
from connectors.kafka.outputs import cut_down, size

# One attempt at delivery waits this long, so that its caller stays responsive.
ATTEMPT_SECONDS = 1.0


class Outbox:
    """After any failure it starts again with a new producer, since one can stay broken for good."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._writer: Writer | None = None
        self._waiting: list[Record] = []
        self._retry_at = 0.0
        self.unconfirmed = 0
        self.problem: str | None = None

    def send(self, records: Sequence[Record]) -> None:
        self._waiting += records
        self.unconfirmed += len(records)
        if self._waiting and not self.problem:
            self._hand_over()

    def deliver(self, reachable: bool = True) -> bool:
        """Make one attempt, and say whether everything sent so far is confirmed."""
        if self._waiting:
            time.sleep(max(0.0, self._retry_at - time.monotonic()))
            self._retry_at = time.monotonic() + ATTEMPT_SECONDS
            if reachable:
                self._hand_over()
        left = self._writer.flush(ATTEMPT_SECONDS) if self._writer else []
        # kafka-python's producer spins while it holds records for a broker that is down.
        if left and (not reachable or any(fault for _, fault in left)):
            self._take_back(left)
            left = []
        self.unconfirmed = len(left) + len(self._waiting)
        if not self.unconfirmed:
            self.problem = None
        return not self.unconfirmed

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    def _hand_over(self) -> None:
        try:
            self._writer = self._writer or self._client.writer()
        except KafkaFault as fault:
            self.problem = f"cannot write to Kafka: {fault}"
        else:
            self._writer.send(self._waiting)
            self._waiting = []

    def _take_back(self, left: list[Undelivered]) -> None:
        self.close()
        for _, fault in left:
            if isinstance(fault, Denied):
                raise fault
        records = [record for record, _ in left]
        # The records that travelled with one that is too large get the same error.
        if refused := [i for i, (_, fault) in enumerate(left) if isinstance(fault, TooLarge)]:
            largest = max(refused, key=lambda i: size(records[i]))
            records[largest] = _smaller(records[largest])
        self._waiting = records + self._waiting
        record, fault = next((entry for entry in left if entry.fault), left[0])
        self.problem = f"cannot write to {record.topic}: {fault or 'no broker answers'}"


def _smaller(record: Record) -> Record:
    smaller = cut_down(record)
    if size(smaller) >= size(record):
        raise UserError(
            f"the topic {record.topic} refused a message of {size(record):,} bytes, or its batch, "
            "as too large: raise the topic's max.message.bytes"
        )
    return smaller
