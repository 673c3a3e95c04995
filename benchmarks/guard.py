"""The guard alone, with no labels: what it finds in clean streams, and in streams with a fault.

    python -m benchmarks.guard --data FOLDER [clean] [faults]

FOLDER holds `streams`, `keel`, `events` and `history`, as the other benchmarks read them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.events_streams import read_streams
from benchmarks.printing import table
from benchmarks.streams import csv_files
from stream_elm.guard.actions import GuardAction
from stream_elm.guard.guard import Guard
from stream_elm.rows.reader import Reader

FRAME_ROWS = 8192
FAULT_START = 6000
FAULT_ROWS = 1500
TRIED_NUMBERS = 4  # of each stream
VARIED = 100  # distinct values, that a number needs to be tried

# Each fault gives a column's new values, and the finding that should come of it.
FAULTS = {
    "Reads -999": (lambda column: column * 0 - 999, "quarantine"),
    "Sticks": (lambda column: column * 0 + column.iloc[0], "quarantine"),
    "Times 25.4": (lambda column: column * 25.4, "rescale"),
    "Over 1,000": (lambda column: column / 1000, "rescale"),
    "Renamed": (None, "rename"),
}


def streams(data: Path) -> Iterator[tuple[str, pd.DataFrame, Reader]]:
    for path in (*csv_files(data, "streams"), *csv_files(data, "keel")):
        yield path.name.split(".csv")[0], pd.read_csv(path).drop(columns="label"), Reader()
    for folder in ("events", "history"):
        for stream in read_streams(data / folder, (), None):
            yield stream.name, stream.rows, Reader(frozenset(stream.ids))


def findings(guard: Guard, rows: pd.DataFrame, reader: Reader) -> list[tuple[int, GuardAction]]:
    """Screen the rows, and return each finding with its row."""
    found = []
    for start in range(0, len(rows), FRAME_ROWS):
        for run in guard.screen(reader.frame(rows.iloc[start : start + FRAME_ROWS])):
            found += [(run.n_watched, each) for each in run.actions]
    return found


def clean(data: Path) -> None:
    lines = []
    for name, rows, reader in streams(data):
        found = findings(Guard(), rows, reader)
        kinds = Counter(each.kind for _, each in found)
        lines.append((name, len(rows), kinds["quarantine"], kinds["rescale"], kinds["rename"]))
        for row, finding in found:
            print(f"{name}, row {row:,}: {finding.kind}: {finding.evidence}")
    totals = [sum(column) for column in list(zip(*lines, strict=True))[1:]]
    noisy = [line for line in lines if any(line[2:])]
    header = "Stream", "Rows", "Quarantines", "Rescales", "Renames"
    table("Clean streams", header, *noisy, (f"All {len(lines)}", *totals))


def faults(data: Path) -> None:
    noticed_after = defaultdict(list)
    mended = Counter()
    for _, all_rows, reader in streams(data):
        before = all_rows.iloc[:FAULT_START]
        after = all_rows.iloc[FAULT_START : FAULT_START + FAULT_ROWS]
        numbers = after.select_dtypes("number").drop(columns=reader.nominal, errors="ignore")
        varied = numbers.columns[numbers.nunique() >= VARIED]
        if len(after) < FAULT_ROWS or varied.empty:
            continue
        for name in varied[:: -(-len(varied) // TRIED_NUMBERS)]:
            for fault, (change, wanted) in FAULTS.items():
                faulty = after.rename(columns={name: "renamed"})
                if change:
                    faulty = after.assign(**{name: change(after[name])})
                guard = Guard()
                findings(guard, before, reader)
                found = findings(guard, faulty, reader)
                own = [(row, each.kind) for row, each in found if name in each.attributes]
                noticed_after[fault].append(own[0][0] - FAULT_START if own else np.nan)
                mended[fault] += wanted in [kind for _, kind in own]
    lines = [
        (fault, len(rows), int(np.isfinite(rows).sum()), mended[fault], int(np.nanmedian(rows)))
        for fault, rows in noticed_after.items()
    ]
    table("Faults", ("Fault", "Tried", "Noticed", "Mended", "Median rows to notice"), *lines)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.argument("parts", nargs=-1, type=click.Choice(["clean", "faults"]))
def main(data: Path, parts: tuple[str, ...]) -> None:
    for part in (clean, faults):
        if not parts or part.__name__ in parts:
            part(data)


if __name__ == "__main__":
    main()
