"""The cache of compiled kernels never serves damaged or outdated code."""

import importlib.util
import shutil
from pathlib import Path

import pytest

from stream_elm.network import compiler

SOURCE = """
from stream_elm.network.compiler import kernel

@kernel
def double(number):
    return 2 * number
"""


@pytest.fixture
def is_cached(tmp_path, monkeypatch):
    """Run a kernel from a module loaded afresh, and say whether it came from the cache."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text(SOURCE)

    def run():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        assert module.double(21) == 42
        return bool(module.double.stats.cache_hits)

    assert [run(), run()] == [False, True]
    return run


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_emptied_file_is_compiled_again(is_cached, tmp_path, suffix):
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert [is_cached(), is_cached()] == [False, True]


@pytest.mark.parametrize(
    "changed", ["network/density.py", "schema/batch.py", "schema/encoders/vectors.py"]
)
def test_a_change_to_a_callee_or_a_constant_is_compiled_again(
    is_cached, tmp_path, monkeypatch, changed
):
    package = tmp_path / "package"
    shutil.copytree(
        Path(compiler.__file__).parents[1], package, ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(compiler, "__file__", str(package / "network" / "compiler.py"))
    monkeypatch.setattr(compiler, "_package_digest", compiler._package_digest.__wrapped__)
    assert is_cached()
    with (package / changed).open("a") as file:
        file.write("CONSTANT = 2\n")
    assert not is_cached()
