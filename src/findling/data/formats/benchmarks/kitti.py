"""KITTI's objects: a text file for each picture, with pixels counted from 0.

A row is: class, truncated, occluded, angle, left, top, right, bottom, seven numbers for the box in
space, and perhaps a score. Some tools leave out all that follows the box.
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from findling.data.parsing.values import numbers
from findling.data.reading.entries import one_set_of_rows
from findling.data.reading.foreign_formats import first_shape, row_shape
from findling.data.reading.records import Annotation

NAME = "KITTI"
SUFFIXES = (".txt",)

_ROW = re.compile(r"(w+)(n{7}|n{14,15})")


def recognises(path: Path, start: bytes) -> bool:
    return bool(_ROW.fullmatch(first_shape(start)))


def _annotation(fields: Sequence[str]) -> Annotation:
    if not (row := _ROW.fullmatch(row_shape(fields))):
        raise ValueError("the row is not a class and 14 numbers, as KITTI's are")
    words = row.end(1)
    left, top, right, bottom = numbers(fields[words + 3 : words + 7])
    return Annotation((left, top, right, bottom), " ".join(fields[:words]))


discover = partial(one_set_of_rows, _annotation)
