"""Running the command with a model of patches, and reading what it wrote."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import av


def start(line, prelude="", **options):
    """Starts a command line in a process of its own, which prints no progress however slow."""
    script = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "import patches, findling.workflow.model.loading as models, findling.cli.main as cli\n"
        "import findling.cli.progress as progress; progress._SECONDS_BETWEEN_LINES = float('inf')\n"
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


def interrupting(call, *signals):
    """A prelude for `start` that raises the signals, or Ctrl-C, in the detector's nth call."""
    return (
        "import itertools, signal\n"
        "detect, calls = patches.PatchDetector.detect, itertools.count(1)\n"
        "def pressing(*arguments):\n"
        f"    if next(calls) == {call}:\n"
        f"        for name in {signals or ['SIGINT']}: signal.raise_signal(signal.Signals[name])\n"
        "    return detect(*arguments)\n"
        "patches.PatchDetector.detect = pressing\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)"
    )


class FileCamera:
    """What `camera._connect` gives, for a camera that sends the frames of a file."""

    size = -1

    def __init__(self, path):
        self._file = av.open(path)

    def __getattr__(self, name):
        return getattr(self._file, name)
