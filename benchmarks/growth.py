"""How the learner's time and memory grow with rows, attributes, classes, nodes and keys.

    python -m benchmarks.growth [--keys N]

docs/benchmarks.md gives the method. It needs the extra `bench`.
"""

import time
import tracemalloc
from functools import partial

import click
import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.printing import markdown
from benchmarks.speed import by_row, seconds
from stream_elm import StarELMClassifier

KEYED, FRAME = 10, 2_000  # attributes that are keys, and rows learned at once


def synthetic(rows: int, attributes: int, present: int, classes: int) -> tuple[list, list]:
    """Each row has `present` of the attributes. With fewer than all, they are word counts."""
    rng = np.random.default_rng(0)
    slopes = rng.standard_normal((attributes, classes))
    odds = 1 / np.arange(10, attributes + 10)
    names = rng.choice(attributes, (rows, present), p=odds / odds.sum())
    values = np.ones((rows, present))
    if present == attributes:
        names, values = np.tile(np.arange(present), (rows, 1)), rng.standard_normal(values.shape)
    labels = np.einsum("rp,rpc->rc", values, slopes[names]).argmax(axis=1)
    pairs = zip(names.tolist(), values.tolist(), strict=True)
    return [dict(zip(*pair, strict=True)) for pair in pairs], labels.tolist()


def scaling() -> None:
    base, lines = {"rows": 20_000, "attributes": 20, "present": 20, "classes": 2}, {}
    by_row(StarELMClassifier(seed=1), *synthetic(**base))  # loads the compiled kernels
    for title, change, nodes in [
        ("20,000 rows, 20 attributes, 2 classes, 256 nodes", {}, 256),
        ("200,000 rows", {"rows": 200_000}, 256),
        ("200 attributes", {"attributes": 200, "present": 200}, 256),
        ("500 sparse attributes, 20 a row", {"attributes": 500}, 256),
        ("5,000 sparse attributes, 20 a row", {"attributes": 5000}, 256),
        ("20 classes", {"classes": 20}, 256),
        ("2,560 nodes", {}, 2560),
    ]:
        data = synthetic(**base | change)
        spent = seconds(partial(by_row, StarELMClassifier(n_hidden=nodes, seed=1), *data))
        tracemalloc.start()
        by_row(model := StarELMClassifier(n_hidden=nodes, seed=1), *data)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del model
        lines[title] = {
            "µs a row": spent / len(data[1]) * 1e6,
            "MB kept": kept / 1e6,
            "MB at the peak": peak / 1e6,
        }
    markdown("Growth, row by row", pd.DataFrame(lines).T)


def keys(most: int) -> None:
    """A tenth of the keys are regulars, or the model would drop them as ids that never repeat."""
    rng, names = np.random.default_rng(0), [f"key{n}" for n in range(KEYED)]
    model, lines = StarELMClassifier(nominal_attributes=names, seed=1), {}
    marks, distinct, rows, start = (
        [most // 100, most // 10, most // 2, most],
        0,
        0,
        time.process_time(),
    )
    while marks:
        numbers = 100 + rows * KEYED + np.arange(FRAME * KEYED).reshape(FRAME, KEYED)
        numbers[::10] = rng.integers(100, size=(FRAME // 10, KEYED))
        labels = rng.random(FRAME) < np.where(numbers[:, 0] < 10, 0.5, 0.01)
        model.learn_many(pd.DataFrame(numbers, columns=names), labels)
        distinct, rows = distinct + (numbers >= 100).sum(), rows + FRAME
        if distinct >= marks[0]:
            lines[f"{marks.pop(0):,} keys"] = {
                "µs a row, so far": (time.process_time() - start) / rows * 1e6,
                "MB of the process": psutil.Process().memory_info().rss / 1e6,
            }
    markdown(f"Growth in distinct keys, {KEYED} a row", pd.DataFrame(lines).T)


@click.command(help=__doc__)
@click.option("--keys", "most", default=10_000_000, show_default=True, help="Distinct ones.")
def main(most: int) -> None:
    with threadpool_limits(1):
        keys(most)
        scaling()


if __name__ == "__main__":
    main()
