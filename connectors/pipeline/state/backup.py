"""Copying a state folder's last checkpoint to one file, and checking the copy."""

import sqlite3
import tempfile
from pathlib import Path

from connectors.errors import UserError, printable
from connectors.pipeline.state import database
from connectors.pipeline.state.damage import damaged_models, damaged_spares
from connectors.pipeline.state.store import StateStore


def back_up(folder: Path, file: Path) -> list[str]:
    """Write the copy, unless no service could start from it. Return what else is damaged in it."""
    if file.exists():
        raise UserError(f"{file} exists already")
    with (
        StateStore(folder, read_only=True) as store,
        tempfile.TemporaryDirectory(dir=file.parent, prefix=".saving-") as name,
    ):
        draft = Path(name)
        try:
            # In one step, from one checkpoint. A copy in steps starts again at each commit.
            with database.new_file(draft) as copy:
                store.db.backup(copy)
            damaged = _check(draft, folder)
        except sqlite3.DatabaseError as error:
            problem = "it is damaged" if database.is_damage(error) else "cannot copy it"
            raise UserError(f"no backup of {folder} was written: {problem}: {error}") from None
        (draft / database.FILE_NAME).replace(file)
    return damaged


def _check(draft: Path, source: Path) -> list[str]:
    refusal = f"no backup of {source} was written"
    with StateStore(draft, read_only=True) as copy:
        (verdict,) = copy.db.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise UserError(f"{refusal}: it is damaged: {printable(verdict)}. {database.REMEDY}")
        copy.offsets()  # raises if they are damaged
        models = damaged_models(copy)
        if models and models[-1] == copy.kept_models()[-1]:
            raise UserError(
                f"{refusal}: its current model is damaged. Stop the service, and put back the "
                "newest whole one with `stream-elm rollback --to 1s`"
            )
        earlier = [f"{len(models):,} of the earlier models"] if models else []
        return earlier + damaged_spares(copy)
