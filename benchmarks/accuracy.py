"""Star-ELM beside other learners, and with its parts taken out, all run live on the same rows.

    python -m benchmarks.accuracy [--data FOLDER] [--scenario NAME]... [--results FILE]

docs/benchmarks.md gives the method. It needs the extra `bench`.
"""

import csv
import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import pandas as pd

from benchmarks.learners import LEARNERS, OURS, RIVALS
from benchmarks.printing import markdown
from benchmarks.scenarios import SCENARIOS, trial
from benchmarks.streams import data_option, tables

Result = tuple[str, str, str, float]  # scenario, stream, learner, score


def run(scenario: str, stream: str, table: pd.DataFrame, learners: list[str]) -> list[Result]:
    results, case = [], trial(scenario, table)
    for name in learners if case else []:
        model = LEARNERS[name](case.task)
        try:
            score = case.score(model)
        except Exception as error:
            if name not in RIVALS:
                raise
            print(f"{name} failed on {stream} ({scenario}): {error!r}", file=sys.stderr)
            score = math.nan
        results.append((scenario, stream, name, score))
    return results


def jobs(data: Path | None, scenarios: list[str], done: list[Result]) -> Iterator[tuple]:
    finished = {result[:3] for result in done}
    for scenario in scenarios:
        for stream, table in tables(data, "keel" if scenario == "imbalance" else "streams").items():
            names = [OURS, *SCENARIOS[scenario][1]]
            yield (
                scenario,
                stream,
                table,
                [n for n in names if (scenario, stream, n) not in finished],
            )


def report(results: list[Result], scenarios: list[str]) -> None:
    frame, means = pd.DataFrame(results, columns=["scenario", "stream", "learner", "score"]), {}
    for scenario in scenarios:
        title, others = SCENARIOS[scenario]
        table = frame[frame.scenario == scenario].pivot(index="stream", columns="learner").score
        table = table[[OURS, *others]]
        markdown(title, table)
        table = table.dropna()  # all means are of the same streams, on which nobody failed
        wins = (table[OURS] > table[RIVALS].max(axis=1)).sum()
        means[title] = {**table.mean(), "Best on": f"{wins} of {len(table)}"}
    markdown("Means", pd.DataFrame(means).reindex([*LEARNERS, "Best on"]).dropna(how="all"))


@click.command(help=__doc__)
@data_option
@click.option("--scenario", multiple=True, type=click.Choice(SCENARIOS), default=list(SCENARIOS))
@click.option("--results", type=Path, help="A CSV file that keeps each run, and resumes from them.")
@click.option("--jobs", "workers", type=click.IntRange(1), help="Processes; by default one a core.")
def main(data: Path | None, scenario: list[str], results: Path | None, workers: int | None) -> None:
    with (
        Path(results or os.devnull).open("a+", newline="") as file,
        ProcessPoolExecutor(workers) as pool,
    ):
        file.seek(0)
        done = [(*names, float(score)) for *names, score in csv.reader(file)]
        for found in pool.map(run, *zip(*jobs(data, scenario, done), strict=True)):
            done += found
            csv.writer(file).writerows(found)
            file.flush()
    report(done, scenario)


if __name__ == "__main__":
    main()
