"""What a model says of itself, as plain values."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from stream_elm.model.importance import Audit
from stream_elm.model.labels import Classes
from stream_elm.model.trainer import Trainer
from stream_elm.model.tuning import Tuning
from stream_elm.network.arrays import Floats
from stream_elm.network.density import GRID, STEP
from stream_elm.schema.presence import IMPORTANCE, RETIRED


@dataclass(frozen=True)
class Densities:
    """Of the positive class's margin, on its own rows and on the rest; each integrates to 1."""

    grid: Floats
    curves: dict[Hashable, Floats]
    cut: float
    positive: Hashable


@dataclass(frozen=True)
class Description:
    learned: int
    nodes: int
    class_counts: dict[Hashable, int]
    thresholds: dict[Hashable, float]
    importances: dict[Hashable, float]
    retired: dict[Hashable, float]  # each with its importance when it went
    presence: dict[Hashable, float]
    merges: int
    drifts: int
    label_delay: int
    densities: Densities | None
    kinds: dict[Hashable, str] = field(default_factory=dict)


def describe(trainer: Trainer, classes: Classes, audit: Audit) -> Description:
    presence, names, clock = trainer.presence, trainer.names, trainer.schedule
    unscored = trainer.window.log.latest(max(0, clock.learned - clock.scored)).labels
    counts = trainer.tuning.class_counts + np.bincount(unscored, minlength=len(classes.labels))
    lines = dict(zip(presence.attributes.tolist(), presence.table.tolist(), strict=True))
    return Description(
        learned=clock.learned,
        nodes=trainer.n_nodes,
        class_counts=dict(zip(classes.labels, counts.tolist(), strict=True)),
        thresholds=classes.thresholds(trainer.tuning.decision.shift),
        importances=importances(trainer, audit),
        retired=names.by_name(
            {own: line[IMPORTANCE] for own, line in lines.items() if line[RETIRED]}
        ),
        presence=names.by_name(dict(zip(lines, presence.shares().tolist(), strict=True))),
        merges=trainer.journal.merges,
        drifts=trainer.journal.drifts,
        label_delay=trainer.delay,
        densities=_densities(trainer.tuning, classes.labels) if len(counts) > 1 else None,
        kinds=kinds(trainer, audit),
    )


def importances(trainer: Trainer, audit: Audit) -> dict[Hashable, float]:
    """Of the active attributes, most important first."""
    presence = trainer.presence
    active = presence.attributes[presence.table[:, RETIRED] == 0].tolist()
    found = {own: audit.importances.get(own, 0.0) for own in active}
    return trainer.names.by_name(dict(sorted(found.items(), key=lambda item: -item[1])))


def kinds(trainer: Trainer, audit: Audit) -> dict[Hashable, str]:
    followed = trainer.presence.attributes.tolist()
    found = dict.fromkeys((*followed, *audit.kinds), "unused")
    found |= {own: audit.kinds[own] for own in followed if own in audit.kinds}
    return trainer.names.by_name(found)


def _densities(tuning: Tuning, labels: list[Hashable]) -> Densities | None:
    decision = tuning.decision
    focus = decision.focus()
    curves = decision.curves(focus)
    if curves is None:
        return None
    rest = labels[1 - focus] if len(labels) == 2 else "others"
    own, others = (masses / STEP for masses in curves)
    lead = decision.shift[focus] - np.delete(decision.shift, focus).mean()
    cut = float(-lead / tuning.blend.scale())
    return Densities(GRID, {labels[focus]: own, rest: others}, cut, labels[focus])
