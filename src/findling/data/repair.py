"""From labels as stated to samples that every method can trust, whatever the format."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from findling.core.arrays import Doubles, Flags
from findling.core.boxes import areas, clip
from findling.core.errors import FindlingError
from findling.data.dataset import Dataset, Sample
from findling.data.labels import Entry, Notes
from findling.media.pictures import Header, read_header

# Rounding, and tools that count pixels from 0 where VOC counts from 1, are not worth a message.
_SLACK = 1.001
_MOST_STRAYS = 0.2
_MOSTLY_OUTSIDE = "Boxes that lie mostly outside their picture"


def build_dataset(entries: Sequence[Entry], declared: Iterable[str], notes: Notes) -> Dataset:
    """Check the entries against their pictures, and repair what has only one reading."""
    _check_units(entries)
    samples = tuple(_sample(entry, notes) for entry in entries)
    strays, total = notes.counts[_MOSTLY_OUTSIDE], sum(len(entry.marks) for entry in entries)
    if strays > max(2, _MOST_STRAYS * total):
        raise FindlingError(
            f"{strays} of {total} boxes lie mostly outside their picture, the first on "
            f"{notes.examples[_MOSTLY_OUTSIDE]}. Use the pictures that were labelled, at that size."
        )
    used = sorted({name for sample in samples for name in sample.labels.tolist()})
    classes = tuple(dict.fromkeys([*map(tidy_name, declared), *used]))
    spellings: dict[str, str] = {}
    for name in used:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            notes.add("Classes kept apart though only their case differs", f"{other}, {name}")
    return Dataset(samples, classes)


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _check_units(entries: Sequence[Entry]) -> None:
    boxed = [entry for entry in entries if entry.marks and not entry.fractions]
    if boxed and all(max(mark.box) <= 2 for entry in boxed for mark in entry.marks):
        raise FindlingError(
            f"{boxed[0].origin}: every box lies within 2 pixels of the corner, so the numbers "
            "look like fractions. Multiply them by the picture's width and height."
        )


def _sample(entry: Entry, notes: Notes) -> Sample:
    header = read_header(entry.picture)
    where = f"{entry.picture.name} in {entry.origin}"
    labels = np.array([tidy_name(mark.label) for mark in entry.marks], np.str_)
    difficult = np.array([mark.difficult for mark in entry.marks], np.bool_)
    crowd = np.array([mark.crowd for mark in entry.marks], np.bool_)
    stated = np.array([mark.box for mark in entry.marks], np.float64).reshape(-1, 4)

    def count(kind: str, which: Flags) -> None:
        notes.add(kind, where, int(np.count_nonzero(which)))

    ordered = np.sort(stated.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    count("Boxes whose corners were put in order", (ordered != stated).any(axis=1))
    whole = _on_upright_picture(ordered, entry, header, notes) if len(stated) else stated
    boxes = np.asarray(clip(whole, header.width, header.height), np.float64)
    keep = areas(boxes) > 0
    count(_MOSTLY_OUTSIDE, areas(boxes) < areas(whole) / 2)
    count("Boxes clipped to their picture", keep & (abs(boxes - whole) > _SLACK).any(axis=1))
    count("Boxes left out because they cover none of their picture", ~keep)
    repeated = _repeats(zip(map(tuple, ordered.tolist()), labels.tolist(), crowd, strict=True))
    count("Repeated boxes left out", keep & repeated)
    keep &= ~repeated
    columns = boxes[keep], labels[keep], difficult[keep], crowd[keep]
    return Sample(entry.picture, header.width, header.height, *columns, entry.split)


def _repeats(items: Iterable[object]) -> Flags:
    first: dict[object, int] = {}
    return np.array([first.setdefault(item, at) != at for at, item in enumerate(items)], np.bool_)


def _on_upright_picture(boxes: Doubles, entry: Entry, header: Header, notes: Notes) -> Doubles:
    """Boxes refer to the upright picture, unless their stated size shows otherwise."""
    upright = header.width, header.height
    if entry.fractions:
        return boxes * np.array(upright * 2, np.float64)
    if entry.size is None or entry.size == upright:
        return boxes
    for turned in (False, True):
        size = header.orientation.turn_size(*upright) if turned else upright
        if not _same_shape(entry.size, size):
            continue
        if entry.size != size:
            notes.add("Pictures whose boxes were rescaled from the stated size", entry.picture)
            boxes = boxes * np.tile(np.divide(size, entry.size), 2)
        if turned:
            notes.add("Pictures whose boxes were turned upright with them", entry.picture)
            boxes = header.orientation.turn_boxes(boxes, *upright)
        return boxes
    raise FindlingError(
        f"{entry.origin} says that {entry.picture} is {entry.size[0]:g} x {entry.size[1]:g}, but "
        f"it is {header.width} x {header.height}. Use the picture that was labelled or, if the "
        "boxes fit this one, correct the stated size."
    )


def _same_shape(first: tuple[float, float], second: tuple[float, float]) -> bool:
    """Whether one size is the other rescaled, give or take a pixel of the smaller."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)
