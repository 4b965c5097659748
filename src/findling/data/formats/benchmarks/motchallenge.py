"""MOTChallenge: the true tracks of each sequence in `gt/gt.txt`, as labels of its frames."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from findling.data.parsing.tables import read_table
from findling.data.parsing.text import read_lines
from findling.data.reading.diagnostics import UNNAMED
from findling.data.reading.entries import RawRecord
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import Annotation, ImageRecord, Labels, LabelSet
from findling.data.reading.video_frames import frame_records
from findling.data.tracks.reading import DISTRACTOR_CLASSES, table_tracks

NAME = "MOTChallenge"
SUFFIXES = (".txt", ".csv")

_NUMBER = rb"-?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?"
_ROW = re.compile(rb'^\W{0,3}%b(?:[ \t,;"]++%b){5}' % (_NUMBER, _NUMBER), re.MULTILINE)
_MOT16_CLASSES = {
    **dict.fromkeys((1, *DISTRACTOR_CLASSES), "person"),
    **dict(enumerate(("car", "bicycle", "motorbike", "vehicle"), 3)),
    **dict.fromkeys((9, 10, 11), "occluder"),
    13: "crowd",
}


def recognises(path: Path, start: bytes) -> bool:
    """Detections too, lest they be taken for labels of another format."""
    name = path.name.lower()
    is_named = name.startswith(("gt.", "det.")) or path.parent.name.lower() in ("gt", "det")
    row = _ROW.search(start) if is_named else None
    # YOLO's polygons have as many numbers, but those are fractions.
    return row is not None and max(map(float, re.findall(_NUMBER, row[0])[1:])) > 2


def discover(files: Sequence[Path], locator: ImageLocator) -> list[LabelSet]:
    truths = [file for file in files if file.stem.lower() == "gt" or file == locator.path]
    return [LabelSet(truths[0], partial(_read, truths, locator))] if truths else []


def _read(files: Sequence[Path], locator: ImageLocator) -> Labels:
    records = []
    for file in files:
        with locator.notes.collecting():
            records += _sequence(file, locator, alone=len(files) == 1)
    return Labels(records)


def _sequence(path: Path, locator: ImageLocator, alone: bool) -> list[ImageRecord]:
    table = read_table(path)
    tracks = table_tracks(table)
    # From MOT16 on there are nine columns. Before, the last three were a place in the world.
    classes = table.numbers(7) if table.width == 9 else np.ones(len(tracks))
    listing = path.with_name("labels.txt")  # As CVAT writes it.
    names = dict(enumerate(read_lines(listing), 1)) if listing.is_file() else _MOT16_CLASSES
    anns = []
    for box, number, score in zip(tracks.boxes.tolist(), classes, tracks.scores, strict=True):
        key = 1 if int(number) == -1 else int(number)
        locator.notes.add(UNNAMED, path, key not in names)
        anns.append(Annotation(tuple(box), names.get(key, str(key)), bool(score == 0)))
    frames = {frame: [anns[row] for row in rows] for frame, rows in tracks.rows_by_frame().items()}
    folder = path.parents[1] if path.parent.name.lower() in ("gt", "det") else path.parent
    if locator.images:
        folder = locator.images if alone else locator.images / folder.name
    stated = RawRecord("", [], split=locator.split_of(path))
    return frame_records(frames, stated, path, folder, locator.notes, first=1)
