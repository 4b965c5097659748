"""DOTA: a text file for each picture, with rows of four corners, a class and a difficult flag."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from findling.data.masks import shapes
from findling.data.parsing.values import number, numbers
from findling.data.reading.entries import one_set_of_rows
from findling.data.reading.foreign_formats import first_shape, row_shape
from findling.data.reading.records import Annotation

NAME = "DOTA"
SUFFIXES = (".txt",)

_ROW = re.compile(r"n{8}(w+)(n?)")


def recognises(path: Path, start: bytes) -> bool:
    """ICDAR's files `gt_*.txt` have the same rows, with the text of a sign in place of a class."""
    has_rows = bool(_ROW.fullmatch(first_shape(start))) and not path.name.startswith("gt_")
    return has_rows or start.startswith(b"imagesource:")


def _annotation(fields: Sequence[str]) -> Annotation:
    if not (row := _ROW.fullmatch(row_shape(fields))):
        raise ValueError("the row is not four corners and a class, as DOTA's are")
    # The flag is 2 for an object that was cut when the picture was split into tiles.
    difficult = bool(row[2]) and number(fields[-1]) != 0
    box, _ = shapes.polygon(numbers(fields[:8]))
    return Annotation(box, " ".join(fields[8 : row.end(1)]), difficult)


discover = partial(one_set_of_rows, _annotation)
