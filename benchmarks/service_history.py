"""Whether scorers and /predict rank a stream that needs history as well as the role `all` does.

It feeds `takeovers` to real processes on Apache Kafka, at a steady pace, with labels that come
17,500 events late. It fails unless each way of answering is within two points of the role `all`.
It needs Java and Maven: python -m benchmarks.service_history --data FOLDER
"""

import csv
import gzip
import http.client
import itertools
import json
import re
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import click
from confluent_kafka import Producer
from sklearn.metrics import average_precision_score

from benchmarks.printing import table
from benchmarks.service_rig import Measured, Rig, wait_until

LABEL_DELAY = 17_500  # events
MOST_POINTS_LOST = 2.0
_CLIENT = "librdkafka"
_REBALANCE_SECONDS = 8  # for the second scorer to be given its partitions

Risks = dict[int, float]  # the probability of a takeover, by the event's number


class Payment(NamedTuple):
    attributes: dict[str, Any]
    label: int


class Fed(NamedTuple):
    over_http: Risks
    events_a_second: float


class Result(NamedTuple):
    name: str
    precision: float  # average precision of the second half, in percent
    events_a_second: float
    megabytes: float  # the peak of the largest process that answered


def read_payments(folder: Path) -> list[Payment]:
    payments = []
    with gzip.open(folder / "takeovers.csv.gz", "rt", newline="") as file:
        for row in csv.DictReader(file):
            label = int(row.pop("label"))
            payments.append(Payment(row | {"amount": float(row["amount"])}, label))
    return payments


def feed(
    rig: Rig, payments: Sequence[Payment], rate: int, key: str, asked: Sequence[Measured] = ()
) -> Fed:
    """Send each event, keyed by the attribute `key`, and with it an earlier event's label.

    In the second half, each event is first put to one of `asked`, in turn, over HTTP.
    """
    topics = rig.cluster.topics
    producer = Producer({"bootstrap.servers": rig.cluster.address, "linger.ms": 2, "log_level": 0})
    connections = [_connect(service) for service in asked]
    turns = itertools.cycle(connections)
    half = len(payments) // 2
    over_http = {}
    started = time.monotonic()
    for number, payment in enumerate(payments):
        time.sleep(max(0.0, started + number / rate - time.monotonic()))
        if number == half:
            half_way = time.monotonic()
        event = {"id": number, **payment.attributes}
        body = json.dumps(event).encode()
        if connections and number >= half:
            over_http[number] = _ask(next(turns), body)
        producer.produce(topics.events, body, str(event[key]))
        if (labelled := number - LABEL_DELAY) >= 0:
            label = json.dumps({"label": payments[labelled].label})
            producer.produce(topics.labels, label, str(labelled))
        producer.poll(0)
    pace = (len(payments) - half) / (time.monotonic() - half_way)
    producer.flush()
    for connection in connections:
        connection.close()
    wait_until(lambda: rig.answered() >= len(payments), 0.5)
    return Fed(over_http, pace)


def _connect(service: Measured) -> http.client.HTTPConnection:
    port = re.search(r"http://\S+:(\d+)/predict", service.log)[1]
    return http.client.HTTPConnection("127.0.0.1", int(port))


def _ask(connection: http.client.HTTPConnection, body: bytes) -> float:
    connection.request("POST", "/predict", body)
    with closing(connection.getresponse()) as response:
        return _risk(json.load(response))


def _risk(answer: dict[str, Any]) -> float:
    return answer["probabilities"].get("1", 0.0)


def on_the_topic(rig: Rig) -> Risks:
    messages = rig.cluster.read(rig.cluster.topics.predictions)
    answers = [json.loads(message.value) for message in messages]
    return {answer["id"]: _risk(answer) for answer in answers}


def precision(payments: Sequence[Payment], risks: Risks) -> float:
    numbers = range(len(payments) // 2, len(payments))
    labels = [payments[number].label for number in numbers]
    return 100 * average_precision_score(labels, [risks[number] for number in numbers])


def one_process(payments: Sequence[Payment], rate: int, key: str, flags: list[str]) -> list[Result]:
    with Rig([]) as rig:
        service = rig.serve(_CLIENT, "--http-port=0", *flags)
        fed = feed(rig, payments, rate, key, asked=[service])
        ways = {"The role all": on_the_topic(rig), "/predict, then the topic": fed.over_http}
        return [
            Result(name, precision(payments, risks), fed.events_a_second, service.peak_megabytes())
            for name, risks in ways.items()
        ]


def two_scorers(payments: Sequence[Payment], rate: int, key: str, flags: list[str]) -> list[Result]:
    with Rig([]) as rig:
        rig.serve(_CLIENT, "--role=learner", *flags)
        scorers = [rig.serve(_CLIENT, "--role=scorer", *flags) for _ in range(2)]
        time.sleep(_REBALANCE_SECONDS)
        fed = feed(rig, payments, rate, key)
        if min(scorer.metric("events_total") for scorer in scorers) < len(payments) / 4:
            raise RuntimeError("the scorers did not share the events")
        megabytes = max(scorer.peak_megabytes() for scorer in scorers)
        score = precision(payments, on_the_topic(rig))
        return [Result("Two scorers", score, fed.events_a_second, megabytes)]


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--rate", default=1000, show_default=True, help="Events a second.")
@click.option("--key", default="account", show_default=True, help="What partitions the topic.")
@click.option("--checkpoint-interval", default="5s", show_default=True)
def main(data: Path, rate: int, key: str, checkpoint_interval: str) -> None:
    payments = read_payments(data)
    flags = ["--positive-class=1", f"--checkpoint-interval={checkpoint_interval}"]
    results = one_process(payments, rate, key, flags) + two_scorers(payments, rate, key, flags)
    table(
        f"takeovers, keyed by {key}, with a checkpoint every {checkpoint_interval}",
        ["Answered by", "Average precision, %", "Events a second", "Peak memory, MB"],
        *(
            (name, f"{score:.1f}", f"{pace:,.0f}", f"{megabytes:,.0f}")
            for name, score, pace, megabytes in results
        ),
    )
    least = results[0].precision - MOST_POINTS_LOST
    if short := [result.name for result in results if result.precision < least]:
        sys.exit(f"FAILED: more than {MOST_POINTS_LOST:g} points behind: {'; '.join(short)}")


if __name__ == "__main__":
    main()
