"""YOLO: a text file for each picture, with rows of class, centre and size as fractions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from findling.core.boxes import centres, sizes
from findling.core.errors import FindlingError
from findling.data import labels as stated
from findling.data import splits, yolo_config
from findling.data.labels import Entry, Labels, LabelSet, Mark
from findling.data.layout import MISSING, Layout
from findling.data.results import Result, text_output
from findling.data.text import number, opening, read_text
from findling.media.sources import Source

_ROW = re.compile(rb'^\W{0,3}[\w.+]+([ \t,;"]+[-+]?[.,]?\d[\d.eE+-]*){4}', re.MULTILINE)
_LARGEST_FRACTION = 1.5
_NAMES_FILE = "classes.txt"


def discover(layout: Layout) -> list[LabelSet]:
    if configs := yolo_config.configs(layout):
        return [LabelSet(f"{c.path} (YOLO)", partial(_read_config, c, layout)) for c in configs]
    whole = layout.path.is_dir() or yolo_config.describes_folder(layout.path)
    files = layout.files if whole else [layout.path]
    if not (first := next(filter(_has_rows, filter(_is_text, files)), None)):
        return []
    names_file = yolo_config.names_file(first.parent, layout)
    return [LabelSet(f"{names_file or first.parent} (YOLO)", partial(_read_loose, files, layout))]


def _is_text(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def _has_rows(path: Path) -> bool:
    return bool(_ROW.search(opening(path)))


def _read_config(config: yolo_config.Config, layout: Layout) -> Labels:
    if layout.images or not config.splits:
        entries = _loose_entries(layout.files, layout, config.has_keypoints)
    else:
        entries = [
            _entry(picture, path, split, config.has_keypoints)
            for picture, path, split in yolo_config.labelled_pictures(config, layout)
        ]
    return _named(entries, config.names, layout)


def _read_loose(files: Sequence[Path], layout: Layout) -> Labels:
    """Each label file takes its names from the nearest list, since folders may differ in theirs."""

    @cache
    def names_in(folder: Path) -> tuple[tuple[int, str], ...]:
        path = yolo_config.names_file(folder, layout)
        return tuple(yolo_config.read_names(path).items()) if path else ()

    groups = defaultdict(list)
    for entry in _loose_entries(files, layout, has_keypoints=False):
        groups[names_in(entry.origin.parent)].append(entry)
    return Labels.join([_named(group, dict(names), layout) for names, group in groups.items()])


def _loose_entries(files: Sequence[Path], layout: Layout, has_keypoints: bool) -> list[Entry]:
    """From label files to their pictures, where no configuration says where the pictures are."""
    entries, lists = [], []
    for path in filter(_is_text, files):
        split = layout.split_of(path)
        if splits.is_list(path) and path.stat().st_size and not _has_rows(path):
            lists.append(path)
        elif picture := layout.locate(path.stem, path, split):
            entries.append(_entry(picture, path, split, has_keypoints))
        elif _has_rows(path):
            layout.notes.add(MISSING, path)
    return splits.assign(entries, lists, layout.notes)


def _entry(picture: Path, path: Path, split: str | None, has_keypoints: bool) -> Entry:
    marks = []
    for line, row in enumerate(read_text(path).splitlines(), 1):
        if fields := _fields(row.partition("#")[0]):
            try:
                marks.append(_mark(fields[:5] if has_keypoints else fields))
            except ValueError as error:
                raise stated.malformed(path, f"line {line}", error) from error
    return Entry(picture, path, marks, fractions=True, split=split)


def _fields(row: str) -> list[str]:
    """Commas part the fields only where nothing else does. Otherwise they are decimal commas."""
    fields = row.replace(";", " ").replace('"', " ").split()
    if len(fields) < 5:
        fields = " ".join(fields).replace(",", " ").split()
    return [trimmed for field in fields if (trimmed := field.rstrip(","))]


def _mark(fields: Sequence[str]) -> Mark:
    """A box, a box with a score after it, or the corners of a polygon or a rotated rectangle."""
    values = [number(field) for field in fields[1:]]
    is_polygon = len(values) >= 6 and len(values) % 2 == 0
    if len(values) not in (4, 5) and not is_polygon:
        raise ValueError(f"{len(fields)} values are neither `class x y width height` nor a polygon")
    if abs(largest := max(values, key=abs)) > _LARGEST_FRACTION:
        raise ValueError(f"{largest:g} is not a fraction of the picture, as YOLO's numbers must be")
    if is_polygon:
        return Mark(stated.around_points(values), _class_key(fields[0]))
    return Mark(stated.around_rotated(*values[:4]), _class_key(fields[0]))


def _class_key(field: str) -> str:
    """The class's number, however it is spelt, or its name where a tool wrote that instead."""
    if field[0].isalpha():
        return field
    if (value := number(field)) < 0 or not value.is_integer():
        raise ValueError(f"the class is {field}, not a whole number from 0 up")
    return str(int(value))


def _named(entries: list[Entry], names: dict[int, str], layout: Layout) -> Labels:
    """Put names in place of class numbers."""
    keys = {mark.label for entry in entries for mark in entry.marks}
    used = {int(key) for key in keys if key.isdecimal()}
    by_key = {str(key): name for key, name in _numbering(names, used, layout).items()}
    for entry in entries:
        unnamed = sum(mark.label.isdecimal() and mark.label not in by_key for mark in entry.marks)
        layout.notes.add(stated.UNNAMED, entry.origin, unnamed)
        entry.marks = [
            mark._replace(label=by_key.get(mark.label, mark.label)) for mark in entry.marks
        ]
    return Labels(entries, list(by_key.values()))


def _numbering(names: dict[int, str], used: set[int], layout: Layout) -> dict[int, str]:
    """Tools differ on whether a blank line holds a number, and on whether the first is 0."""
    known = {key: name for key, name in names.items() if name}
    if len(known) < len(names):
        packed = dict(enumerate(known.values()))
        if not used <= known.keys():
            known = packed
        elif used <= packed.keys() and any(packed[key] != known[key] for key in used):
            raise FindlingError(
                f"The list of classes for {layout.path} has blank lines, which may or may not "
                "count. Remove them, or put a name on each."
            )
    if not used <= known.keys() and {key - 1 for key in used} <= known.keys():
        layout.notes.add("Classes taken to be numbered from 1, not 0", layout.path, len(known))
        return {key + 1: name for key, name in known.items()}
    return known


def targets(sources: Iterable[Source], folder: Path) -> list[Path]:
    return [folder / _NAMES_FILE, *(_target(source, folder) for source in sources)]


def write(results: Iterable[Result], classes: Sequence[str], folder: Path) -> None:
    """Scores are left out, because YOLO's trainers refuse a sixth column."""
    with text_output(folder / _NAMES_FILE) as file:
        file.writelines(f"{name}\n" for name in classes)
    for result in results:
        boxes = result.found.boxes / np.array([result.width, result.height] * 2)
        rows = zip(result.found.labels, np.hstack([centres(boxes), sizes(boxes)]), strict=True)
        with text_output(_target(result.source, folder)) as file:
            for label, row in rows:
                print(classes.index(label), *(f"{value:.7f}" for value in row), file=file)


def _target(source: Source, folder: Path) -> Path:
    return folder / source.name.with_suffix(".txt")
