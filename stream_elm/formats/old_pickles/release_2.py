"""Release 2.0's writer of model files, for the stand-ins of its pickles.

Each function takes the stand-in for one of the release's objects, and gives its part of format 2.
The attributes read here are named as they were in that release, and the fields as they are stored.
"""

from typing import Any

import numpy as np

Document = dict[str, Any]

_SCHEDULE_FIELDS = (
    "learned",
    "scored",
    "accumulated",
    "concept_start",
    "next_block",
    "next_batch",
    "next_rebuild",
    "rebuild_gap",
    "next_audit",
    "growth_start",
    "history_start",
    "rebuilds",
    "observed",
    "observed_ahead",
)


def model_document(model: Any) -> Document:
    """The whole document, from the `_model` of a `StarELMClassifier`."""
    tables = _tables(model.keeper.tables)
    return {
        "nominal": model.settings.nominal,
        "times": model.settings.times,
        "settled": model.reader.settled,
        "seed": model.settings.seed,
        "objective": model.point.objective,
        "positive_class": model.point.positive_class,
        "cut": model.point.cut,
        "max_alert_rate": model.point.max_alert_rate,
        "classes": model.labels.labels,
        "edits": model.edits,
        "noticed": model.noticed,
        "trainer": _trainer(model.trainer),
        "tables": tables,
        "echo": None if tables is None else _delayed_tables(model.keeper.echo),
    }


def _tables(tables: Any) -> Document | None:
    """The profiles and the wide model, or None if they have learned nothing."""
    if tables is None:
        return None
    clock, n_classes = tables.counters.tolist()
    if clock == 0:
        return None
    return {
        "clock": clock,
        "classes": n_classes,
        "stream": tables.stream,
        "habits": tables.habits,
        "rows": {"keys": _table_rows(tables.keys), "tokens": _table_rows(tables.tokens)},
    }


def _table_rows(table: Any) -> Document:
    rows = table.rows
    return {"slots": rows.slots, "keys": rows.keys, "stamps": rows.stamps, "data": rows.data}


def _delayed_tables(delayed: Any) -> Document | None:
    """The tables as they were `label_delay` rows ago, and the rows that they have yet to learn."""
    if delayed is None:
        return None
    return {
        "tables": _tables(delayed.tables),
        "waiting": _labelled_rows(delayed.waiting, first_row=delayed.taught),
    }


def _labelled_rows(log: Any, first_row: int = 0) -> Document:
    """The rows of a log, from `first_row` on. A pickled log has no spare room at its end."""
    rows = log.lessons
    entries = rows.entries
    first_entry = entries.starts[first_row]
    return {
        "starts": entries.starts[first_row:] - first_entry,
        "slots": entries.slots[first_entry:],
        "values": entries.values[first_entry:],
        "labels": rows.labels[first_row:],
        "weights": rows.weights[first_row:],
        "numbers": rows.numbers[first_row:],
    }


def _trainer(trainer: Any) -> Document:
    schedule = trainer.schedule
    audit = trainer.audit.result
    names = trainer.names.known
    name_ids = sorted(names)
    return {
        "nodes": trainer.n_nodes,
        "entropy": trainer.entropy,
        "label_delay": trainer.delay,
        "fit": _fit(trainer.fit),
        "tuning": _tuning(trainer.tuning),
        "window": _window(trainer.window),
        "presence": _presence(trainer.presence),
        "name_ids": np.array(name_ids, np.int64),
        "names": [names[name_id] for name_id in name_ids],
        "schedule": {name: getattr(schedule, name) for name in _SCHEDULE_FIELDS},
        "growths": _backoff(schedule.growths),
        "drifts": _backoff(schedule.drifts),
        "journal": _journal(trainer.journal),
        "importances": _pairs(audit.importances),
        "kinds": _pairs(audit.kinds),
        "pending": _pending_rebuild(trainer.pending),
    }


def _window(window: Any) -> Document:
    return _labelled_rows(window.log) | {"chances": window.chances, "surprises": window.surprises}


