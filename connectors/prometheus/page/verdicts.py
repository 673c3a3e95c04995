"""The page's two headlines: is the service working, and is the model any good?"""

from typing import NamedTuple

from connectors.pipeline.monitors.report import Report
from connectors.prometheus.health.measures import measures
from connectors.prometheus.health.watch import Health
from connectors.prometheus.labels import label_value

_TITLES = {
    "bad": "Running, but not doing its job",
    "warn": "Working, but needs a look",
    "wait": "Ready",
}


class Headline(NamedTuple):
    level: str
    title: str
    text: str = ""


def on_service(health: Health | None) -> Headline:
    """`health` is None until the service has opened its state."""
    if health is None:
        text = (
            "It is opening its state. A first start also compiles the learner, which can take a "
            "minute."
        )
        return Headline("wait", "Starting", text)
    holds = health.by_kind()
    if holds["not_ready"] or holds["stalled"]:
        return Headline("bad", "Not working")
    if holds["starting"]:
        return Headline("wait", "Starting")
    if not any(holds.values()):
        return Headline("good", "Working", "No action is needed.")
    level = health.holding[0].level
    return Headline(level, _TITLES[level])


def on_quality(report: Report) -> Headline | None:
    """Judge by the most telling measure, and add what that would hide. None with no measure."""
    found = measures(report)
    if not found:
        return None
    first = found[0]
    text = f", by {_in_a_sentence(first.name)}."
    if not first.is_better:
        if better := next((each for each in found if each.is_better), None):
            text += f" It does beat chance by {_in_a_sentence(better.name)}."
        return Headline("warn", "Not clearly better than the baseline", text)
    positive = report.recent.classes.get(report.positive_class)
    if positive and positive.labelled and not positive.correct:
        name = label_value(report.positive_class)
        text += f" But at its threshold it found none of the last {positive.labelled:,} {name}."
        return Headline("warn", "Ranks better than chance", text)
    return Headline("good", "Better than the baseline", text)


def _in_a_sentence(name: str) -> str:
    return name if name.isupper() else name.lower()
