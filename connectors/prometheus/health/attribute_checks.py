"""The conditions of the attributes: what the monitors and the guard have found."""

from collections.abc import Iterator

from connectors.pipeline.monitors.report import Fleet
from connectors.pipeline.monitors.status import Learning
from connectors.prometheus.health.conditions import Condition, about
from connectors.prometheus.health.past import QUARTER_HOUR, Past
from connectors.prometheus.labels import label_value
from stream_elm.serving import GuardSummary

IMPORTANT = 0.25  # importances have a mean of 1, but the best attribute can take most of their sum
LEAST_UNREADABLE = 10  # values of one attribute in a quarter of an hour


def unreadable(past: Past) -> list[Condition]:
    before = past.ago(QUARTER_HOUR).unreadable
    counts = past.present.unreadable
    names = [name for name, n in counts.items() if n - before.get(name, 0) >= LEAST_UNREADABLE]
    remedy = "The log has a sample, and the setting that helps."
    return about("attribute_unreadable", "Values could not be read in", names, remedy)


def faults(learning: Learning) -> Iterator[Condition]:
    report = learning.monitors
    model = learning.model
    quarantined = model.guard.quarantined if model else []
    retired = model.retired if model else {}

    lost = [name for name in retired if retired[name] >= IMPORTANT and name not in quarantined]
    remedy = "The model goes on without. Ask the producer; after a renaming, use --rename."
    yield from about("attribute_lost", "No longer arriving:", lost, remedy)

    stuck = sorted(report.stuck.difference(quarantined))
    remedy = "It may be at rest, so the model reads it. If it is broken, --ignore it."
    yield from about("attribute_stuck", "Stuck at one value:", stuck, remedy)

    if report.fleet:
        yield from _entity_faults(report.fleet)
    if model:
        yield from _guard(model.guard)


def drifts(learning: Learning, past: Past) -> Iterator[Condition]:
    """Show the drifts that began in the last quarter of an hour."""
    present = past.present
    before = past.ago(QUARTER_HOUR)
    model = learning.model
    # A River classifier has no importances, and then every attribute counts.
    importances = dict.fromkeys(model.retired, 0.0) | model.importances if model else {}
    drifted = [
        name
        for name, count in present.attribute_drifts.items()
        if count > before.attribute_drifts.get(name, 0)
        and importances.get(name, IMPORTANT) >= IMPORTANT
    ]
    remedy = "Rule out new units or defaults upstream. The model follows a real change."
    yield from about("attribute_drift", "Drifting:", drifted, remedy)

    if present.prediction_drifts > before.prediction_drifts:
        remedy = "Look for an attribute that drifted or vanished. With none, the events changed."
        yield Condition("prediction_drift", "The mix of classes answered has changed", remedy)


def _entity_faults(fleet: Fleet) -> Iterator[Condition]:
    entities: dict[str, list[str]] = {}
    for fault in fleet.faults:
        words = f"{fault.kind.capitalize()}: {label_value(fault.attribute)} on"
        entities.setdefault(words, []).append(fault.entity)
    remedy = "Repair those sensors, and until then trust their entities' answers less."
    n_faults = sum(fleet.totals.values())
    if n_faults > len(fleet.faults):
        remedy += f" Of {n_faults:,} such faults, only the first {len(fleet.faults)} are named."
    for words, names in entities.items():
        yield from about("entity_fault", words, names, remedy, case=words)


def _guard(guard: GuardSummary) -> Iterator[Condition]:
    def advice(done: str, remedy: str) -> str:
        action = done if guard.acts else "The guard is off, so the model reads it as it comes."
        return f"{action} {remedy} The log has the evidence."

    remedy = advice(
        "The model reads it as missing until it is healthy.",
        "Repair the source; --ignore or --missing would make that permanent.",
    )
    yield from about("attribute_quarantined", "In quarantine:", guard.quarantined, remedy)

    remedy = advice("The model reads it as missing there.", "Repair those sensors.")
    for name, entities in guard.quarantined_for.items():
        words = f"In quarantine: {label_value(name)} on"
        yield from about("attribute_quarantined", words, entities, remedy, case=words)

    for old, new in guard.renamed.items():
        flag = f"--rename {label_value(new)}={label_value(old)}"
        remedy = advice("The model reads the two as one.", f"{flag} would make that permanent.")
        words = f"Renamed: {label_value(old)} continues as"
        yield from about("attribute_mended", words, [new], remedy, case=words)

    remedy = advice("The model maps it back to the old one.", "Check that the change was meant.")
    yield from about("attribute_mended", "In a new unit:", guard.rescaled, remedy, case="unit")

    remedy = advice(
        "No map back was clear, so the model learns it afresh.", "Ask the producer what changed."
    )
    yield from about("attribute_mended", "On a new scale:", guard.restarted, remedy, case="scale")
