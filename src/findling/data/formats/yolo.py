"""YOLO: a text file for each picture, with rows of class, centre and size as fractions."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

import numpy as np
import yaml

from findling.core.outputs import reporting_write_errors
from findling.data import splits
from findling.data.formats import yolo_config, yolo_geometry, yolo_rows
from findling.data.formats.yolo_pairs import Pair, Pairing
from findling.data.masks import shapes
from findling.data.parsing.text import opening, opening_or_nothing, read_lines
from findling.data.reading import foreign_formats
from findling.data.reading.assign_splits import assign_splits
from findling.data.reading.diagnostics import MASKS_LOST, MISSING, UNNAMED, Diagnostics
from findling.data.reading.entries import is_usable, with_background
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import Annotation, ImageRecord, Labels, LabelSet
from findling.data.writing.records import Arrangement, ImageAnnotations, Images, text_output
from findling.errors import FindlingError

log = logging.getLogger(__name__)

NAME = "YOLO"
SUFFIXES = (".txt", ".yaml", ".yml", ".names", ".labels", ".data")

NAMES_FILE = "classes.txt"
_UNREVIEWED_FILE = ".unreviewed"
"""Lists the label files beside it that `detect` left empty, since those can bear no mark."""
_NOT_REACHED = "Label files left out because data.yaml leads to no picture of theirs"
_FROM_ONE = (
    "Lists of classes that end one short of the labels' numbers (add the last name or, if the "
    "labels count from 1, put a name such as `unused` first)"
)
_CROWDS_AS_BACKGROUND = (
    "Crowds and regions to ignore that become background, because YOLO cannot mark them (to avoid "
    "that, box their objects, or write coco)"
)
_EMPTY_PRELABELS = (
    "Empty label files, which Findling will not learn as background, though other trainers will"
)

ClassNames = tuple[tuple[int, str], ...]
SaysKeypoints = Callable[[Path], bool | None]
"""What the configuration of a label folder says of its long rows."""


def recognises(path: Path, start: bytes) -> bool:
    return yolo_rows.has_rows(start) if _is_text(path) else yolo_config.is_config(path, start)


def discover(files: Sequence[Path], locator: ImageLocator) -> list[LabelSet]:
    if configs := [file for file in files if not _is_text(file)]:
        return [LabelSet(file, partial(_read_config, file, files, locator)) for file in configs]
    whole = locator.is_folder or yolo_config.describes_folder(locator.path)
    if whole and not locator.is_folder:
        files = [file for file in locator.files if _is_text(file) and _has_rows(file)]
    if not files:
        return []
    place = yolo_config.names_file(files[0].parent, locator) or files[0].parent
    return [LabelSet(place, partial(_read_loose, locator.files if whole else files, locator))]


def _is_text(path: Path) -> bool:
    return path.name[-4:].lower() == ".txt"


def _has_rows(path: Path) -> bool:
    return yolo_rows.has_rows(opening_or_nothing(path))


def _read_config(path: Path, recognised: Sequence[Path], locator: ImageLocator) -> Labels:
    config, notes = yolo_config.read_config(path), locator.notes
    pairing = Pairing(config, notes)
    pairs = [] if locator.images else pairing.pairs()
    if locator.images or not (config.splits or pairs):
        records = _loose_records(locator.files, locator, lambda _: config.keypoints)
    else:
        records = _records(pairs, lambda _: config.keypoints, notes)
        for file in dict.fromkeys([*filter(_is_text, recognised), *pairing.text_files()]):
            notes.add(_NOT_REACHED, file, file not in pairing.reached and _has_rows(file))
        if _NOT_REACHED in notes.cases and not pairing.reached and MISSING not in notes.cases:
            raise FindlingError(
                f"No picture that {path} leads to has a label file of its name; the first label "
                f"file is {notes.first(_NOT_REACHED)}. Name their pictures' folder with --images."
            )
    return _named({tuple(config.names.items()): records}, locator)


def _read_loose(files: Sequence[Path], locator: ImageLocator) -> Labels:
    """Each label file takes its names from the nearest list, since folders may differ in theirs."""
    names_file = cache(lambda folder: yolo_config.names_file(folder, locator))
    says_keypoints = cache(lambda folder: yolo_config.says_keypoints(names_file(folder)))

    @cache
    def names_in(folder: Path) -> ClassNames:
        return tuple(yolo_config.read_names(path).items()) if (path := names_file(folder)) else ()

    groups = defaultdict(list)
    for record in _loose_records(files, locator, says_keypoints):
        groups[names_in(record.origin.parent)].append(record)
    return _named(groups, locator)


def _loose_records(
    files: Sequence[Path], locator: ImageLocator, says_keypoints: SaysKeypoints
) -> list[ImageRecord]:
    """From label files to their pictures, where no configuration says where the pictures are."""
    pairs, lists = [], []
    foreign = _foreign_folders(locator)
    for path in filter(_is_text, files):
        if foreign and path.parent in foreign and not splits.is_list(path):
            continue
        split = locator.split_of(path)
        with locator.notes.collecting():
            if splits.is_list(path) and opening(path).strip() and not _has_rows(path):
                lists.append(path)
            elif picture := locator.locate(path.stem, path, split):
                pairs.append(Pair(picture, path, split))
            elif _has_rows(path):
                locator.notes.add(MISSING, path)
    return assign_splits(_records(pairs, says_keypoints, locator.notes), lists, locator.notes)


def _foreign_folders(locator: ImageLocator) -> set[Path]:
    """Those with another format's rows and none of YOLO's, as the originals of converted labels."""
    others = locator.unrecognised_with(".txt")
    folders = {at.parent for at in others if foreign_formats.identify(at, opening_or_nothing(at))}
    owners = {(at.parent, name) for at, name in locator.recognised.items() if _is_text(at)}
    folders |= {folder for folder, _ in owners}
    return folders - {folder for folder, name in owners if name == NAME}


def _records(
    pairs: Sequence[Pair], says_keypoints: SaysKeypoints, notes: Diagnostics
) -> list[ImageRecord]:
    stated = [says_keypoints(pair.label_file.parent) for pair in pairs]
    unstated = (pair.label_file for pair, says in zip(pairs, stated, strict=True) if says is None)
    inferred, records = yolo_rows.keypoint_folders(unstated, notes), []
    unreviewed_in = cache(_unreviewed_in)
    for (picture, path, split), says in zip(pairs, stated, strict=True):
        with notes.collecting():
            keypoints = says or bool(inferred and path.parent in inferred)
            anns = yolo_rows.read_annotations(path, keypoints, notes)
            unreviewed = not anns and _quoted(path) in unreviewed_in(path.parent)
            if is_usable(anns, path, notes, unreviewed=unreviewed):
                records.append(ImageRecord(picture, path, anns, fractions=True, split=split))
    _check_box_layout(records, notes)
    return records


def _check_box_layout(records: Sequence[ImageRecord], notes: Diagnostics) -> None:
    """Scripts that write YOLO files sometimes put corners where centre and size belong."""
    anns = [ann for record in records for ann in record.annotations if ann.mask is None]
    first, second = np.hsplit(np.reshape([ann.box for ann in anns], (-1, 4)), 2)
    stated = np.hstack([(first + second) / 2, second - first]).round(9)
    if all(ann.score is not None for ann in anns):
        stated = np.column_stack([stated, [ann.score for ann in anns]])
    if meaning := yolo_geometry.other_box_layout(stated):
        notes.refuse(
            f"The rows in {records[0].origin.parent} seem to give {meaning}, since as YOLO's "
            "centre and size many boxes overshoot their picture. Write class, centre and "
            "size or, if they are that already, clip them to their pictures."
        )


def _named(groups: dict[ClassNames, list[ImageRecord]], locator: ImageLocator) -> Labels:
    """The labels, with each group's own names in place of its class numbers."""
    records, classes = Labels.join(
        [_rename(own, dict(key), locator) for key, own in groups.items()]
    )
    return with_background(records, locator.path, locator.notes, classes)


