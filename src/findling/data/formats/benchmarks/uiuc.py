"""The UIUC cars: crops to train on, and lists of where the cars are in the test pictures."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from findling.data.masks import shapes
from findling.data.parsing.text import read_text
from findling.data.parsing.values import numbers
from findling.data.reading.diagnostics import MISSING
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import Annotation, ImageRecord, Labels, LabelSet
from findling.media.sources import is_picture, walk

NAME = "UIUC cars"
SUFFIXES = (".txt",)

_SCALED = "truelocations_scale"
_PICTURE_FOLDERS = {"truelocations": "TestImages", _SCALED: "TestImages_Scale"}
_CROPS = "TrainImages"
_WIDTH, _HEIGHT = 100, 40
_ROW = re.compile(r"\s*(\d{1,9})\s*:((?:\s*\([^()]*\))*)\s*")


def recognises(path: Path, start: bytes) -> bool:
    return path.stem.lower() in _PICTURE_FOLDERS


def discover(files: Sequence[Path], locator: ImageLocator) -> list[LabelSet]:
    """Of the two test sets, the one at many scales is read only when it is asked for."""
    found = [LabelSet(file, partial(_read_test, file, locator), "test") for file in files[:1]]
    for file in files[1:]:
        if file.stem.lower() != _SCALED:
            locator.notes.add("Further test sets, read only when their file is named", file)
    scaled = [file for file in files if file.stem.lower() == _SCALED][:1]
    found += [LabelSet(f, partial(_read_test, f, locator), "test-scale", True) for f in scaled]
    crops = files[0].with_name(_CROPS) if files else locator.path
    if locator.is_folder and crops.name == _CROPS and any(crops.glob("pos-0.*")):
        found.insert(0, LabelSet(crops, partial(_read_crops, crops), "train"))
    return found


def _read_crops(folder: Path) -> Labels:
    """A positive crop is all car."""
    records = []
    for file in filter(is_picture, walk(folder)):
        if file.name.startswith(("pos-", "neg-")):
            anns = [Annotation((0, 0, 1, 1), "car")] if file.name.startswith("pos-") else []
            records.append(ImageRecord(file, folder, anns, fractions=True, split="train"))
    return Labels(records)


def _read_test(path: Path, locator: ImageLocator) -> Labels:
    folder = locator.images or path.with_name(_PICTURE_FOLDERS[path.stem.lower()])
    pictures = {file.stem: file for file in walk(folder) if is_picture(file)}
    lines = enumerate(read_text(path).splitlines(), 1)
    rows = [(number, line) for number, line in lines if re.match(r"\s*\d|.*\(\s*-?\d+,", line)]
    records = []
    for name, anns in locator.notes.parse_numbered(_row, rows, path):
        if name in pictures:
            records.append(ImageRecord(pictures[name], path, anns, split="test"))
        else:
            locator.notes.add(MISSING, f"{name} in {path}")
    return Labels(records)


def _row(line: str) -> tuple[str, list[Annotation]]:
    if not (found := _ROW.fullmatch(line)):
        raise ValueError("it is not `number: (row,column) (row,column)...`")
    places = re.findall(r"\((.*?)\)", found[2])
    return f"test-{int(found[1])}", [_car(numbers(re.split("[,;]", place))) for place in places]


def _car(place: Sequence[float]) -> Annotation:
    if len(place) not in (2, 3):
        raise ValueError("a car is neither (row,column) nor (row,column,width)")
    top, left, width = (*place, _WIDTH)[:3]
    return Annotation(shapes.rectangle(left, top, width, width * _HEIGHT / _WIDTH), "car")
