"""An evaluation's figures as plain values. `--json` prints this, so its keys are public."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from connectors.errors import printable
from connectors.evaluation.entrants import Milestone
from connectors.evaluation.ranking import ALERT_RATES
from connectors.evaluation.scores import Comparison, RankedAnswers, Scores
from connectors.evaluation.trial import Evaluation
from connectors.pipeline.history_report import report_history
from connectors.pipeline.monitors.quality import Quality


def build_report(evaluation: Evaluation) -> dict[str, Any]:
    file = evaluation.file
    model = evaluation.model
    description = model.learner.describe()
    thresholds = description.thresholds if description else {}
    positive = evaluation.positive_class()

    def figures(scores: Scores) -> dict[str, Any]:
        before, after = scores.around_split()
        return {
            "name": scores.name,
            **_figures(scores.overall()),
            **_ranked(scores.odds, positive),
            "before_drop": _figures(before) if file.after else None,
            "after_drop": _figures(after) if file.after else None,
        }

    keeps_history = evaluation.settings.history
    both = evaluation.against
    against = _against(both, str(file.against), positive) if both else None
    return {
        "rows": evaluation.rows,
        "labelled": evaluation.sample.counts.total(),
        "unsettled": evaluation.unsettled,
        "withdrawn": evaluation.withdrawn,
        "corrected": evaluation.corrected,
        "label_delay": model.label_delay,
        **figures(evaluation.scores),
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
            for label, quality in evaluation.scores.overall().classes.items()
        ],
        "baselines": {
            "previous_label": figures(evaluation.previous),
            "majority_class": figures(evaluation.majority),
        },
        "compared": list(map(figures, evaluation.compared)),
        "against": against,
        "changes": list(map(_change, model.milestones)),
        "importances": description.importances if description else {},
        "attribute_kinds": description.kinds if description else {},
        "history": report_history(description.history, keeps_history) if description else None,
        "warnings": [*evaluation.examples.warnings, *_doubt_against(against, positive)],
    }


def brief_names(names: Sequence[Hashable], limit: int) -> str:
    """Attributes as one printable line, with their number if they do not all fit."""
    listed = ", ".join(map(str, names))
    counted = len(listed) > limit and len(names) > 1
    return printable(f"{len(names):,} attributes: {listed}" if counted else listed, limit)


def _ranked(odds: RankedAnswers, positive: Hashable) -> dict[str, Any]:
    tally = None if positive is None else odds.ranking(positive).tally()
    return {
        "roc_auc": tally and tally.roc_auc(),
        "average_precision": tally and tally.average_precision(),
        "log_loss": odds.log_loss(),
        "alert_rates": [tally.at_alert_rate(rate) for rate in ALERT_RATES] if tally else [],
    }


def _against(both: Comparison, column: str, positive: Hashable) -> dict[str, Any]:
    """Their score is of one class against the rest, so both log losses are too."""

    def figures(odds: RankedAnswers) -> dict[str, Any]:
        loss = None if positive is None else odds.ranking(positive).log_loss()
        return {"scored": both.ours.rows, **_ranked(odds, positive), "log_loss": loss}

    return {"name": column, **figures(both.theirs), "ours": figures(both.ours)}


def _doubt_against(against: dict[str, Any] | None, positive: Hashable) -> Iterator[str]:
    if against and positive is None:
        yield "--against compares scores of one class; name it in --positive-class"
    elif against and against["roc_auc"] is not None and against["roc_auc"] < 0.5:
        yield (
            f"high values of {against['name']!r} were taken to mean the class {positive!r}, and "
            "do worse than chance; if they mean another class, name it in --positive-class"
        )


def _figures(quality: Quality) -> dict[str, Any]:
    return {
        "scored": quality.rows,
        "accuracy": quality.accuracy,
        "balanced_accuracy": quality.balanced_accuracy,
        "macro_f1": quality.macro_f1,
    }


def _change(milestone: Milestone) -> dict[str, Any]:
    return milestone.change.listed(milestone.row)
