"""What a format's module hands over: labels as its files state them, not yet checked."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from findling.core.errors import FindlingError
from findling.data.text import number

log = logging.getLogger(__name__)

Corners = tuple[float, float, float, float]

UNNAMED = "Boxes whose class has no name and goes by its number"


class Mark(NamedTuple):
    """One labelled object."""

    box: Corners
    label: str
    difficult: bool = False
    crowd: bool = False


@dataclass
class Entry:
    """One labelled picture.

    Attributes:
        origin: the label file.
        size: the width and height that the boxes refer to, where the file states them.
        fractions: whether the boxes are shares of the upright picture rather than pixels.
    """

    picture: Path
    origin: Path
    marks: list[Mark]
    size: tuple[float, float] | None = None
    fractions: bool = False
    split: str | None = None


class Labels(NamedTuple):
    """Entries, and the classes that the files declare, used or not."""

    entries: list[Entry]
    classes: Sequence[str] = ()

    @staticmethod
    def join(parts: Sequence["Labels"]) -> "Labels":
        entries = [entry for part in parts for entry in part.entries]
        return Labels(entries, [name for part in parts for name in part.classes])


class LabelSet(NamedTuple):
    """Labels that a format has recognised, and will read when asked."""

    description: str
    read: Callable[[], Labels]
    split: str | None = None


@dataclass
class Notes:
    """Repairs and omissions, counted so that each kind is reported once."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, object] = field(default_factory=dict)

    def add(self, kind: str, where: object, count: int = 1) -> None:
        if count:
            self.counts[kind] += count
            self.examples.setdefault(kind, where)

    def report(self) -> None:
        for kind, count in self.counts.items():
            lead = "first: " if count > 1 else ""
            log.warning("%s: %d (%s%s).", kind, count, lead, self.examples[kind])


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """None where a tool did not know the size, and wrote zeros or nothing."""
    size = number(width or 0), number(height or 0)
    return size if min(size) > 0 else None


def around_points(coordinates: Sequence[float]) -> Corners:
    """The box around a polygon given as x, y, x, y..."""
    xs, ys = coordinates[0::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def around_rotated(x: float, y: float, width: float, height: float, radians: float = 0) -> Corners:
    """The box around a rectangle with its centre at x, y."""
    cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - across, y - down, x + across, y + down


def malformed(path: Path, place: str, error: Exception) -> FindlingError:
    """The error for a record that lacks a field, or holds the wrong kind of value."""
    if isinstance(error, KeyError):
        cause = f"{error} is missing"
    else:
        cause = str(error) if isinstance(error, ValueError) else "it has the wrong structure"
    return FindlingError(f"{path}, {place}: {cause}. Correct or remove it.")


MALFORMED = (AttributeError, IndexError, KeyError, TypeError, ValueError)


@contextmanager
def parsing(path: Path, language: str, *errors: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (ValueError, RecursionError, *errors)
    try:
        yield
    except expected as error:
        cause = " ".join(str(error).split())
        raise FindlingError(
            f"{path} is not valid {language}: {cause}. Correct it, or export it again."
        ) from error
