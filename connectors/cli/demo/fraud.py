"""The fraud demo's experiment: payments at once, and a chargeback for each fraud days later."""

import heapq
import random
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec

from connectors.cli.demo.payments import DAY, PAYMENTS_A_DAY, Payment, simulate
from connectors.cli.demo.stage import TOPICS, Stage
from connectors.kafka.clients.choice import open_client
from connectors.kafka.clients.interface import ProducerRecord
from connectors.kafka.outbox import Outbox
from connectors.pipeline.settings import ModelSettings, PipelineSettings

DAYS = 30
WAIT_DAYS = 4
CHARGEBACK_DAYS = 1, 3
FRAUD = "fraud"
MODEL = ModelSettings(seed=1, positive_class=FRAUD, cut=0.3)
PIPELINE = PipelineSettings(label_wait=WAIT_DAYS * DAY, default_label="ok", reasons=2)

_BURST_PAYMENTS = 100
_MAX_AHEAD = 500  # Half a day. On a busy machine the producer waits for the service.


@dataclass
class Day:
    """The service's answers, as they came back from the predictions topic."""

    number: int
    payments: int = 0
    frauds: int = 0
    bursts: set[str] = field(default_factory=set)  # their cards
    answered: bool = False  # whether the service had a model yet
    alerts: list[tuple[Payment, dict[str, Any]]] = field(default_factory=list)

    @property
    def caught(self) -> int:
        return sum(payment.fraud for payment, _ in self.alerts)

    @property
    def burst_alerts(self) -> list[tuple[Payment, dict[str, Any]]]:
        return [(payment, answer) for payment, answer in self.alerts if payment.place_in_burst]


class FraudDemo:
    def __init__(self, stage: Stage) -> None:
        self.answered = 0
        self._stage = stage
        self._payments: list[Payment] = []
        self._chargebacks: list[tuple[float, int]] = []  # a heap, by when each is due
        self._rng = random.Random(1)

    def days(self) -> Iterator[Day]:
        """Run the service, and yield each day when all its payments are answered."""
        stage = self._stage
        day = Day(1)
        # Kafka's timestamps are the simulated ones, and the service measures its wait on them.
        coming = simulate((time.time() // DAY - DAYS) * DAY, DAYS)
        outbox = stage.enter_context(closing(Outbox(open_client(stage.connection))))
        for answers in stage.turns(MODEL, PIPELINE):
            for answer in answers:
                self._score(answer, day)
                if day.payments == PAYMENTS_A_DAY:
                    yield day
                    day = Day(day.number + 1)
            if day.number > DAYS:
                return
            if len(self._payments) - self.answered < _MAX_AHEAD:
                burst = islice(coming, _BURST_PAYMENTS)
                outbox.send([record for payment in burst for record in self._records(payment)])
                outbox.deliver()

    def _records(self, payment: Payment) -> Iterator[ProducerRecord]:
        while self._chargebacks and self._chargebacks[0][0] <= payment.time:
            due, number = heapq.heappop(self._chargebacks)
            yield _record(TOPICS.labels, number, {"label": FRAUD}, due)
        number = len(self._payments)
        self._payments.append(payment)
        yield _record(TOPICS.events, number, payment.event, payment.time)
        if payment.fraud:
            due = payment.time + self._rng.uniform(*CHARGEBACK_DAYS) * DAY
            heapq.heappush(self._chargebacks, (due, number))

    def _score(self, answer: dict[str, Any], day: Day) -> None:
        payment = self._payments[int(answer["id"])]
        self.answered += 1
        day.payments += 1
        day.frauds += payment.fraud
        if payment.place_in_burst:
            day.bursts.add(payment.event["card"])
        day.answered |= answer["prediction"] is not None
        if answer["prediction"] == FRAUD:
            day.alerts.append((payment, answer))


def _record(topic: str, number: int, value: object, seconds: float) -> ProducerRecord:
    return ProducerRecord(
        topic, b"%d" % number, msgspec.json.encode(value), timestamp=int(seconds * 1000)
    )
