import random
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import numpy as np
import pytest

from connectors.pipeline.monitors.monitors import Monitors
from tests.support.metrics import answer

RELEASED = Path(__file__).parents[3] / "fixtures/v1/state/state.db"


def work(monitors, count, seed, shift=0):
    rng = random.Random(seed)
    rows = [{"a": rng.gauss(shift, 1), "colour": rng.choice("rgb")} for _ in range(count)]
    chances = [rng.random() for _ in rows]
    decisions, marks = answer(monitors, rows, chances, [row["colour"] for row in rows])
    monitors.scored([rng.random() < p**2 for p in chances], decisions, decisions, marks)
    return monitors


@pytest.fixture(scope="module")
def saved():
    return work(Monitors(), 3333, seed=0).dump()


def test_restored_monitors_go_on_exactly(saved):
    original, restored = work(Monitors(), 3333, seed=0), Monitors.restore(saved.get)
    assert restored.report() == original.report()
    assert work(restored, 2000, 1, shift=1).report() == work(original, 2000, 1, shift=1).report()
    assert restored.report().attribute_drift["a"].drifting


def test_classes_keep_their_types():
    monitors = Monitors()
    monitors.scored([True, "x", 2.5], [True, 7, 2.5], [None, True, "x"])
    restored = Monitors.restore(monitors.dump().get)
    assert list(map(repr, restored.report().overall.classes)) == ["True", "'x'", "2.5", "7"]
    assert restored.last_label == 2.5


def test_release_1s_monitors_open_and_their_categories_do_not_seem_to_drift(tmp_path):
    with closing(sqlite3.connect(shutil.copy(RELEASED, tmp_path))) as database:
        [[data]] = database.execute("SELECT value FROM parts WHERE key = 'monitors'")
    old = msgspec.json.decode(data)
    [(name, watch), *_] = old["attributes"]["watches"].items()
    levels = (2e290 * np.array([1 + zlib.crc32(c.encode()) for c in "rgb" * 334])).tobytes()
    settled = {"reference": levels[:8000], "window": b"", "comparisons": 50, "alarms": 2}
    old["attributes"]["watches"]["colour"] = watch | {"drift": watch["drift"] | settled}

    monitors = Monitors.restore({"monitors": msgspec.json.encode(old)}.get)
    report = monitors.report()
    assert report.predictions == dict(old["predictions"])
    assert report.overall.rows == sum(count for *_, count in old["confusion"]) > 0
    assert (report.recent.rows, monitors.last_label) == (len(old["recent"]), old["last_label"])
    assert report.attribute_drift[name].score == watch["drift"]["score"]
    assert work(monitors, 3000, seed=0).report().attribute_drift["colour"].alarms == 2


@pytest.mark.parametrize("key", ["monitors", "monitors/0"])
def test_any_damage_raises_value_error(saved, key):
    rng, whole = random.Random(0), saved[key]
    for place in [*range(8), *rng.sample(range(len(whole)), 30)]:
        flipped = whole[:place] + bytes([whole[place] ^ 1 << rng.randrange(8)]) + whole[place + 1 :]
        for data in (flipped, whole[: place + 1]):
            with pytest.raises(ValueError):  # noqa: PT011
                Monitors.restore((saved | {key: data}).get)


@pytest.mark.parametrize("key", ["monitors", "monitors/0"])
def test_wrong_fields_under_a_right_checksum_are_refused_or_harmless(saved, key):
    def places(node):
        for index in list(node) if isinstance(node, dict) else range(min(2, len(node))):
            yield node, index
            if isinstance(node[index], dict | list):
                yield from places(node[index])

    document = msgspec.msgpack.decode(saved[key][5:])
    for node, index in places(document):
        right = node[index]
        fillers = [b"", b"\xff" * len(right), bytes(len(right))] if type(right) is bytes else []
        for node[index] in [None, -1, 2**63, float("nan"), [], *fillers]:
            body = msgspec.msgpack.encode(document)
            data = b"\x02" + zlib.crc32(body).to_bytes(4, "little") + body
            monitors = None
            with suppress(ValueError):
                monitors = Monitors.restore((saved | {key: data}).get)
            if monitors:
                assert monitors.report().recent.rows <= 1000
                assert work(monitors, 200, seed=1).dump()
        node[index] = right
