"""Turn users' class and attribute names into a capped number of safe label values."""

import zlib
from collections.abc import Hashable, Iterable

from connectors.pipeline.classes import class_name
from connectors.pipeline.monitors.status import Learning
from stream_elm.serving import GuardSummary

# With the monitors' cap on listed faults, they keep a service under 2,000 series.
MAX_CLASSES = 50
MAX_ATTRIBUTES = 100
MAX_LENGTH = 100


def label_value(name: Hashable) -> str:
    """The name as the predictions spell it.

    A name that is empty, long or unprintable is cleaned, and a checksum keeps it distinct.
    """
    text = class_name(name)
    if 0 < len(text) <= MAX_LENGTH and text.isprintable():
        return text
    checksum = f"~{zlib.crc32(text.encode(errors='surrogatepass')):08x}"
    start = text[: MAX_LENGTH - len(checksum)]
    return "".join(char if char.isprintable() else "_" for char in start) + checksum


def shown_classes(learning: Learning) -> dict[str, Hashable]:
    """The most often labelled classes, by label value."""
    learned = learning.model.class_counts if learning.model else {}
    report = learning.monitors
    return _first([*report.overall.classes, *report.predictions, *learned], MAX_CLASSES)


def shown_attributes(learning: Learning, limit: int | None = MAX_ATTRIBUTES) -> dict[str, Hashable]:
    """The most important attributes, by label value. Those in trouble get half the places."""
    report = learning.monitors
    model = learning.model
    active, retired = (model.importances, model.retired) if model else ({}, {})
    weights = {**retired, **active}
    drifting = {name for name, drift in report.attribute_drift.items() if drift.drifting}
    weights |= {name: 0.0 for name in report.attribute_drift if name not in weights}
    guarded = guarded_attributes(model.guard) if model else {}
    weights |= {name: 0.0 for name in guarded if name not in weights}
    names = sorted(weights, key=weights.__getitem__, reverse=True)
    others = [n for n in names if n in retired or n in drifting or n in report.stuck]
    troubled = list(dict.fromkeys([*guarded, *others]))
    return _first([*troubled[: MAX_ATTRIBUTES // 2], *names], limit)


def guarded_attributes(guard: GuardSummary) -> dict[Hashable, list[str]]:
    """What the guard does with each attribute that has gone wrong, in a word or two."""
    states = [
        *((name, "quarantined") for name in guard.quarantined),
        *((name, f"{len(own):,} quarantined") for name, own in guard.quarantined_for.items()),
        *((name, "renamed") for name in guard.renamed.values()),
        *((name, "rescaled") for name in guard.rescaled),
        *((name, "learned afresh") for name in guard.restarted),
    ]
    by_name: dict[Hashable, list[str]] = {}
    for name, state in states:
        by_name.setdefault(name, []).append(state)
    return by_name


def _first(names: Iterable[Hashable], limit: int | None) -> dict[str, Hashable]:
    """Keyed by label value, since two series that shared one would spoil the whole scrape."""
    chosen: dict[str, Hashable] = {}
    for name in names:
        chosen.setdefault(label_value(name), name)
        if len(chosen) == limit:
            break
    return chosen
