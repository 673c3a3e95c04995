"""An earlier release's source, to run beside this code."""

import io
import subprocess
import tarfile
from pathlib import Path

COMMIT = "f752396"  # release 1.0
RELEASE_2 = "2f8c728"
CHECKOUT = Path(__file__).parents[2]


def unpack_release(folder, commit=COMMIT):
    """Returns the folder, or None if git does not have that commit here."""
    command = ["git", "-C", CHECKOUT, "archive", commit, "connectors", "stream_elm"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
