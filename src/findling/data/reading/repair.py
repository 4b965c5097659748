"""From labels as stated to samples that every method can trust, whatever the format.

The boxes of all the pictures are repaired together, as one array.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, pairwise

import numpy as np

from findling.arrays import Doubles, Flags, Ints, Names
from findling.core.boxes import areas
from findling.data.masks.mask import Mask, Placement
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.placing import place
from findling.data.reading.records import Annotation, ImageRecord
from findling.data.sample import Sample
from findling.errors import FindlingError

MAX_NAME_LENGTH = 256

# Rounding, and tools that count pixels from 0 where VOC counts from 1, are not worth a message.
_SLACK = 1.001
_MAX_STRAYS = 0.2
_MOSTLY_OUTSIDE = "Boxes that lie mostly outside their picture"
_GAPS = re.compile(r"[\s\x00-\x1f\ufeff\ufffe\uffff\ud800-\udfff]+")


def build_samples(
    entries: Sequence[ImageRecord], declared: Iterable[str], notes: Diagnostics
) -> tuple[tuple[Sample, ...], tuple[str, ...]]:
    """The samples and their classes, checked against the pictures and repaired where possible."""
    placed = list(_placed(entries, notes))
    entries, placements = [entry for entry, _ in placed], [placement for _, placement in placed]
    marks = [mark for entry in entries for mark in entry.marks]
    owners = np.repeat(np.arange(len(entries)), [len(entry.marks) for entry in entries])
    fields = zip(*marks, strict=True) if marks else [()] * len(Annotation._fields)
    corners, spellings, *flags, masks, _, _, shares = fields
    difficult, crowd = (np.array(column, np.bool_) for column in flags)
    stated = np.fromiter(chain.from_iterable(corners), np.float64).reshape(-1, 4)
    names, codes = _class_codes(spellings, entries, owners)

    ledger = _Ledger(entries, owners, notes)
    _check_units(stated, ledger)
    boxes, keep = _repaired(stated, placements, ledger)
    repeated = _repeats(np.column_stack([owners, 2 * codes + crowd, boxes]))
    ledger.count("Repeated boxes left out", keep & repeated)
    keep &= ~repeated

    boxes, labels, difficult, crowd = boxes[keep], names[codes[keep]], difficult[keep], crowd[keep]
    masks = tuple(compress(masks, keep.tolist())) if any(masks) else ()
    visible = np.array(shares)[keep] if min(shares, default=1) < 1 else None
    starts = np.searchsorted(owners[keep], np.arange(len(entries) + 1)).tolist()
    samples = []
    for (entry, placement), (start, end) in zip(placed, pairwise(starts), strict=True):
        own = slice(start, end)
        columns = boxes[own], labels[own], difficult[own], crowd[own], entry.split
        moved = _placed_masks(masks[own], placement) if masks else ()
        seen = None if visible is None else visible[own]
        picture = entry.picture, placement.width, placement.height
        samples.append(Sample(*picture, *columns, moved, seen, entry.tracked, entry.origin))
    used = sorted(names[np.bincount(codes[keep], minlength=len(names)) > 0].tolist())
    _note_cases(used, notes)
    return tuple(samples), tuple(dict.fromkeys([*filter(None, map(tidy_name, declared)), *used]))


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", _GAPS.sub(" ", name).strip())


class _Ledger:
    """Says which picture and label file each box is from."""

    def __init__(self, entries: Sequence[ImageRecord], owners: Ints, notes: Diagnostics) -> None:
        self.entries, self.owners, self.notes = entries, owners, notes

    def count(self, kind: str, which: Flags) -> None:
        for owner, count in zip(*np.unique(self.owners[which], return_counts=True), strict=True):
            entry = self.entries[owner]
            self.notes.add(kind, f"{entry.picture.name} in {entry.origin}", int(count))


def _placed(
    entries: Iterable[ImageRecord], notes: Diagnostics
) -> Iterator[tuple[ImageRecord, Placement]]:
    for entry in entries:
        try:
            yield entry, place(entry, notes)
        except FindlingError as fault:
            notes.refuse(fault)


def _class_codes(
    spellings: Sequence[str], entries: Sequence[ImageRecord], owners: Ints
) -> tuple[Names, Ints]:
    """The names of the classes, and each box's place among them."""
    names: dict[str, int] = {}
    code_of = {}
    for spelling in dict.fromkeys(spellings):
        if not 0 < len(name := tidy_name(spelling)) <= MAX_NAME_LENGTH:
            raise FindlingError(
                f"{entries[owners[spellings.index(spelling)]].origin} has a class named "
                f"{spelling!r:.40}. Give it a name of 1 to {MAX_NAME_LENGTH} characters."
            )
        code_of[spelling] = names.setdefault(name, len(names))
    return np.array(list(names), np.str_), np.fromiter(map(code_of.get, spellings), np.intp)


