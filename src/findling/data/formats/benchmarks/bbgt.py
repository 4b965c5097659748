"""bbGt, as in Caltech Pedestrians: a text file for each picture, with pixels counted from 1.

A row is: class, left, top, width, height, occluded, four for the visible part, ignore, angle.
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from findling.data.masks import shapes
from findling.data.parsing.delimited import read_rows
from findling.data.parsing.values import numbers
from findling.data.reading.entries import RawRecord, one_set_of_all, paired_records, with_background
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import Annotation, Labels
from findling.errors import FindlingError

NAME = "bbGt"
SUFFIXES = (".txt",)

_HEADING = re.compile(rb'^[ \t"]*%\W*bbGt\W+version', re.MULTILINE)
_CALTECH_DOUBTS = ("person?", "person-fa", "ignore")


def recognises(path: Path, start: bytes) -> bool:
    return bool(_HEADING.search(start, 0, 256))


def _read(files: Sequence[Path], locator: ImageLocator) -> Labels:
    records = paired_records(_parse, files, locator)
    if any(ann.label == "person" for record in records for ann in record.annotations):
        for record in records:
            record.annotations = [*map(_as_person, record.annotations)]
    return with_background(records, locator.path, locator.notes)


discover = partial(one_set_of_all, _read)


def _parse(content: bytes, path: Path, locator: ImageLocator) -> RawRecord:
    rows = read_rows(path)
    heading = next((at for at, (_, row) in enumerate(rows) if row[0].startswith("%")), None)
    if heading is None:
        raise FindlingError(f"{path} does not start with `% bbGt version=3`. Correct or remove it.")
    objects = [(line, row) for line, row in rows[heading:] if not row[0].startswith("%")]
    return RawRecord("", locator.notes.parse_numbered(_annotation, objects, path))


def _annotation(fields: Sequence[str]) -> Annotation:
    if not 10 <= len(fields) <= 12:
        raise ValueError(f"there are {len(fields)} values, where bbGt has a class and 9 to 11 more")
    left, top, width, height, *rest = [*numbers(fields[1:]), 0, 0]
    ignored, degrees = rest[5:7]
    box = shapes.rectangle(left - 1, top - 1, width, height, degrees)
    # Four zeros for the visible part mean that all is seen. So does the whole box, which the
    # format's toolbox takes for a hidden person: in Caltech's files that comes of rounding.
    visible = rest[3] * rest[4] / (width * height) if any(rest[1:5]) and width * height else 1
    return Annotation(box, fields[0], ignored != 0, visible=min(max(visible, 0), 1))


def _as_person(ann: Annotation) -> Annotation:
    """Caltech's other classes only mark where finding a person is neither right nor wrong."""
    if ann.label == "people":
        return ann._replace(label="person", crowd=True)
    return ann._replace(label="person", difficult=True) if ann.label in _CALTECH_DOUBTS else ann
