"""Read Weka's ARFF, in which many data sets of streams come, with River's reader."""

from collections.abc import Iterable, Iterator
from typing import Any

from connectors.errors import UserError, printable
from connectors.files.table import FileTable, NumberedRow


def is_arff(opening: Iterable[str]) -> bool:
    return any(line.lstrip().lower().startswith("@relation") for line in opening)


def read_arff(lines: Iterator[str]) -> FileTable:
    from river.stream import iter_arff  # Slow to import.

    number = 0
    line = ""
    nominal: set[str] = set()

    def counted() -> Iterator[str]:
        nonlocal number, line
        for line in lines:
            number += 1
            yield line.strip() + "\n"

    def rows() -> Iterator[NumberedRow]:
        read: Any = iter_arff  # It asks for a file, but only takes lines from it.
        try:
            for fields, _ in read(counted()):
                # Numeric attributes come as floats, so digits in text are a category's codes.
                nominal.update(n for n, v in fields.items() if type(v) is str and v.isdigit())
                yield NumberedRow(number, fields)
        except UnicodeError:
            raise
        except (ValueError, OSError, NotImplementedError, RuntimeError) as error:
            raise UserError(
                f"line {number} is not dense ARFF: {printable(line.strip(), 60)}; correct it, "
                "or save the file as CSV with Weka's CSVSaver"
            ) from error

    return FileTable(rows(), nominal=nominal)
