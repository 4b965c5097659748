"""The Python side of end_to_end.py. Each use is a new process, which prints seconds as a JSON list.

python end_to_end_library.py detect MODEL THUMBNAIL PHOTO FOLDER VIDEO
python end_to_end_library.py bare MODEL FOLDER
python end_to_end_library.py twice STATEMENT
"""

import json
import sys
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import findling

BARE_STRIDE = 3


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def detect(path: str, thumbnail: str, photo: str, folder: str, video: str) -> list[float]:
    """Loading and a first detection, and then each source with the model at hand."""
    began = time.perf_counter()
    model = findling.load(path)
    model.detect(thumbnail)
    first = time.perf_counter() - began
    return [
        first,
        min(seconds(lambda: model.detect(thumbnail)) for _ in range(3)),
        min(seconds(lambda: model.detect(photo)) for _ in range(2)),
        seconds(lambda: deque(findling.detect_each(model, sorted(Path(folder).iterdir())), 0)),
        seconds(lambda: deque(findling.detect_each(model, findling.Footage(video)), 0)),
    ]


def bare(path: str, folder: str) -> list[float]:
    """What a picture takes to decode, and then to search."""
    model, files = findling.load(path), sorted(Path(folder).iterdir())[::BARE_STRIDE]
    pictures = list(map(model.read, files))
    model.search(pictures[0])
    steps = map(model.read, files), map(model.search, pictures)
    return [seconds(partial(deque, step, 0)) / len(files) for step in steps]


def twice(statement: str) -> list[float]:
    return [seconds(lambda: exec(statement, {"findling": findling})) for _ in range(2)]


if __name__ == "__main__":
    task = {"detect": detect, "bare": bare, "twice": twice}[sys.argv[1]]
    print(json.dumps(task(*sys.argv[2:])))
