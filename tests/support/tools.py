"""Programs from outside Python, which `.ci/run` installs."""

import os
import shutil
import subprocess

import pytest


def tool(name):
    """The program's path. Without it a test skips, or under CI fails."""
    if path := shutil.which(name):
        return path
    reason = f"{name} is not on PATH; .ci/run installs it"
    if os.environ.get("STREAM_ELM_TEST_REQUIRE_TOOLS") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


def run_tool(name, *arguments, stdin=""):
    """The program's output, provided that it succeeds."""
    done = subprocess.run([tool(name), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
