"""The `stream-elm` command: it finds the subcommands and turns their errors into one line."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import click

from connectors.errors import UserError, printable

COMMANDS = (
    "demo",
    "serve",
    "evaluate",
    "backfill",
    "replay",
    "broker",
    "inspect",
    "export",
    "backup",
    "rollback",
    "forget",
)
_LINE_LIMIT = 2000  # room for a list of columns, but not for a whole message


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (click.exceptions.NoArgsIsHelpError, BrokenPipeError):
        raise  # click prints the help for one, and leaves quietly for the other
    except click.UsageError as error:
        # Without its context, click prints no usage lines above the message.
        message = " ".join(error.format_message().split())
        raise click.UsageError(printable(message, _LINE_LIMIT)) from None
    except (UserError, OSError) as error:
        raise click.ClickException(printable(error, _LINE_LIMIT)) from None


class _Commands(click.Group):
    """Imports a command's module only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"connectors.cli.{cmd_name}").command
        return command

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _one_line_errors():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)


@click.group(
    "stream-elm",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="stream-elm", message="stream-elm %(version)s")
def main() -> None:
    """Classify a stream whose attributes vanish, appear or drift, and learn from late labels."""
