"""Putting an earlier model back. Offsets, pending joins, counters and history stay as they are."""

from pathlib import Path

from connectors.errors import UserError
from connectors.pipeline.join.clock import iso_time
from connectors.pipeline.state.database import require_state
from connectors.pipeline.state.models import KeptModel
from connectors.pipeline.state.store import StateStore


def roll_back(folder: Path, time: int) -> tuple[KeptModel, KeptModel]:
    """Make the newest model kept by `time` the current one. Returns it, and the one it replaces."""
    require_state(folder)
    with StateStore(folder) as store:
        kept = store.kept_models()
        if not kept:
            raise UserError(f"{folder} holds no model yet")
        chosen = next((model for model in reversed(kept) if model.time <= time), None)
        if chosen is None:
            raise UserError(
                f"no model is kept from {iso_time(time)} or before; "
                f"the oldest is from {iso_time(kept[0].time)}"
            )
        if chosen != kept[-1]:
            store.start_run()
            store.keep_model(store.model(chosen)[0], chosen.learned, onto=chosen)
            store.commit()
        return chosen, kept[-1]
