"""What the benchmarks share: the data folder, timing a command, and printing a table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

FINDLING = str(Path(sys.executable).with_name("findling"))


class Run(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def data_folder() -> Path:
    return Path(os.environ.get("FINDLING_DATA") or sys.exit("Set FINDLING_DATA to the real data."))


def run(*command: object, **environment: str) -> Run:
    """Wall-clock time and peak resident memory of a command, which must succeed."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        words = [str(word) for word in command]
        process = subprocess.Popen(words, stdout=output, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit(f"Failed: {' '.join(words)}")
        output.seek(0)
        return Run(output.read(), seconds, usage.ru_maxrss * 1024 / 1e6)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
