"""What the fraud demo shows: a line for each day with one of its alerts, and then a summary."""

from textwrap import fill
from typing import Any

from rich.console import Console
from rich.text import Text

from connectors.cli.demo.fraud import CHARGEBACK_DAYS, DAYS, FRAUD, MODEL, WAIT_DAYS, Day, FraudDemo
from connectors.cli.demo.payments import CARDS, MERCHANTS, PAYMENTS_A_DAY, Payment
from connectors.cli.demo.stage import Stage
from connectors.cli.terminal import percent

SUMMARY_DAYS = 10
WIDTH = 80
INDENT = " " * 8
INTRODUCTION = (
    f"The data are simulated: {PAYMENTS_A_DAY:,} payments a day for {DAYS} days, by {CARDS:,} "
    f"regular cards and some new ones, at {MERCHANTS} merchants. The service gets them raw: time, "
    "card, merchant, amount, country and text. Only a fraud is ever labelled, by a chargeback "
    f"{CHARGEBACK_DAYS[0]} to {CHARGEBACK_DAYS[1]} days later. A payment with none after "
    f"{WAIT_DAYS} days counts as good. A risk of {MODEL.cut:.0%} raises an alert."
)
LEGEND = (
    "Under each day is its last alert: what it really was, its risk, and the reasons. A burst is "
    "a run of frauds on a new card, which has never had a label. Its last alert is shown too."
)
NEXT = "On your own data, follow docs/tutorial.md."


def play(stage: Stage, console: Console, live: bool) -> int:
    """Returns the number of events answered. These lines scroll, whether `live` or not."""
    console.print(f"\n{fill(INTRODUCTION, WIDTH)}\n\n{fill(LEGEND, WIDTH)}\n", soft_wrap=True)
    demo = FraudDemo(stage)
    days = []
    for day in demo.days():
        days.append(day)
        console.print(_report(day), soft_wrap=True)
    if not stage.stopping():
        console.print(f"\n{fill(_summary(days[-SUMMARY_DAYS:]), WIDTH)}\n\n{NEXT}", soft_wrap=True)
    return demo.answered


def _report(day: Day) -> Text:
    text = Text.assemble((f"Day {day.number:>2}  ", "bold"))
    if not day.answered:
        return text.append("no answers yet: the first payments still wait for chargebacks", "dim")
    text.append(f"alerts: {len(day.alerts):<3} frauds caught: {day.caught} of {day.frauds}")
    others = [(payment, answer) for payment, answer in day.alerts if not payment.place_in_burst]
    for payment, answer in others[-1:] + day.burst_alerts[-1:]:
        text += _alert(payment, answer)
    return text


def _alert(payment: Payment, answer: dict[str, Any]) -> Text:
    """Return an alert's line. For a burst, what history saw follows in words."""
    truth = ("fraud", "red") if payment.fraud else ("good ", "green")
    if payment.place_in_burst:
        truth = ("burst", "red")
    risk = answer["probabilities"][FRAUD]
    reasons = [reason for reason in answer["reasons"] if reason["effect"] > 0]
    values = ", ".join(f"{reason['attribute']}={reason['value']}" for reason in reasons)
    text = Text.assemble(f"\n{INDENT}", truth, f"  risk {risk:>4.0%}  ", (values, "cyan"))

    sentences = [reason["because"] for reason in reasons if "because" in reason]
    if payment.place_in_burst and sentences:
        margin = INDENT + " " * len("burst  ")
        lines = fill(sentences[0], WIDTH, initial_indent=margin, subsequent_indent=margin)
        text.append(f"\n{lines}", "yellow")
    return text


def _summary(days: list[Day]) -> str:
    payments = sum(day.payments for day in days)
    frauds = sum(day.frauds for day in days)
    alerts = sum(len(day.alerts) for day in days)
    caught = sum(day.caught for day in days)
    bursts = {card for day in days for card in day.bursts}
    caught_bursts = {payment.event["card"] for day in days for payment, _ in day.burst_alerts}
    return (
        f"In the last {len(days)} days, {alerts} alerts caught {caught} of {frauds} frauds. "
        f"So {percent(caught / max(alerts, 1))} of the alerts were frauds, against "
        f"{percent(frauds / payments)} of all payments. "
        f"They caught {len(caught_bursts)} of {len(bursts)} bursts on cards that had no label. "
        "The data are simulated, so these figures say nothing of yours."
    )