def _rename(records: list[ImageRecord], names: dict[int, str], locator: ImageLocator) -> Labels:
    keys = {ann.label for record in records for ann in record.annotations}
    used = {int(key) for key in keys if key.isdecimal()}
    by_key = {str(key): name for key, name in _numbering(names, used, locator).items()}
    unnamed = {str(key) for key in used} - by_key.keys()
    for record in records:
        if unnamed:
            count = sum(ann.label in unnamed for ann in record.annotations)
            locator.notes.add(UNNAMED, record.origin, count)
        record.annotations = [
            Annotation(box, by_key.get(key, key), False, False, mask)
            for box, key, _, _, mask, *_ in record.annotations
        ]
    return Labels(records, list(by_key.values()))


def _numbering(names: dict[int, str], used: set[int], locator: ImageLocator) -> dict[int, str]:
    """Tools differ on whether a blank line holds a number. The first number is always 0."""
    known = {key: name for key, name in names.items() if name}
    if len(known) < len(names):
        packed = dict(enumerate(known.values()))
        if not used <= known.keys():
            known = packed
        elif used <= packed.keys() and any(packed[key] != known[key] for key in used):
            raise FindlingError(
                f"The list of classes for {locator.path} has blank lines, which may or may not "
                "count. Remove them, or put a name on each."
            )
    if not used <= known.keys() and {key - 1 for key in used} <= known.keys():
        locator.notes.add(_FROM_ONE, locator.path)
    return known


