import io
import json
import os
import pickle
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from river import preprocessing

from stream_elm import load, save, serving
from stream_elm.formats import archive
from tests.support.rows import answers, messy, saved, stream, trained

pytestmark = pytest.mark.lengthy


@pytest.fixture(scope="module")
def data():
    return saved(trained(stream(400), n_hidden=16))


def rewritten(data, change):
    """A whole archive with right checksums, whose members went through `change`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return buffer.getvalue()


def test_another_process_with_another_hash_seed_goes_on_exactly(tmp_path):
    rows = messy(1500, seed=3)
    save(trained(rows[:777], nominal_attributes={7, "colour"}), tmp_path / "model")
    script = (
        "import sys, stream_elm; from tests.support.rows import messy\n"
        "model = stream_elm.load(sys.argv[1])\n"
        "for row in messy(1500, seed=3)[777:]: model.learn_one(*row)\n"
        "stream_elm.save(model, sys.argv[1])"
    )
    environment = os.environ | {"PYTHONHASHSEED": "4321", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], env=environment, check=True)
    expected = answers(trained(rows, nominal_attributes={7, "colour"}), rows)
    assert answers(load(tmp_path / "model"), rows) == expected


def test_labels_and_settings_keep_their_types(tmp_path):
    labels = [True, 2, 2.5, "2", ("a", 1), b"raw", np.int64(9)]
    model = trained([({"a": n % 7}, labels[n % 7]) for n in range(70)], positive_class=("a", 1))
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert list(map(repr, loaded.thresholds)) == [*map(repr, labels[:-1]), "9"]
    assert loaded._get_params() == model._get_params()


def test_a_file_is_private_and_a_failed_save_keeps_the_old_one(tmp_path):
    path = tmp_path / "model"
    save(trained(stream(20)), path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="cannot save"):
        save(trained([({object(): 1}, True)]), path)
    with pytest.raises(ValueError, match="not a regular file"):
        save(trained(stream(20)), tmp_path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_pipeline_is_refused_with_what_to_save_instead(tmp_path):
    with pytest.raises(TypeError, match="not a Pipeline; pass the classifier itself"):
        save(preprocessing.StandardScaler() | trained([]), tmp_path / "model")


def newer(name, member):
    return json.dumps(json.loads(member) | {"version": 99}) if name == archive.DOCUMENT else member


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:], "corrupt"),
        (lambda data: pickle.dumps({"a": 1}), "not a stream-elm model"),
        (
            lambda data: serving.dump_snapshot(serving.loads(data).scorer()),
            "it is a 'stream-elm snapshot'",
        ),
        (lambda data: rewritten(data, newer), "format 99, newer than"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(data, tmp_path, spoil, reason):
    (tmp_path / "bad.elm").write_bytes(spoil(data))
    with pytest.raises(ValueError, match=f"bad.elm.*{reason}"):
        load(tmp_path / "bad.elm")


def test_damage_anywhere_is_refused_or_harmless(data):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[rng.choice([rng.randrange(len(data)), -rng.randrange(3000)])] ^= rng.randrange(
            1, 256
        )
        try:
            assert serving.dumps(serving.loads(bytes(damaged))) == data
        except ValueError:
            refused += 1
    assert refused > 150


def test_a_snapshot_with_any_array_cut_short_is_refused(data):
    snapshot = serving.dump_snapshot(serving.loads(data).scorer())
    members = zipfile.ZipFile(io.BytesIO(snapshot))
    for target in members.namelist()[1:]:
        if not np.load(members.open(target)).size:
            continue

        def shorten(name, member, target=target):
            if name != target:
                return member
            np.save(buffer := io.BytesIO(), np.load(io.BytesIO(member))[1:])
            return buffer.getvalue()

        with pytest.raises(ValueError, match="corrupt"):
            serving.load_snapshot(rewritten(snapshot, shorten))
