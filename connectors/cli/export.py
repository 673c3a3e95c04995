"""`stream-elm export`."""

from pathlib import Path

import click

from connectors.cli.rollback import state_dir_option
from connectors.config import config_option
from connectors.errors import UserError


@click.command("export", short_help="Write the service's current model as a model file.")
@config_option
@state_dir_option
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(state_dir: Path, file: Path) -> None:
    """Write the last checkpoint's model and history to FILE, even beside a running service.

    `stream_elm.load`, `stream-elm inspect` and `--initial-model` read it.
    """
    from connectors.pipeline.state.database import is_own_file
    from connectors.pipeline.state.saved_learner import current_model
    from connectors.pipeline.state.store import StateStore
    from stream_elm import save, serving

    if is_own_file(file, state_dir):
        raise UserError(f"{file} is part of the state: name another file")
    with StateStore(state_dir, read_only=True) as store:
        model = current_model(store)
        version = store.progress.model_version
    try:
        save(serving.classifier_of(model), file)
    except ValueError as error:
        raise UserError(str(error)) from None
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from None
    click.echo(f"Wrote model version {version} ({model.learned:,} rows learned) to {file}.")
