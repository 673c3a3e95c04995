"""Write each row's answer as CSV that is safe to open in a spreadsheet."""

import csv
import re
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from connectors.evaluation.entrants import Answer
from connectors.files.examples import Example
from connectors.pipeline.classes import class_name

COLUMNS = ("row", "id", "label", "prediction")
# Where a formula could start: also inside a cell, since some spreadsheets split at ; or a tab.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-+=@\uff0d\uff0b\uff1d\uff20])""")


class PredictionsFile:
    """Rows wait in `spool`, because the header needs every class."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool
        self._writer = csv.writer(spool)
        self._classes: dict[Hashable, None] = {}

    def add(self, example: Example, label: Hashable, answer: Answer) -> None:
        self._classes.update(dict.fromkeys(answer.probabilities))
        cells = map(_cell, (example.file_row, example.id, label, answer.prediction))
        shares = (f"{answer.probabilities.get(name, 0):.6g}" for name in self._classes)
        self._writer.writerow([*cells, *shares])

    def write(self, path: Path) -> None:
        header = [*COLUMNS, *(_cell(f"probability_{class_name(name)}") for name in self._classes)]
        self._spool.seek(0)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            for cells in csv.reader(self._spool):
                unseen = "0" if len(cells) > len(COLUMNS) else ""  # No model, no probabilities.
                writer.writerow(cells + [unseen] * (len(header) - len(cells)))


@contextmanager
def predictions_file(path: Path) -> Iterator[PredictionsFile]:
    """Nothing is written to `path` unless the run ends well."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as spool:
        file = PredictionsFile(spool)
        yield file
        file.write(path)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return _FORMULA.sub("'", value)
    return "" if value is None else class_name(value)
