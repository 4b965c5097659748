import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FINDLING_DATA")
    if not folder:
        pytest.skip("FINDLING_DATA does not name the folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def findling_command():
    """Runs the command as a user would, and returns the finished process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "findling", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
