"""COCO: one JSON file, with boxes as x, y, width, height."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from findling.core.errors import FindlingError
from findling.data import labels as stated
from findling.data.labels import Corners, Entry, Labels, LabelSet, Mark
from findling.data.layout import MISSING, Layout
from findling.data.results import Result, shortest, text_output
from findling.data.splits import split_named
from findling.data.text import flag, number, opening, read_bytes
from findling.media.sources import natural_key

Record = dict[str, Any]
Parsed = TypeVar("Parsed")

_TELLING_KEYS = (b'"file_name"', b'"category_id"', b'"supercategory"', b'"categories"', b'"bbox"')


def discover(layout: Layout) -> list[LabelSet]:
    found = []
    for path in layout.candidates(".json"):
        if path == layout.path or _looks_like_coco(path):
            split = split_named(path.stem) or layout.split_of(path)
            found.append(LabelSet(f"{path} (COCO)", partial(_read, path, layout, split), split))
    return found


def _looks_like_coco(path: Path) -> bool:
    start = opening(path)
    if not start.strip():  # A split whose export failed must not go unnoticed.
        return split_named(path.stem) is not None
    has_list = b'"images"' in start or b'"annotations"' in start or b'"supercategory"' in start
    return has_list and any(key in start for key in _TELLING_KEYS)


def _read(path: Path, layout: Layout, split: str | None) -> Labels:
    with stated.parsing(path, "JSON"):
        document = json.loads(read_bytes(path))
    if not isinstance(document, dict) or "images" not in document:
        raise FindlingError(
            f'{path} has no list of "images", so it is not a COCO label file. '
            "Export the labels as COCO, VOC or YOLO."
        )

    def section(name: str, parse: Callable[[Record], Parsed]) -> list[Parsed]:
        parsed: list[Parsed] = []
        try:
            for record in document.get(name) or ():
                parsed.append(parse(record))
        except stated.MALFORMED as error:
            raise stated.malformed(path, f'item {len(parsed) + 1} of "{name}"', error) from error
        return parsed

    images = _by_id(section("images", _image), path, "images")
    categories = _by_id(section("categories", _category), path, "categories")
    marks: dict[str, list[Mark]] = {key: [] for key in images}
    used = set()
    for image, category, box, difficult, crowd in section("annotations", _annotation):
        if image not in marks:
            layout.notes.add("Boxes left out because no picture has their id", f"{image} in {path}")
            continue
        if category not in categories:
            layout.notes.add(stated.UNNAMED, f"{category} in {path}")
        used.add(category)
        name = categories[category][0] if category in categories else category
        marks[image].append(Mark(box, name, difficult, crowd))
    _check_numbering(path, used, set(categories))

    entries = []
    for key in sorted(images, key=natural_key):  # pycocotools breaks ties in this order.
        name, size = images[key]
        if picture := layout.locate(name, path, split):
            entries.append(Entry(picture, path, marks[key], size, split=split))
        else:
            layout.notes.add(MISSING, f"{name} in {path}")
    # Some tools list every picture of a project, whether or not anyone has looked at it.
    if len(bare := [entry for entry in entries if not entry.marks]) > len(entries) / 2:
        layout.notes.add("Pictures with no boxes, taken as background", bare[0].picture, len(bare))
    parents = {parent for key, (_, parent) in categories.items() if key in used}
    classes = [name for key, (name, _) in categories.items() if key in used or name not in parents]
    return Labels(entries, classes)


def _image(record: Record) -> tuple[str, tuple[str, tuple[float, float] | None]]:
    size = stated.stated_size(record.get("width"), record.get("height"))
    return _key(record["id"]), (str(record["file_name"]), size)


def _category(record: Record) -> tuple[str, tuple[str, str]]:
    key, name = _key(record["id"]), record.get("name")
    return key, (key if name in (None, "") else str(name), str(record.get("supercategory")))


def _annotation(record: Record) -> tuple[str, str, Corners, bool, bool]:
    attributes = extra if isinstance(extra := record.get("attributes"), dict) else {}
    doubts = record.get("ignore"), record.get("difficult"), attributes.get("difficult")
    return (
        _key(record["image_id"]),
        _key(record["category_id"]),
        _box(record, number(attributes.get("rotation") or 0)),
        any(map(flag, filter(None, doubts))),
        flag(record.get("iscrowd")),
    )


def _box(record: Record, degrees: float) -> Corners:
    outline = record.get("segmentation")
    if not record.get("bbox") and outline and isinstance(outline, list):
        return stated.around_points([number(value) for polygon in outline for value in polygon])
    if not isinstance(record["bbox"], list) or len(record["bbox"]) != 4:
        raise ValueError(f"the bbox is {record['bbox']!r:.60}, not [x, y, width, height]")
    x, y, width, height = map(number, record["bbox"])
    if degrees:  # CVAT gives the rectangle as it was before it was turned.
        centre = x + width / 2, y + height / 2
        return stated.around_rotated(*centre, width, height, math.radians(degrees))
    return x, y, x + width, y + height


def _key(value: object) -> str:
    """The same for 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")


def _by_id(records: list[tuple[str, Parsed]], path: Path, section: str) -> dict[str, Parsed]:
    table: dict[str, Parsed] = {}
    for key, record in records:
        if table.setdefault(key, record) != record:
            raise FindlingError(f"{path}: two {section} have the id {key}. Give each its own.")
    return table


def _check_numbering(path: Path, used: set[str], declared: set[str]) -> None:
    """Boxes that count classes from another start than the names do would all be misnamed."""
    if used <= declared or not all(key.isdecimal() for key in used):
        return
    for shift in (-1, 1):
        if {str(int(key) + shift) for key in used} <= declared:
            raise FindlingError(
                f"{path}: category_id {min(used - declared)} has no name, and the boxes' ids look "
                "one off from those of the categories. Renumber one side, or add that category."
            )


def write(results: Iterable[Result], classes: Sequence[str], path: Path | None) -> None:
    """A whole label file, with a score on each box. The boxes come first, as they are found."""
    category_ids = {name: key for key, name in enumerate(classes, 1)}
    images: list[Record] = []

    def annotations() -> Iterator[Record]:
        for key, result in enumerate(results, 1):
            name, size = result.source.name.as_posix(), (result.width, result.height)
            images.append({"id": key, "file_name": name, "width": size[0], "height": size[1]})
            boxes, labels = result.found.boxes, result.found.labels.tolist()
            extents = shortest(np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]))
            for box, label, score in zip(
                extents, labels, shortest(result.found.scores), strict=True
            ):
                yield {
                    "image_id": key,
                    "category_id": category_ids[label],
                    "bbox": box,
                    "score": score,
                    "area": round(box[2] * box[3], 3),
                    "iscrowd": 0,
                }

    sections: dict[str, Iterable[Record]] = {
        "categories": [{"id": key, "name": name} for name, key in category_ids.items()],
        "annotations": ({"id": key, **record} for key, record in enumerate(annotations(), 1)),
        "images": images,
    }
    with text_output(path) as file:
        file.write('{"info": {}')
        for name, records in sections.items():
            file.write(f',\n"{name}": [')
            for at, record in enumerate(records):
                file.write((",\n" if at else "\n") + json.dumps(record))
            file.write("\n]")
        file.write("}\n")