def write(images: Images, classes: Sequence[str], folder: Path, notes: Diagnostics) -> None:
    """Scores are left out, because YOLO's trainers refuse a sixth column."""
    with text_output(folder / NAMES_FILE) as file:
        file.writelines(f"{name}\n" for name in classes)
    keys = {name: key for key, name in enumerate(classes)}
    for image in images:
        path = folder / image.source.name.with_suffix(".txt")
        if image.is_unreviewed:
            _list_as_unreviewed(path)
            notes.add(_EMPTY_PRELABELS, image.source.path)
        with text_output(path) as file:
            for label, values in _rows(image, notes):
                scaled = (v / (image.width, image.height)[at % 2] for at, v in enumerate(values))
                print(keys[label], *(f"{value:.7f}" for value in scaled), file=file)


def _list_as_unreviewed(label_file: Path) -> None:
    listing = label_file.with_name(_UNREVIEWED_FILE)
    with reporting_write_errors(listing):
        listing.parent.mkdir(parents=True, exist_ok=True)
        with listing.open("a", encoding="utf-8") as file:
            print(_quoted(label_file), file=file)


def _unreviewed_in(folder: Path) -> set[str]:
    listing = folder / _UNREVIEWED_FILE
    return set(read_lines(listing)) if listing.is_file() else set()


def _quoted(label_file: Path) -> str:
    """A name as one line of plain text, whatever bytes it has."""
    return quote(os.fsencode(label_file.name))


def _rows(image: ImageAnnotations, notes: Diagnostics) -> Iterator[tuple[str, Sequence[float]]]:
    """All polygons or all boxes, since trainers misread a file that has both."""
    picture, size = image.source.path, (image.width, image.height)
    anns = [ann for ann in image.annotations if not ann.crowd]
    notes.add(_CROWDS_AS_BACKGROUND, picture, len(image.annotations) - len(anns))
    notes.add("Difficult objects written as plain ones", picture, sum(a.difficult for a in anns))
    rings = [ring for a in anns if (ring := shapes.ToolShapes.of(a, *size).lone_ring) is not None]
    for at, ann in enumerate(anns):
        if len(rings) == len(anns):
            yield ann.label, rings[at].clip(0, size).ravel().tolist()
        else:
            notes.add(MASKS_LOST, picture, ann.mask is not None)
            x1, y1, x2, y2 = ann.box
            yield ann.label, ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)


def _data_yaml(images: Sequence[ImageAnnotations], classes: Sequence[str]) -> dict[str, str]:
    """Ultralytics refuses a file without both `train` and `val`."""
    own = {image.split or "train": f"images/{image.split or ''}".rstrip("/") for image in images}
    places = {"train": None, "val": own.get("train") or own.get("test")} | own
    if "val" not in own:
        log.warning(
            "There is no val split, so `val:` in data.yaml names the pictures in %s. Point it at "
            "pictures of their own before you trust another trainer's validation scores.",
            places["val"],
        )
    fields = places | {"nc": len(classes), "names": list(classes)}
    return {"data.yaml": yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)}


ARRANGEMENT = Arrangement("labels", "images", True, _data_yaml)
