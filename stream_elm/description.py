"""What a model says of itself, as plain values."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from stream_elm.decision.density import GRID, STEP
from stream_elm.features.history.stage import History
from stream_elm.features.history.words import Wording
from stream_elm.guard.guard import GuardSummary
from stream_elm.kernels.arrays import Floats
from stream_elm.rows.encoder import Encoder
from stream_elm.rows.labels import Classes
from stream_elm.training.history_choice import groups_in
from stream_elm.training.importance import Audit
from stream_elm.training.presence import IMPORTANCE, RETIRED
from stream_elm.training.trainer import Trainer
from stream_elm.training.tuning import Tuning


@dataclass(frozen=True)
class Densities:
    """Of the positive class's margin, on its own rows and on the rest; each integrates to 1."""

    grid: Floats
    curves: dict[Hashable, Floats]
    cut: float
    positive: Hashable


@dataclass(frozen=True)
class HistorySummary:
    """What history keeps, and what the model uses of it."""

    events: int  # that have been observed
    clock: Hashable | None  # the attribute that dates a row; None if time is counted in rows
    kept: list[str]  # each group by its title, such as "pace of card"
    used: list[str]  # those that have columns


@dataclass(frozen=True)
class Description:
    learned: int
    nodes: int
    class_counts: dict[Hashable, int]
    thresholds: dict[Hashable, float]
    importances: dict[Hashable, float]
    retired: dict[Hashable, float]  # each with its importance when it went
    presence: dict[Hashable, float]  # the share of recent rows that held each attribute
    merges: int
    drifts: int
    label_delay: int
    densities: Densities | None
    kinds: dict[Hashable, str] = field(default_factory=dict)
    history: HistorySummary | None = None  # None if it is off, or no row has had a key
    guard: GuardSummary = field(default_factory=GuardSummary)


def describe(trainer: Trainer, classes: Classes, history: History | None) -> Description:
    audit = trainer.latest_audit()
    schedule = trainer.schedule
    unscored = trainer.window.log.latest(max(0, schedule.learned - schedule.scored)).labels
    counts = trainer.tuning.class_counts + np.bincount(unscored, minlength=len(classes.labels))

    attributes = trainer.presence.attributes.tolist()
    lines = zip(attributes, trainer.presence.table.tolist(), strict=True)
    retired = {attribute: line[IMPORTANCE] for attribute, line in lines if line[RETIRED]}
    shares = dict(zip(attributes, trainer.presence.shares().tolist(), strict=True))
    return Description(
        learned=schedule.learned,
        nodes=trainer.n_nodes,
        class_counts=dict(zip(classes.labels, counts.tolist(), strict=True)),
        thresholds=classes.by_label(trainer.tuning.threshold.as_probabilities()),
        importances=importances(trainer, audit),
        retired=trainer.names.by_name(retired),
        presence=trainer.names.by_name(shares),
        merges=trainer.journal.merges,
        drifts=trainer.journal.drifts,
        label_delay=trainer.label_delay,
        densities=_densities(trainer.tuning, classes.labels) if len(counts) > 1 else None,
        kinds=kinds(trainer, audit),
        history=summarise_history(history, trainer.fit.basis.encoder) if history else None,
    )


def summarise_history(history: History, encoder: Encoder) -> HistorySummary:
    plan = history.plan
    titles = {feature: Wording(history).title(group) for feature, group in plan.groups.items()}
    in_use = groups_in(encoder.features)
    used = [title for feature, title in titles.items() if feature in in_use]
    return HistorySummary(history.n_events, plan.names.get(plan.clock), list(titles.values()), used)


def importances(trainer: Trainer, audit: Audit) -> dict[Hashable, float]:
    """Return the active attributes' importances by name, the greatest first."""
    active = trainer.presence.active().tolist()
    by_id = {attribute: audit.importances.get(attribute, 0.0) for attribute in active}
    greatest_first = sorted(by_id.items(), key=lambda item: -item[1])
    return trainer.names.by_name(dict(greatest_first))


def kinds(trainer: Trainer, audit: Audit) -> dict[Hashable, str]:
    """Return each attribute's kind by name. One that has no column, or is lost, is unused."""
    followed = trainer.presence.attributes.tolist()
    by_id = dict.fromkeys((*followed, *audit.kinds), "unused")
    for attribute in trainer.presence.active().tolist():
        by_id[attribute] = audit.kinds.get(attribute, "unused")
    return trainer.names.by_name(by_id)


def _densities(tuning: Tuning, labels: list[Hashable]) -> Densities | None:
    threshold = tuning.threshold
    positive = threshold.positive_class()
    curves = threshold.curves(positive)
    if curves is None:
        return None
    own, rest = (masses / STEP for masses in curves)
    name_of_rest = labels[1 - positive] if len(labels) == 2 else "others"
    lead = threshold.shift[positive] - np.delete(threshold.shift, positive).mean()
    cut = float(-lead / tuning.blend.scale())
    return Densities(GRID, {labels[positive]: own, name_of_rest: rest}, cut, labels[positive])
