"""What `inspect` tells of a model file or a state folder, as JSON-ready values."""

import dataclasses
from pathlib import Path
from typing import Any

from connectors.errors import UserError
from connectors.pipeline.history_report import report_history
from connectors.pipeline.join.clock import iso_time
from connectors.pipeline.join.rules import EARLY, PENDING
from connectors.pipeline.learners.river import is_pickle
from connectors.pipeline.learners.star import load_model
from connectors.pipeline.state.damage import damaged_models, damaged_spares
from connectors.pipeline.state.database import FILE_NAME
from connectors.pipeline.state.saved_learner import current_model, kept_model
from connectors.pipeline.state.store import Damaged, StateStore
from stream_elm.serving import Model


def summarize(path: Path) -> dict[str, Any]:
    """Describe a file or a folder. `state` is None for a file.

    `model` is None if it is damaged, or is a pickle, which is never loaded here.
    """
    if path.is_file() and path.name != FILE_NAME:
        data = path.read_bytes()
        if is_pickle(data):
            raise UserError(f"{path} is a pickle, not a Star-ELM model; loading it could run code")
        return {"model": _model(load_model(data, str(path))), "state": None}
    with StateStore(path if path.is_dir() else path.parent, read_only=True) as store:
        parts = store.model()
        if not parts:
            raise UserError(f"{path} holds no checkpoint yet")
        state = _state(store)
        is_loadable = state["kept_models"][-1]["whole"] and not is_pickle(parts[0])
        model = _with_any_history(store) if is_loadable else None
    return {"model": _model(model) if model else None, "state": state}


def _with_any_history(store: StateStore) -> Model:
    try:
        return current_model(store)
    except Damaged:  # its history is, which the state's summary names
        return kept_model(store)


def _state(store: StateStore) -> dict[str, Any]:
    progress = store.progress
    damaged = damaged_models(store)
    return {
        "checkpoint_time": iso_time(progress.time),
        "model_version": progress.model_version,
        "pending": progress.entries[PENDING],
        "early_labels": progress.entries[EARLY],
        "counts": dataclasses.asdict(progress.counts),
        "offsets": [
            {"topic": topic, "partition": partition, "offset": offset}
            for (topic, partition), offset in store.offsets().items()
        ],
        "kept_models": [
            {
                "time": iso_time(kept.time),
                "model_version": kept.version,
                "learned": kept.learned,
                "whole": kept not in damaged,
            }
            for kept in store.kept_models()
        ],
        "damaged": damaged_spares(store),
    }


def _model(model: Model) -> dict[str, Any]:
    about = model.describe()
    point = model.operating_point
    used = about.importances | about.retired
    unused = {name: 0.0 for name in about.kinds if name not in used}
    return {
        "learned": about.learned,
        "nodes": about.nodes,
        "label_delay": about.label_delay,
        "objective": point.objective,
        "positive_class": point.positive_class,
        "cut": point.cut,
        "max_alert_rate": point.max_alert_rate,
        "merges": about.merges,
        "drifts": about.drifts,
        "classes": [
            {"class": label, "learned": count, "threshold": about.thresholds.get(label)}
            for label, count in about.class_counts.items()
        ],
        "attributes": [
            {
                "name": name,
                "kind": about.kinds.get(name),
                "active": importances is not about.retired,
                "importance": importance,
                "presence": about.presence.get(name),
            }
            for importances in (about.importances, unused, about.retired)
            for name, importance in importances.items()
        ],
        "history": report_history(about.history, model.settings.history),
        "changes": [
            {"kind": change.kind, "learned": change.learned, "attributes": change.attributes}
            | ({"detail": change.detail, "entity": change.entity} if change.detail else {})
            for change in model.changes(0)
        ],
    }
