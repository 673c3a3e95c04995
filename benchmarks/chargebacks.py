"""Card payments whose only labels are chargebacks, each some days late.

    python -m benchmarks.chargebacks --data FOLDER [--serve] [--backfill] [--corrections]

FOLDER/events/cards.csv.gz has the columns time, customer, terminal, amount and label.
docs/labels.md gives the method.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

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
from connectors.pipeline.state.store import StateStore

DAY = 86_400_000
WAIT_DAYS, SCORED_DAYS = 30, 10
MEDIAN_DAYS, SPREAD = 7, 0.5  # log-normal: nine chargebacks in ten take 3 to 16 days
KEYS = ("customer", "terminal")
BACKFILLED_DAYS = 45
OVERLAP_DAYS = 2  # the last of those, which the topics hold too
FIRST_GOOD_SHARE = 1 / 3  # of the frauds, which a reviewer passes
REVIEW_MILLISECONDS = 3_600_000


class Run(NamedTuple):
    answers: list[bytes]
    joins: dict[str, int]  # by outcome; and `held`, for the labels that met an event that waited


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


def with_wrong_reviews(messages: list[Message], seed: int) -> list[Message]:
    """The same traffic, in which some of the frauds are labelled good before their chargebacks."""
    rng = np.random.default_rng(seed)
    paid_at = {each.key: each.timestamp for each in messages if each.topic == "events"}
    reviews = []
    for each in messages:
        if each.topic == "labels" and rng.random() < FIRST_GOOD_SHARE:
            stamp = min(paid_at[each.key] + REVIEW_MILLISECONDS, each.timestamp - 1)
            reviews.append(Message("labels", 0, each.offset, stamp, each.key, b'{"label": 0}'))
    return sorted(messages + reviews, key=lambda message: message.timestamp)


def through_pipeline(messages: list[Message], seed: int, label_updates: str = "first") -> Run:
    """The service's own steps, with no broker."""
    model = ModelSettings(nominal_attributes=KEYS, seed=seed, positive_class=1)
    settings = PipelineSettings(WAIT_DAYS * DAY / 1000, 0, label_updates=label_updates)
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
    return Run(answers, pipeline.counts.join | {"held": pipeline.counts.held_labels})


def through_serve(
    messages: list[Message],
    seed: int,
    label_updates: str = "first",
    history: Sequence[Message] = (),
) -> Run:
    """`stream-elm serve` reads them as a backlog on Apache Kafka, after a backfill of `history`."""
    flags = [
        *(f"--seed={seed}", f"--nominal-attributes={','.join(KEYS)}", "--positive-class=1"),
        *("--default-label=0", f"--label-wait={WAIT_DAYS}d", f"--label-updates={label_updates}"),
    ]
    with Rig([]) as rig:
        state = rig.folder / "state"
        if history:
            backfill(history, rig.folder / "history.csv", [f"--state-dir={state}", *flags])
        topics = rig.cluster.topics
        producer = Producer({"bootstrap.servers": rig.cluster.address, "log_level": 0})
        for number, each in enumerate(messages):
            topic = getattr(topics, each.topic)
            producer.produce(topic, each.value, each.key, timestamp=each.timestamp)
            if number % 20_000 == 0:
                producer.flush()
        producer.flush()
        service = rig.serve("librdkafka", *flags)
        events = sum(each.topic == "events" for each in messages)
        wait_until(lambda: service.metric("answered_total") >= events, 2)
        wait_until(lambda: not service.metric("consumer_lag_messages"), 1)
        service.process.terminate()
        service.process.wait()
        with StateStore(state, read_only=True) as store:
            counts = store.progress.counts
        answers = [each.value for each in rig.cluster.read(topics.predictions, events)]
    return Run(answers, counts.join | {"held": counts.held_labels})


def backfill(history: Sequence[Message], path: Path, flags: list[str]) -> None:
    """Write the messages as one file, a payment a row, and run `stream-elm backfill` on it."""
    rows = {}
    for each in history:
        if each.topic == "events":
            rows[each.key] = {"id": each.key.decode(), **json.loads(each.value)}
        else:
            rows[each.key] |= {"label": "1", "label_time": str(each.timestamp)}
    pd.DataFrame(rows.values()).to_csv(path, index=False)
    command = [sys.executable, "-c", "from connectors.cli.main import main; main()", "backfill"]
    subprocess.run(
        [*command, path, "--event-time=time", "--label-time=label_time", *flags], check=True
    )


def after_backfill(messages: list[Message], seed: int) -> Run:
    """The first days come from a file, and the rest from the topics."""
    end = messages[0].timestamp + BACKFILLED_DAYS * DAY
    history = [each for each in messages if each.timestamp < end]
    on_topics = [each for each in messages if each.timestamp >= end - OVERLAP_DAYS * DAY]
    return through_serve(on_topics, seed, history=history)


def figures(name: str, run: Run, frauds: pd.Series, scored: np.ndarray) -> tuple[str, ...]:
    risks = np.zeros(len(frauds))
    for answer in map(json.loads, run.answers):
        risks[int(answer["id"])] = answer["probabilities"].get("1", 0)
    truth = frauds[scored]
    risks = risks[scored]
    scores = (average_precision_score(truth, risks), roc_auc_score(truth, risks))
    joins = run.joins
    counts = (joins["held"], joins["corrected"], joins["conflict"], joins["early"], joins["late"])
    return (
        name,
        f"{risks.sum():,.0f}",
        *(f"{100 * score:.1f}" for score in scores),
        *(f"{count:,}" for count in counts),
    )


@click.command(help=__doc__)
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True
)
@click.option("--seed", default=1, show_default=True, help="Of the delays and of the model.")
@click.option("--serve", is_flag=True, help="Use the whole service. It needs Java and Maven.")
@click.option("--backfill", "backfills", is_flag=True, help="Add a run that starts from a file.")
@click.option("--corrections", is_flag=True, help="Add runs in which frauds are first passed.")
def main(data: Path, seed: int, serve: bool, backfills: bool, corrections: bool) -> None:
    if backfills and not serve:
        raise click.UsageError("--backfill needs --serve")
    payments = pd.read_csv(data / "events" / "cards.csv.gz")
    stamps = pd.to_datetime(payments.time).to_numpy("datetime64[ms]").astype(int)
    messages = traffic(payments, stamps, seed)
    through = through_serve if serve else through_pipeline
    runs = {"Chargebacks": through(messages, seed)}
    if backfills:
        runs[f"{BACKFILLED_DAYS} days by backfill"] = after_backfill(messages, seed)
    if corrections:
        reviewed = with_wrong_reviews(messages, seed)
        runs["First good; first stands"] = through(reviewed, seed, "first")
        runs["First good; latest stands"] = through(reviewed, seed, "latest")

    scored = stamps > stamps[-1] - SCORED_DAYS * DAY
    table(
        f"The last {SCORED_DAYS} days: {scored.sum():,} payments, {payments.label[scored].sum():,} "
        f"frauds. In all, {len(messages) - len(payments):,} chargebacks",
        (
            *("Run", "Predicted frauds", "Average precision", "ROC AUC"),
            *("Labels held", "Corrected", "Conflicts", "Early", "Late"),
        ),
        *(figures(name, run, payments.label, scored) for name, run in runs.items()),
    )


if __name__ == "__main__":
    main()