def _check_units(stated: Doubles, ledger: _Ledger) -> None:
    in_pixels = ~np.array([entry.fractions for entry in ledger.entries], np.bool_)[ledger.owners]
    if in_pixels.any() and (stated[in_pixels] <= 2).all():
        origin = ledger.entries[ledger.owners[in_pixels.argmax()]].origin
        ledger.notes.refuse(
            FindlingError(
                f"{origin}: every box lies within 2 pixels of the corner, so the numbers "
                "look like fractions. Multiply them by the picture's width and height."
            )
        )
    else:
        tiny = in_pixels & (abs(stated) <= 1).all(axis=1) & (areas(stated) > 0)
        ledger.count("Boxes within the first pixel, whose numbers may be fractions", tiny)


def _repaired(
    stated: Doubles, placements: Sequence[Placement], ledger: _Ledger
) -> tuple[Doubles, Flags]:
    """The boxes on their upright pictures, and which of them are worth keeping."""
    first, second = stated[:, :2], stated[:, 2:]
    backwards = np.logical_or(*(first > second).T)
    ledger.count("Boxes whose corners were put in order", backwards)
    whole = _moved(
        np.hstack([np.minimum(first, second), np.maximum(first, second)]), placements, ledger.owners
    )
    limits = np.array([placement[:2] * 2 for placement in placements]).reshape(-1, 4)
    boxes = np.clip(whole, 0, limits[ledger.owners])
    keep = areas(boxes) > 0
    ledger.count(_MOSTLY_OUTSIDE, strays := areas(boxes) < areas(whole) / 2)
    ledger.count("Boxes clipped to their picture", keep & (abs(boxes - whole) > _SLACK).any(axis=1))
    ledger.count("Boxes left out because they cover none of their picture", ~keep)
    if strays.sum() > max(2, _MAX_STRAYS * len(boxes)):
        ledger.notes.refuse(
            FindlingError(
                f"{strays.sum()} of {len(boxes)} boxes lie mostly outside their picture, the "
                f"first on {ledger.notes.first(_MOSTLY_OUTSIDE)}. Use the pictures that were "
                "labelled, at that size."
            )
        )
    return boxes, keep


def _moved(boxes: Doubles, placements: Sequence[Placement], owners: Ints) -> Doubles:
    scales = np.array([placement.scale * 2 for placement in placements]).reshape(-1, 4)
    moved: Doubles = boxes * scales[owners]
    for owner, placement in enumerate(placements):
        if any(placement.orientation):
            own = slice(*np.searchsorted(owners, [owner, owner + 1]))
            moved[own] = placement.move(boxes[own])
    return moved


def _repeats(rows: Doubles) -> Flags:
    """The rows that equal an earlier one."""
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")
    repeated = np.ones(len(rows), np.bool_)
    repeated[np.unique(whole_rows.ravel(), return_index=True)[1]] = False
    return repeated


def _placed_masks(masks: tuple[Mask | None, ...], placement: Placement) -> tuple[Mask | None, ...]:
    if not any(masks):
        return ()
    if placement == Placement(placement.width, placement.height):
        return masks
    return tuple(mask and mask.placed(placement) for mask in masks)


def _note_cases(names: Iterable[str], notes: Diagnostics) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            notes.add("Classes kept apart though only their case differs", f"{other}, {name}")
