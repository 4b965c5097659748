"""Recognising a data set's format and reading it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from findling.core.errors import FindlingError
from findling.data import coco, voc, yolo
from findling.data.dataset import Dataset
from findling.data.labels import Entry, Labels, LabelSet, Notes
from findling.data.layout import MISSING, UNLABELLED, Layout
from findling.data.repair import build_dataset
from findling.data.splits import splits_meant
from findling.media.sources import is_picture

_FORMATS = {"COCO": coco.discover, "VOC": voc.discover, "YOLO": yolo.discover}


def read_dataset(
    path: str | os.PathLike[str],
    *,
    split: str | None = None,
    images: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Read a label file, or a folder of labels and pictures, in whichever format it is.

    Repairs, and whatever is left out, are counted and logged as warnings.

    Args:
        split: the only split to read. By default all are, and each sample says which it is in.
        images: the folder of the pictures, where they are not beside the labels.
    """
    if not Path(path).exists():
        raise FindlingError(f"There is no label file or folder at {path}. Check the path.")
    if images is not None and not Path(images).is_dir():
        raise FindlingError(f"There is no folder of pictures at {images}. Check the path.")
    layout = Layout(Path(path), None if images is None else Path(images))
    wanted = splits_meant(split) if split else None
    entries, classes = Labels.join([labels.read() for labels in _label_sets(layout, wanted)])
    _check_pictures(entries, layout)
    if layout.path.is_dir() and not wanted and UNLABELLED not in layout.notes.counts:
        _count_unlabelled(entries, layout.notes)
    if wanted:
        entries = _only(wanted, entries, layout.path)
    dataset = build_dataset(entries, classes, layout.notes)
    layout.notes.report()
    return dataset


def _label_sets(layout: Layout, wanted: set[str] | None) -> list[LabelSet]:
    found = [labels for discover in _FORMATS.values() for labels in discover(layout)]
    if not found:
        raise FindlingError(
            f"Found no labels in {layout.path}. Name a label file, or the folder that holds both "
            f"labels and pictures, in one of these formats: {', '.join(_FORMATS)}."
        )
    if wanted:
        found = [labels for labels in found if labels.split in wanted] or found
    splits = {labels.split for labels in found} - {None}
    if len(found) > max(len(splits), 1):
        listing = "".join(f"\n  {labels.description}" for labels in found)
        raise FindlingError(
            f"{layout.path} holds several sets of labels that are not the splits of one data set. "
            f"Name one of them:{listing}"
        )
    return found


def _check_pictures(entries: Sequence[Entry], layout: Layout) -> None:
    if not entries and MISSING in layout.notes.examples:
        raise FindlingError(
            f"None of the labelled pictures is in {layout.images or layout.top}; the first is "
            f"{layout.notes.examples[MISSING]}. Name their folder with --images."
        )
    if not entries:
        raise FindlingError(f"{layout.path} labels no pictures. Export the labels again.")
    seen: dict[tuple[Path, str | None], Entry] = {}
    for entry in entries:
        if (other := seen.setdefault((entry.picture, entry.split), entry)) is not entry:
            origins = " and ".join(map(str, dict.fromkeys([other.origin, entry.origin])))
            raise FindlingError(
                f"{entry.picture} is labelled twice, in {origins}. Name one set of labels, or "
                "remove one of the two."
            )


def _count_unlabelled(entries: Sequence[Entry], notes: Notes) -> None:
    labelled = {entry.picture for entry in entries}
    for folder in sorted({picture.parent for picture in labelled}):
        for file in sorted(set(folder.iterdir()) - labelled):
            if is_picture(file) and not file.name.startswith("."):
                notes.add(UNLABELLED, file)


def _only(wanted: set[str], entries: Sequence[Entry], path: Path) -> list[Entry]:
    if chosen := [entry for entry in entries if entry.split in wanted]:
        # Splits that were asked for together are one, which nothing narrows again.
        return chosen if len(wanted) == 1 else [replace(entry, split=None) for entry in chosen]
    present = sorted({entry.split for entry in entries if entry.split})
    remedy = f"Choose from: {', '.join(present)}." if present else "It has none: leave out --split."
    raise FindlingError(f"{path} has no split named {' or '.join(sorted(wanted))}. {remedy}")
