"""A closed loop: a payment that raises an alert is declined, and so can have no chargeback.

    python -m benchmarks.declines --data FOLDER

FOLDER/events/cards.csv.gz is as for `benchmarks.chargebacks`. docs/labels.md gives the method.
"""

import heapq
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd

from benchmarks.chargebacks import DAY, KEYS, SPREAD
from benchmarks.printing import table
from connectors.kafka.sources import BATCH_MESSAGES
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label
from connectors.pipeline.settings import ModelSettings, PipelineSettings

WAIT_DAYS = 12  # so that 60 days hold five waits
OPEN_WAITS = 2  # before the first decline. The first has no answers
CLOSED_WAITS = 3
MEDIAN_DAYS = 3  # of a chargeback's delay
CUT = 0.3  # an alert is a probability of fraud from this up
UNKNOWN = "declined"


class Policy(NamedTuple):
    name: str
    let_through: float  # the share of alerts that are not declined
    says_declined: bool  # whether a decline is sent as the unknown label


POLICIES = (
    Policy("No declines", 1.0, False),
    Policy("Declines default to good", 0.0, False),
    Policy("Declines are withdrawn", 0.0, True),
    Policy("The same, but a tenth let through", 0.1, True),
)


def alerts_under(
    policy: Policy, payments: pd.DataFrame, stamps: np.ndarray, seed: int
) -> np.ndarray:
    """Run the service's steps with the policy around them. Return which payments were alerts."""
    rng = np.random.default_rng(seed)
    delays = rng.lognormal(np.log(MEDIAN_DAYS * DAY), SPREAD, len(payments)).astype(int).tolist()
    is_let_through = rng.random(len(payments)) < policy.let_through
    closes_at = stamps[0] + OPEN_WAITS * WAIT_DAYS * DAY
    is_fraud = payments.label.to_numpy(bool)
    rows = payments.drop(columns="label").to_dict("records")

    model = ModelSettings(nominal_attributes=KEYS, seed=seed, positive_class=1, cut=CUT)
    settings = PipelineSettings(
        WAIT_DAYS * DAY / 1000, default_label=0, label_updates="latest", unknown_label=UNKNOWN
    )
    pipeline = Pipeline(model, settings)
    alerts = np.zeros(len(payments), bool)
    chargebacks: list[tuple[int, int, float]] = []  # a heap of times, ids and weights
    for start in range(0, len(rows), BATCH_MESSAGES):
        numbers = range(start, min(start + BATCH_MESSAGES, len(rows)))
        events = [Event(n, rows[n], int(stamps[n])) for n in numbers]
        labels = []
        for n, answer in zip(numbers, pipeline.answer(events), strict=True):
            now = answer.event.timestamp
            alerts[n] = answer.prediction == 1
            is_acted_on = alerts[n] and now >= closes_at
            if is_acted_on and not is_let_through[n]:
                if policy.says_declined:
                    labels.append(Label(n, UNKNOWN, now))
                continue
            weight = 1 / policy.let_through if is_acted_on else 1.0
            if weight > 1:  # since the default label has no weight
                labels.append(Label(n, 0, now, weight))
            if is_fraud[n]:
                heapq.heappush(chargebacks, (now + delays[n], n, weight))
        while chargebacks and chargebacks[0][0] <= events[-1].timestamp:
            time, n, weight = heapq.heappop(chargebacks)
            labels.append(Label(n, 1, time, weight))
        pipeline.learn(labels)
        pipeline.advance([events[-1].timestamp])
    return alerts


@click.command(help=__doc__)
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True
)
@click.option("--seed", default=1, show_default=True, help="Of the delays and of the model.")
def main(data: Path, seed: int) -> None:
    payments = pd.read_csv(data / "events" / "cards.csv.gz")
    stamps = pd.to_datetime(payments.time).to_numpy("datetime64[ms]").astype(int)
    waits = (stamps - stamps[0]) // (WAIT_DAYS * DAY)
    is_fraud = payments.label.to_numpy(bool)
    shown = range(OPEN_WAITS - 1, OPEN_WAITS + CLOSED_WAITS)
    lines = []
    for policy in POLICIES:
        alerts = alerts_under(policy, payments, stamps, seed)
        cells = []
        for wait in shown:
            recall = alerts[is_fraud & (waits == wait)].mean()
            precision = is_fraud[alerts & (waits == wait)].mean()
            cells.append(f"{100 * recall:.1f} ({100 * precision:.1f})")
        lines.append((policy.name, *cells))
    titles = [f"Wait {number}" for number in range(1, CLOSED_WAITS + 1)]
    table("Recall (and precision), in percent", ("Policy", "Before", *titles), *lines)


if __name__ == "__main__":
    main()