def _presence(presence: Any) -> Document:
    clock, quiet_until = presence.counters.tolist()
    return {
        "attributes": presence.attributes,
        "table": presence.table,
        "masks": presence.masks,
        "seen": presence.seen,
        "clock": clock,
        "quiet_until": quiet_until,
    }


def _backoff(backoff: Any) -> Document:
    return {"allowed_at": backoff.allowed_at, "gap": backoff.gap}


def _journal(journal: Any) -> Document:
    changes = [
        {
            "number": change.number,
            "kind": change.kind,
            "learned": change.learned,
            "attributes": change.attributes,
            "nodes_kept": change.nodes_kept,
        }
        for change in journal.latest
    ]
    return {"latest": changes, "merges": journal.merges, "drifts": journal.drifts}


def _pairs(by_attribute: dict[int, Any]) -> list[list[Any]]:
    """A dict as a list of its items, since JSON's keys cannot be numbers."""
    return [list(item) for item in by_attribute.items()]


def _pending_rebuild(pending: Any) -> Document | None:
    """A rebuild that has been worked out, and is not yet due to be installed."""
    if pending is None:
        return None
    rebuilt = pending.rebuilt.result
    return {
        "started": pending.learned,
        "due": pending.due,
        "again": pending.again,
        "fit": _fit(rebuilt.fit),
        "attributes": rebuilt.attributes.ids,
        "hits": rebuilt.attributes.hits,
        "spans": rebuilt.attributes.spans,
        "sparse": rebuilt.attributes.sparse,
        "nodes_kept": rebuilt.nodes_kept,
        "lost": _pairs(rebuilt.lost),
        "gained": rebuilt.gained,
        "arriving": bool(rebuilt.arriving),
    }


def _tuning(tuning: Any) -> Document:
    decision = tuning.decision
    return {
        "histograms": decision.histograms,
        "support": decision.support,
        "class_shares": decision.counts,
        "trials": decision.trials,
        "offsets": decision.offsets,
        "shift": decision.shift,
        "blend_weights": tuning.blend.weights,
        "blend_hessian": tuning.blend.hessian,
        "error_blocks": tuning.watch.blocks,
        "class_counts": tuning.class_counts,
        "past": [_experts(experts) for experts in tuning.past],
        "next_freeze": tuning.next_freeze,
        "usual_weight": tuning.usual_weight,
    }


def _fit(fit: Any) -> Document:
    return {
        "classes": fit.basis.n_classes,
        "experts": _experts(fit.experts),
        "long": _sums(fit.heads.long),
        "short": _sums(fit.heads.short),
        "unsolved": fit.heads.unsolved,
        "logistic": _logistic_head(fit.logistic),
        "flat_columns": fit.flat,
        "habits": fit.habits,
    }


def _logistic_head(head: Any) -> Document | None:
    if head is None:
        return None
    return {"prior": head.prior, "beta": head.beta, "sums": _sums(head.sums)}


def _sums(sums: Any) -> Document:
    return {"gram": sums.gram, "cross": sums.cross, "weight": float(sums.weight)}


def _experts(experts: Any) -> Document:
    encoder = experts.encoder
    memory = experts.memory
    return {
        "column_slots": encoder.slots,
        "column_levels": encoder.levels,
        "centre": encoder.centre,
        "scale": encoder.scale,
        "usual": encoder.usual,
        "linked": encoder.linked,
        "precision": encoder.precision,
        "fold": encoder.fold,
        "node_weights": experts.layer.weights,
        "node_bias": experts.layer.bias,
        "betas": experts.betas,
        "odds_columns": experts.odds.columns,
        "odds_direct": experts.odds.direct,
        "odds_nodes": experts.odds.nodes,
        "tree_columns": experts.trees.columns,
        "tree_cuts": experts.trees.cuts,
        "tree_leaves": experts.trees.leaves,
        "tree_base": experts.trees.base,
        "memory_codes": memory.codes,
        "memory_norms": memory.norms,
        "memory_labels": memory.labels,
        "memory_weights": memory.weights,
        "memory_metric": memory.metric,
        "memory_rows": int(memory.added[0]),
    }
