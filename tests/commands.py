"""Running the command with a model of patches, and reading what it wrote."""

import csv
import io
import subprocess
import sys
from pathlib import Path


def start(line, prelude="", **options):
    """Starts a command line in a process of its own."""
    script = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "import patches, findling.workflow.model as models, findling.cli.main as cli\n"
        f"models.load = lambda path: patches.patch_model()\n{prelude}\ncli.main()"
    )
    command = [sys.executable, "-c", script, *line.split()]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def interrupting(call):
    """A prelude for `start` that presses Ctrl-C during the detector's nth call."""
    return (
        "import itertools, signal\n"
        "detect, calls = patches.PatchDetector.detect, itertools.count(1)\n"
        "def pressing(*arguments):\n"
        f"    if next(calls) == {call}: signal.raise_signal(signal.SIGINT)\n"
        "    return detect(*arguments)\n"
        "patches.PatchDetector.detect = pressing\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)"
    )
