"""An evaluation's figures as plain values. `--json` prints this, so its keys are public."""

from collections.abc import Hashable, Sequence
from typing import Any

from connectors.errors import printable
from connectors.evaluation.scores import Scores
from connectors.evaluation.trial import Evaluation, Milestone
from connectors.pipeline.monitors.quality import Quality


def build_report(evaluation: Evaluation) -> dict[str, Any]:
    file = evaluation.examples.settings
    baselines, model = evaluation.baselines, evaluation.model
    description = model.pipeline.learner.describe()
    thresholds = description.thresholds if description else {}
    importances = description.importances if description else {}
    positive = _positive_class(evaluation)

    def figures(scores: Scores) -> dict[str, Any]:
        before, after = scores.around_split()
        return {
            "name": scores.name,
            **_figures(scores.overall()),
            "average_precision": None if positive is None else scores.average_precision(positive),
            "before_drop": _figures(before) if file.after else None,
            "after_drop": _figures(after) if file.after else None,
        }

    return {
        "rows": evaluation.rows,
        "labelled": baselines.known.total(),
        "label_delay": model.pipeline.label_delay,
        **figures(model.scores),
        "positive_class": positive,
        "classes": [
            {
                "class": label,
                "scored": quality.labelled,
                "precision": quality.precision,
                "recall": quality.recall,
                "f1": quality.f1,
                "threshold": thresholds.get(label),
            }
            for label, quality in model.scores.overall().classes.items()
        ],
        "baselines": {
            "previous_label": figures(baselines.previous),
            "majority_class": figures(baselines.majority),
        },
        "compared": [figures(peer.scores) for peer in evaluation.peers],
        "changes": [_change(milestone) for milestone in evaluation.milestones],
        "importances": importances,
        "warnings": evaluation.examples.warnings,
    }


def brief_names(names: Sequence[Hashable], limit: int) -> str:
    """Attributes as one printable line, with their number if they do not all fit."""
    listed = ", ".join(map(str, names))
    counted = len(listed) > limit and len(names) > 1
    return printable(f"{len(names):,} attributes: {listed}" if counted else listed, limit)


def _positive_class(evaluation: Evaluation) -> Hashable:
    """Of two classes, the one that the user named, or else the rarer."""
    known = evaluation.baselines.known
    named = evaluation.settings.positive_class
    found = None if named is None else evaluation.classes.find(named)
    if named is not None and found is None:
        evaluation.examples.warnings.append(f"no label is the positive class, {named!r}")
    if len(evaluation.model.pipeline.learner.classes()) != 2 or len(known) != 2:
        return None
    return known.most_common()[-1][0] if found is None else found


def _figures(quality: Quality) -> dict[str, Any]:
    return {
        "scored": quality.rows,
        "accuracy": quality.accuracy,
        "balanced_accuracy": quality.balanced_accuracy,
        "macro_f1": quality.macro_f1,
    }


def _change(milestone: Milestone) -> dict[str, Any]:
    change = milestone.change
    return {"kind": change.kind, "row": milestone.row, "attributes": list(change.attributes)}
