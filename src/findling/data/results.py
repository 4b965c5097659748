"""What the writers of every format take, and what they share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from findling.core.arrays import Floats
from findling.core.detections import Detections
from findling.core.outputs import replacing
from findling.media.sources import Source


class Result(NamedTuple):
    """What was found in one picture, or in one frame of a video."""

    source: Source
    frame: int
    width: int
    height: int
    found: Detections


@contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    """A file that appears only once it is whole, or else standard output."""
    if path is None:
        yield sys.stdout
        return
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def shortest(values: Floats) -> list[Any]:
    """Nested lists of numbers that print with just the digits that give the same float32 back."""
    return list(values.astype(str).astype(float).tolist())
