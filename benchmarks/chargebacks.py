"""Card payments whose only labels are chargebacks, each some days late.

    python -m benchmarks.chargebacks --data FOLDER [--serve]

FOLDER/events/cards.csv.gz has the columns time, customer, terminal, amount and label.
docs/labels.md gives the method.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
import pandas as pd
from confluent_kafka import Producer
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.printing import table
from benchmarks.service_rig import Rig, wait_until
from connectors.kafka.sources import BATCH_MESSAGES
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Message
from connectors.pipeline.settings import DecodingSettings, ModelSettings, PipelineSettings

DAY = 86_400_000
WAIT_DAYS, SCORED_DAYS = 30, 10
MEDIAN_DAYS, SPREAD = 7, 0.5  # log-normal: nine chargebacks in ten take 3 to 16 days
KEYS = ("customer", "terminal")


def traffic(payments: pd.DataFrame, stamps: np.ndarray, seed: int) -> list[Message]:
    """Both topics in order of time, up to the last payment."""
    rows = payments.drop(columns="label").to_dict("records")
    messages = [
        Message("events", 0, n, stamp, b"%d" % n, json.dumps(row).encode())
        for n, (stamp, row) in enumerate(zip(stamps.tolist(), rows, strict=True))
    ]
    frauds = np.flatnonzero(payments.label)
    delays = np.random.default_rng(seed).lognormal(np.log(MEDIAN_DAYS * DAY), SPREAD, len(frauds))
    messages += [
        Message("labels", 0, n, stamp, b"%d" % n, b'{"label": 1}')
        for n, stamp in zip(
            frauds.tolist(), (stamps[frauds] + delays).astype(int).tolist(), strict=True
        )
        if stamp <= stamps[-1]
    ]
    return sorted(messages, key=lambda message: message.timestamp)


def through_pipeline(messages: list[Message], seed: int) -> list[bytes]:
    """The service's own steps, with no broker."""
    model = ModelSettings(nominal_attributes=KEYS, seed=seed, positive_class=1)
    settings = PipelineSettings(label_wait=WAIT_DAYS * DAY / 1000, default_label=0)
    answers = []
    with ThreadPoolExecutor(1) as executor:
        pipeline = Pipeline(model, settings, monitors=True, executor=executor)
        decoder = Decoder(DecodingSettings(), pipeline.counts)
        for start in range(0, len(messages), BATCH_MESSAGES):
            batch = messages[start : start + BATCH_MESSAGES]
            topics = (
                [each for each in batch if each.topic == name] for name in ("events", "labels")
            )
            events, labels, _ = decoder.decode(*topics)
            answers += [prediction.encode() for prediction in pipeline.answer(events)]
            pipeline.learn(labels)
            pipeline.advance([batch[-1].timestamp])
    return answers


def through_serve(messages: list[Message], seed: int) -> list[bytes]:
    """`stream-elm serve` reads them as a backlog on Apache Kafka."""
    with Rig([]) as rig:
        topics = rig.cluster.topics
        producer = Producer({"bootstrap.servers": rig.cluster.address, "log_level": 0})
        for number, each in enumerate(messages):
            topic = getattr(topics, each.topic)
            producer.produce(topic, each.value, each.key, timestamp=each.timestamp)
            if number % 20_000 == 0:
                producer.flush()
        producer.flush()
        service = rig.serve(
            *("librdkafka", f"--seed={seed}", f"--nominal-attributes={','.join(KEYS)}"),
            *("--default-label=0", "--positive-class=1", f"--label-wait={WAIT_DAYS}d"),
        )
        events = sum(each.topic == "events" for each in messages)
        wait_until(lambda: service.metric("events_total") >= events, 2)
        return [each.value for each in rig.cluster.read(topics.predictions, events)]


@click.command(help=__doc__)
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True
)
@click.option("--seed", default=1, show_default=True, help="Of the delays and of the model.")
@click.option("--serve", is_flag=True, help="Use the whole service. It needs Java and Maven.")
def main(data: Path, seed: int, serve: bool) -> None:
    payments = pd.read_csv(data / "events" / "cards.csv.gz")
    stamps = pd.to_datetime(payments.time).to_numpy("datetime64[ms]").astype(int)
    run = through_serve if serve else through_pipeline
    risks = np.zeros(len(payments))
    for answer in map(json.loads, run(traffic(payments, stamps, seed), seed)):
        risks[int(answer["id"])] = answer["probabilities"].get("1", 0)
    scored = stamps > stamps[-1] - SCORED_DAYS * DAY
    truth, risks = payments.label[scored], risks[scored]
    figures = (average_precision_score(truth, risks), roc_auc_score(truth, risks))
    table(
        f"The last {SCORED_DAYS} days",
        ("Payments", "Frauds", "Predicted frauds", "Average precision", "ROC AUC"),
        (
            *(f"{count:,.0f}" for count in (len(truth), truth.sum(), risks.sum())),
            *(f"{100 * figure:.1f}" for figure in figures),
        ),
    )


if __name__ == "__main__":
    main()
