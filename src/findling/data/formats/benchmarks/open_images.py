"""Open Images: a CSV with a row for each object, whose edges are fractions of the picture."""

import csv
from collections import defaultdict
from functools import partial
from pathlib import Path

from findling.data.parsing.json_xml import parsing
from findling.data.parsing.tables import Row, TableHeader, find_header, read_named_rows
from findling.data.parsing.text import read_text
from findling.data.parsing.values import fractions
from findling.data.reading.entries import (
    RawRecord,
    listed_labels,
    one_set_each,
)
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import Annotation, Labels, class_name

NAME = "Open Images"
SUFFIXES = (".csv",)

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def _header(text: str) -> TableHeader | None:
    return find_header(text, lambda names: {"imageid", "labelname", *_EDGES} <= {*names})


def recognises(path: Path, start: bytes) -> bool:
    return _header(start.decode(errors="replace")) is not None


def _read(path: Path, locator: ImageLocator) -> Labels:
    example = "ImageID, LabelName, XMin, XMax, YMin, YMax"
    _, rows = read_named_rows(path, _header, example, locator.notes)
    names = _descriptions(path)
    anns = defaultdict(list)

    def add(row: Row) -> None:
        x1, y1, x2, y2 = fractions([row[edge] for edge in _EDGES])
        label = class_name(names.get(row["labelname"], row["labelname"]))
        crowd = row.get("isgroupof", "").lower() in ("1", "1.0", "true")  # -1 is "not known".
        anns[row["imageid"]].append(Annotation((x1, y1, x2, y2), label, crowd=crowd))

    locator.notes.parse_numbered(add, rows, path)
    stated = (RawRecord(name, own, fractions=True) for name, own in anns.items())
    return listed_labels(stated, path, locator)


discover = partial(one_set_each, _read)


def _descriptions(path: Path) -> dict[str, str]:
    """From ids such as /m/01yrx to names, by the table that comes with the data set."""
    folders = path.parent, path.parent.parent / "metadata", path.parent.parent
    patterns = "*class-descriptions*.csv", "classes.csv"
    files = (file for at in folders for pattern in patterns for file in sorted(at.glob(pattern)))
    for file in files:
        if not file.name.startswith("."):
            with parsing(file, "CSV", csv.Error):
                rows = csv.reader(read_text(file).splitlines())
                return {row[0]: row[1] for row in rows if len(row) > 1 and row[0].startswith("/")}
    return {}
