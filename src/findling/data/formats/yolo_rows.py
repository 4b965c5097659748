"""The rows of one YOLO label file: a class, then a box's centre and size or a polygon's corners."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from findling.data.formats import yolo_geometry
from findling.data.masks import shapes
from findling.data.parsing.delimited import Rows, opening_rows, read_rows
from findling.data.parsing.values import fractions, number, numbers
from findling.data.reading import foreign_formats
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.records import Annotation
from findling.errors import FindlingError

_ROW = re.compile(
    rb'^\W{0,3}[\w.+\x80-\xff]++([ \t,;"|]++[-+]?[.,]?\d[\d.eE+-]*+){4}', re.MULTILINE
)
_PLAIN_ROW = re.compile(rb"\d+(?: 0\.\d+){4}\s")
_SAMPLED_FILES = 50
_KEYPOINTS_ASSUMED = (
    "Label folders whose long rows were read as a box and its keypoints (if they are polygons, "
    "put `task: segment` in data.yaml)"
)
_POLYGONS_ASSUMED = (
    "Label folders whose long rows were read as polygons (if they are a box and its keypoints, "
    "put `task: pose` in data.yaml)"
)
_TRACKS = (
    "holds rows of a box, a score and a track's number, which Findling does not read. Export plain "
    "boxes or, if they are triangles, put `task: segment` in data.yaml."
)
_COLUMNS = (
    ("class", "classid", "label", "id", "category", "objectclass"),
    ("x", "cx", "xc", "xcenter", "centerx", "xcentre"),
    ("y", "cy", "yc", "ycenter", "centery", "ycentre"),
    ("w", "width"),
    ("h", "height"),
)


def has_rows(start: bytes) -> bool:
    """Whether a file starts with YOLO's rows, rather than with none or another format's."""
    if _PLAIN_ROW.match(start):
        return True
    return bool(_ROW.search(start)) and not foreign_formats.identify_rows(opening_rows(start))


def keypoint_folders(files: Iterable[Path], notes: Diagnostics) -> set[Path]:
    """The folders of these files whose long rows are boxes with keypoints, by their numbers.

    Such rows all have one length. Folders that agree in that length are judged together.
    """
    samples: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        samples[str(file).rpartition(os.sep)[0]].append(file)
    by_length: dict[int, dict[Path, list[list[float]]]] = defaultdict(dict)
    for own in samples.values():
        spread = own[:: len(own) // _SAMPLED_FILES + 1]
        rows = [row for file in spread for row in _long_rows(file)]
        if len({len(row) for row in rows}) == 1:
            by_length[len(rows[0])][own[0].parent] = rows
    found: set[Path] = set()
    for folders in by_length.values():
        meaning = yolo_geometry.long_row_meaning(np.concatenate(list(folders.values())))
        if meaning == "tracks":
            notes.refuse(f"{min(folders)} {_TRACKS}")
            continue
        if meaning == "keypoints":
            found.update(folders)
        for folder in folders if meaning != "polygon" else ():
            notes.add(_KEYPOINTS_ASSUMED if meaning == "keypoints" else _POLYGONS_ASSUMED, folder)
    return found


def _long_rows(path: Path) -> list[list[float]]:
    """The numbers of the rows that hold more than a box and a score. Faults are reported later."""
    try:
        return [numbers(fields[1:]) for _, fields in _rows(path) if len(fields) > 6]
    except (FindlingError, ValueError):
        return []


def _rows(path: Path) -> Rows:
    rows = read_rows(path)
    return _below_titles(rows) if rows and _is_title(rows[0][1]) else rows


def read_annotations(path: Path, has_keypoints: bool, notes: Diagnostics) -> list[Annotation]:
    """Each label is still the class's number, unless a tool wrote its name."""
    if not (rows := _rows(path)):
        return []
    whole_rows = [fields for _, fields in rows]
    if has_keypoints:
        rows = [(line, fields[:5]) for line, fields in rows]
    if all(len(fields) == 5 for _, fields in rows):
        # All at once is quicker. Row by row, below, says where a fault is.
        values = [field for _, fields in rows for field in fields[1:]]
        with suppress(ValueError):
            return _boxes([fields[0] for _, fields in rows], fractions(values))
    if kind := foreign_formats.identify_rows(whole_rows):
        raise FindlingError(f"{path} holds {kind}")
    for line, fields in rows:
        if len(fields) == 6 and not _is_scored_box(fields):
            raise FindlingError(
                f"{path}, line {line}: the row is not a box and a score from 0 to 1. Findling does "
                "not read an angle or a track's number there. Export plain boxes, or four corners."
            )
    return notes.parse_numbered(_annotation, rows, path)


def _is_scored_box(fields: Sequence[str]) -> bool:
    """What is no number at all is left for `_annotation` to point out."""
    try:
        return 0 <= number(fields[5]) <= 1 and not (fields[1].isdecimal() and int(fields[1]) > 1)
    except ValueError:
        return True


def _is_title(fields: Sequence[str]) -> bool:
    if fields[0][0].isdigit():
        return False
    return sum(not any(map(str.isalpha, field)) for field in fields) < 3


def _below_titles(rows: Rows) -> Rows:
    """A header may put the columns in another order. Words with no rows below are no labels."""
    first = next((at for at, (_, fields) in enumerate(rows) if not _is_title(fields)), 0)
    header = [re.sub(r"[\W_]", "", name).lower() for name in rows[first - 1][1]] if first else []
    order = [at for names in _COLUMNS for at, name in enumerate(header) if name in names]
    if len(order) != len(_COLUMNS):
        return rows[first:]
    return [
        (line, [fields[at] for at in order] if len(fields) == len(header) else fields)
        for line, fields in rows[first:]
    ]


def _annotation(fields: Sequence[str]) -> Annotation:
    """A box, a box with a score after it, or the corners of a polygon or a rotated rectangle."""
    if len(fields) in (5, 6):
        values = fractions(fields[1:])
        (ann,) = _boxes(fields[:1], values[:4])
        return ann._replace(score=values[4]) if values[4:] else ann
    if len(fields) < 7 or len(fields) % 2 == 0:
        raise ValueError(f"{len(fields)} values are neither `class x y width height` nor a polygon")
    box, mask = shapes.polygon(fractions(fields[1:]))
    return Annotation(box, _class_key(fields[0]), mask=mask)


def _boxes(classes: Sequence[str], values: Sequence[float]) -> list[Annotation]:
    rows = zip(map(_class_key, classes), *(values[at::4] for at in range(4)), strict=True)
    return [
        Annotation((x - w / 2, y - h / 2, x + w / 2, y + h / 2), key) for key, x, y, w, h in rows
    ]


@lru_cache(maxsize=4096)
def _class_key(field: str) -> str:
    if field[0].isalpha():
        return field
    if (value := number(field)) < 0 or not value.is_integer():
        raise ValueError(f"the class is {field}, not a whole number from 0 up")
    return str(int(value))
