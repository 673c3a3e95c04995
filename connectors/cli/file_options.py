"""The settings of the commands that read a data file."""

import click

from connectors.config import names_setting, setting, settings_group
from connectors.files.settings import FileSettings

_ROWS = click.IntRange(min=0)

file_options = settings_group(
    "file",
    FileSettings,
    click.argument("path", metavar="FILE"),
    # Their long names are those of `serve`, so that one config file means the same to both.
    setting(
        "--label",
        "--events-label-field",
        "label",
        metavar="COLUMN",
        default=FileSettings.label,
        help="The class to predict. A row without one is answered but not learned.",
    ),
    setting(
        "--id",
        "--events-id-field",
        "id",
        metavar="COLUMN",
        help="The rows' ids, which are no attribute.  [default: id]",
    ),
    setting("--encoding", default=FileSettings.encoding, help="The encoding of a text file."),
    setting(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark of a CSV file.  [default: as its numbers show]",
    ),
    setting("--delay", type=_ROWS, metavar="ROWS", default=0, help="Labels come this late."),
    setting("--event-time", metavar="COLUMN", help="When each row happened."),
    setting("--label-time", metavar="COLUMN", help="When its label became known."),
    names_setting("--drop", metavar="NAMES", help="Attributes that vanish after row --after."),
    setting("--after", type=_ROWS, metavar="ROW", default=0, help="The last row that has them."),
)
