import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# What the extras bring, and the words in which Python or Findling says that one is missing.
_EXTRAS = "cloudpickle|distributed|hatchling|sklearn|supervision|timm|torch|torchvision|trackeval"
_LACKS_EXTRA = re.compile(rf"No module named '({_EXTRAS})'|pip install '\.\[(cluster|deep)\]'")


def pytest_addoption(parser):
    parser.addoption("--core-only", action="store_true", help="skip the tests that need an extra")


def pytest_ignore_collect(collection_path, config):
    """The manual's examples share a network, which takes PyTorch to train."""
    if config.getoption("--core-only") and collection_path.match("docs/test_examples.py"):
        return True
    return None


def _skip_if_lacking_extra(report, node):
    if report.failed and node.config.getoption("--core-only"):
        errors = (line for line in report.longreprtext.splitlines() if line.startswith("E "))
        if any(map(_LACKS_EXTRA.search, errors)):
            report.outcome, report.longrepr = "skipped", (str(node.path), 0, "needs an extra")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _skip_if_lacking_extra((yield), collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _skip_if_lacking_extra((yield), item)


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


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """A command's budget counts the CPU time of its process, which here ran other tests before."""
    clock = SimpleNamespace(monotonic=time.monotonic, process_time=lambda: 0.0)
    monkeypatch.setattr("findling.cli.learning.time", clock)
