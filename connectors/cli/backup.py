"""`stream-elm backup`."""

import contextlib
import sqlite3
import tempfile
from pathlib import Path

import click

from connectors.cli.rollback import state_dir_option
from connectors.config import config_option
from connectors.errors import UserError


@click.command("backup", short_help="Copy a state folder's last checkpoint to one file.")
@config_option
@state_dir_option
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(state_dir: Path, file: Path) -> None:
    """Copy the last checkpoint to a new, private FILE, even beside a running service.

    To restore it, put it in an empty folder as state.db.
    """
    from connectors.pipeline.state.store import StateStore

    if file.exists():
        raise UserError(f"{file} exists already")
    with (
        StateStore(state_dir, read_only=True) as store,
        tempfile.TemporaryDirectory(dir=file.parent, prefix=".saving-") as folder,
    ):
        draft = Path(folder, file.name)
        draft.touch(0o600)
        try:
            # In one step, from one checkpoint. A copy in steps starts again at each commit.
            with contextlib.closing(sqlite3.connect(draft)) as copy:
                store.db.backup(copy)
        except sqlite3.DatabaseError as error:
            raise UserError(f"cannot copy {state_dir} to {file}: {error}") from None
        draft.replace(file)
    click.echo(f"Wrote {file}.")
