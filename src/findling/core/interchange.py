"""Detections to and from the record of the supervision library."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from findling.arrays import Bytes, Ints, Names
from findling.core.boxes import sizes
from findling.core.masks import MaskPatch, recut
from findling.errors import FindlingError, unknown_name

if TYPE_CHECKING:
    import supervision

Classes: TypeAlias = Sequence[str] | Mapping[int, str]

_NAMES, _EXTRAS = "class_name", ("parts", "visibility")
_MAX_SIDE = 256


def to_supervision(
    columns: Mapping[str, NDArray[Any]], classes: Classes, size: tuple[int, int] | None
) -> "supervision.Detections":
    """The record for the `columns` of a `Detections`."""
    try:
        import supervision
    except ImportError as error:
        raise FindlingError("This needs supervision. Run `pip install supervision`.") from error

    boxes, labels, masks = columns["boxes"], columns["labels"], None
    if columns["masks"].shape[1]:
        if size is None:
            raise FindlingError("Masks need the picture's size. Add size=(width, height).")
        masks = np.zeros((len(boxes), size[1], size[0]), np.bool_)
        for mask, levels, box in zip(masks, columns["masks"], boxes, strict=True):
            rows, cols, foreground = MaskPatch.of(levels, box, *size)
            mask[rows, cols] = foreground
    extras = {name: columns[name].copy() for name in _EXTRAS if columns["parts"].shape[1]}
    return supervision.Detections(
        xyxy=boxes.copy(),
        mask=masks,
        confidence=columns["scores"].copy(),
        class_id=_numbers(labels, classes),
        data={_NAMES: labels.copy(), **extras},
    )


def from_supervision(theirs: "supervision.Detections", classes: Classes) -> dict[str, NDArray[Any]]:
    """The columns of a `Detections`."""
    if not hasattr(theirs, "xyxy"):
        raise FindlingError(f"Give supervision's Detections, not {type(theirs).__name__}.")
    scores = np.ones(len(theirs)) if theirs.confidence is None else theirs.confidence
    if not ((scores >= 0) & (scores <= 1)).all():
        raise FindlingError("Some confidences are not from 0 to 1, as scores are. Rescale them.")
    labels = _labels(theirs, classes)
    columns: dict[str, NDArray[Any]] = {"boxes": theirs.xyxy, "scores": scores, "labels": labels}
    if all(name in theirs.data for name in _EXTRAS):
        columns |= {name: np.asarray(theirs.data[name]) for name in _EXTRAS}
    if theirs.mask is not None and len(theirs):
        columns["masks"] = _box_masks(theirs)
    return {name: np.array(column) for name, column in columns.items()}


def _by_number(classes: Classes) -> Mapping[int, str]:
    """Other detectors give their names as a dictionary, whose numbers may have gaps."""
    if isinstance(classes, Mapping):
        return classes
    return dict(enumerate([classes] if isinstance(classes, str) else classes))


def _numbers(labels: Names, classes: Classes) -> Ints:
    numbers = {name: number for number, name in _by_number(classes).items()}
    if unknown := sorted(set(labels.tolist()) - numbers.keys()):
        raise unknown_name("class", unknown[0], list(numbers))
    return np.array([numbers[label] for label in labels.tolist()], int)


def _labels(theirs: "supervision.Detections", classes: Classes) -> Names:
    numbers, names = theirs.class_id, _by_number(classes)
    if numbers is not None and names:
        if unknown := set(numbers.tolist()) - names.keys():
            raise FindlingError(
                f"The class_id {min(unknown)} has no name: there are {len(names)} classes. "
                "Name them all, in the order of their numbers from 0 or in a dictionary."
            )
        return np.array([names[number] for number in numbers.tolist()], np.str_)
    nameless = ["object"] * len(theirs) if numbers is None else numbers
    return np.asarray(theirs.data.get(_NAMES, nameless), np.str_)


def _box_masks(theirs: "supervision.Detections") -> Bytes:
    """Each mask stretched over its box. With two cells to a pixel, it converts back exactly."""
    assert theirs.mask is not None
    boxes = theirs.xyxy.astype(np.float64)
    side = int(np.clip(np.ceil(2 * sizes(boxes).max()), 1, _MAX_SIDE))
    masks = np.empty((len(boxes), side, side), np.uint8)
    for row, box in enumerate(boxes):
        left, top = np.floor(box[:2]).clip(0).astype(int)
        right, bottom = np.ceil(box[2:]).clip(0).astype(int)
        levels = np.asarray(theirs.mask[row], np.bool_)[top:bottom, left:right] * np.uint8(255)
        region = np.array([left, top, left + levels.shape[1], top + levels.shape[0]], float)
        masks[row] = recut(levels, region, box, side)
    return masks
