"""Putting an earlier model back. Offsets, pending joins, counters and history stay as they are."""

from pathlib import Path

from connectors.errors import UserError
from connectors.pipeline.join.clock import iso_time
from connectors.pipeline.state.damage import is_whole_model
from connectors.pipeline.state.database import require_state
from connectors.pipeline.state.models import KeptModel
from connectors.pipeline.state.store import StateStore


def roll_back(folder: Path, time: int) -> tuple[KeptModel, KeptModel]:
    """Make the newest whole model kept by `time` the current one. Return it, and the one before."""
    require_state(folder)
    with StateStore(folder) as store:
        kept = store.kept_models()
        if not kept:
            raise UserError(f"{folder} holds no model yet")
        early_enough = [model for model in reversed(kept) if model.time <= time]
        if not early_enough:
            raise UserError(
                f"no model is kept from {iso_time(time)} or before; "
                f"the oldest is from {iso_time(kept[0].time)}"
            )
        chosen = next((model for model in early_enough if is_whole_model(store, model)), None)
        if chosen is None:
            raise UserError(
                f"every model from {iso_time(time)} or before is damaged. "
                "`stream-elm inspect` lists any that is whole; with none, restore a backup"
            )
        if chosen != kept[-1]:
            store.start_run()
            store.keep_model(store.model(chosen)[0], chosen.learned, onto=chosen)
            store.commit()
        return chosen, kept[-1]
