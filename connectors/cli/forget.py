"""`stream-elm forget`."""

from collections import defaultdict
from pathlib import Path

import click

from connectors.cli.rollback import state_dir_option
from connectors.config import config_option
from connectors.errors import UserError, printable


@click.command("forget", short_help="Erase a customer's values from a state folder.")
@config_option
@state_dir_option
@click.argument("pairs", nargs=-1, metavar="[ATTRIBUTE=VALUE]...")
@click.option(
    "--from-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A UTF-8 file with one ATTRIBUTE=VALUE on each line.",
)
def command(state_dir: Path, pairs: tuple[str, ...], from_file: Path | None) -> None:
    """Remove every stored row that has one of these values, and the keys from every table.

    Stop the service first. The earlier models are deleted, so this cannot be rolled back.
    """
    from connectors.pipeline.state.forget import forget

    values = defaultdict(set)
    for pair in (*pairs, *_lines(from_file)):
        name, _, value = pair.partition("=")
        if not (name and value.strip()):
            raise click.UsageError(f"'{printable(pair, 60)}' is not of the form ATTRIBUTE=VALUE")
        values[name].add(value)
    if not values:
        raise click.UsageError("give an ATTRIBUTE=VALUE, or a file of them with --from-file")
    erased = forget(state_dir, values)
    for what, count in (
        ("values given", sum(map(len, values.values()))),
        ("pending events removed", erased.pending_events),
        ("rows removed from the model", erased.model_rows),
        ("keys removed", erased.keys),
        ("entities removed", erased.entities),
        ("kept models deleted", erased.kept_models),
    ):
        click.echo(f"{what}: {count:,}")
    click.echo(f"model version: {erased.model_version}")


def _lines(path: Path | None) -> list[str]:
    try:
        text = path.read_text("utf-8-sig") if path else ""
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text") from None
    return [line for line in text.split("\n") if line.strip()]
