"""The layers that turn a network's last maps into boxes and scores."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from findling.arrays import Reals
from findling.neural.darknet.cfg import Section
from findling.neural.darknet.layers import MAX_CHANNELS
from findling.neural.darknet.onnx_builder import Value
from findling.neural.inference.yolo_decode import decode_grid, decode_regions

_MAX_BOXES = 2**22
_MAX_ANCHORS = 1000


class HeadOutput(NamedTuple):
    """A head's (N, 4) boxes in pixels of the input, and its (N, classes) scores."""

    boxes: Value
    scores: Value


def detection(section: Section, x: Value, size: tuple[int, int]) -> HeadOutput:
    """YOLO v1 gives three blocks: all class scores, all confidences and all boxes."""
    section.integer("coords", 4, 4, 1)
    side = section.integer("side", 1, MAX_CHANNELS, 7)
    count = section.integer("num", 1, _MAX_ANCHORS, 1)
    classes = section.integer("classes", 1, MAX_CHANNELS, 1)
    cell_count = side * side
    if (given := math.prod(x.shape)) != (needed := cell_count * (classes + 5 * count)):
        raise section.error(
            f"it needs side x side x (classes + 5 x num) = {needed} numbers, but the layer "
            f"before gives {given}. Correct `output` there, or `classes` here."
        )
    flat, first, second = x.reshape(-1), cell_count * classes, cell_count * (classes + count)
    class_scores = flat[..., :first].reshape(cell_count, 1, classes)
    confidences = flat[..., first:second].reshape(cell_count, count, 1)
    boxes = flat[..., second:].reshape(cell_count, count, 4)
    if section.flag("softmax"):
        class_scores = class_scores.softmax(-1)
    if not section.flag("sqrt"):
        boxes = boxes[..., :2].join(-1, boxes[..., 2:].apply("Relu").apply("Sqrt"))
    cells = _cells(section, side, side, count)
    decoded = decode_grid(boxes, confidences, class_scores, cells, side)
    return _in_pixels(*decoded, np.divide(size, side))


def region(section: Section, x: Value, size: tuple[int, int]) -> HeadOutput:
    """YOLO v2, whose anchors are in cells."""
    section.integer("coords", 4, 4, 4)
    section.flag("sqrt")  # Darknet reads it here, and never uses it.
    anchors = _anchors(section)
    raw, cells = _predictors(section, x, len(anchors))
    decoded = decode_regions(raw, cells, anchors, exclusive=section.flag("softmax"))
    return _in_pixels(*decoded, np.divide(size, x.shape[:1:-1]))


def yolo(section: Section, x: Value, size: tuple[int, int]) -> HeadOutput:
    """YOLO v3 and later, whose heads each take some of a list of anchors in pixels."""
    cell = np.divide(size, x.shape[:1:-1])
    anchors = _anchors(section) / cell
    if "mask" in section.options:
        anchors = anchors[section.integers("mask", 0, len(anchors) - 1)]
    raw, cells = _predictors(section, x, len(anchors))
    if section.flag("new_coords"):  # The layer before has applied the logistic function.
        roots = raw[..., 2:4]
        centres, sizes = raw[..., 0:2] + cells, roots * roots * (4 * anchors)
        scores = raw[..., 4:5] * raw[..., 5:]
    else:
        centres, sizes, scores = decode_regions(raw, cells, anchors, exclusive=False)
    if (scale := section.number("scale_x_y", 1)) != 1:
        centres = (centres - (cells + 0.5)) * scale + (cells + 0.5)
    return _in_pixels(centres, sizes, scores, cell)


HEADS: dict[str, Callable[[Section, Value, tuple[int, int]], HeadOutput]] = {
    "detection": detection,
    "region": region,
    "yolo": yolo,
}


def check_box_count(section: Section, count: int) -> None:
    if count > _MAX_BOXES:
        raise section.error(f"it is over the limit of {_MAX_BOXES:,} boxes. Use a smaller input.")


def _anchors(section: Section) -> Reals:
    count, sides = section.integer("num", 1, _MAX_ANCHORS, 1), section.numbers("anchors")
    if len(sides) != 2 * count or min(sides) < 0:
        raise section.error(
            f"num={count} needs {2 * count} positive numbers in `anchors`, which has {len(sides)}. "
            "Give a width and a height for each, as in 1.5,2.5."
        )
    return np.reshape(sides, (count, 2))


def _predictors(section: Section, x: Value, count: int) -> tuple[Value, Reals]:
    """The maps as (cell, anchor, 5 + classes), and the cells."""
    _, channels, rows, cols = x.shape
    classes = section.integer("classes", 1, MAX_CHANNELS, 20)
    if channels != (needed := count * (5 + classes)):
        raise section.error(
            f"{count} anchors and {classes} classes need filters={needed} in the layer before, "
            f"which gives {channels}. Correct `filters` there, or `classes` here."
        )
    raw = x.permute(0, 2, 3, 1).reshape(rows * cols, count, 5 + classes)
    return raw, _cells(section, rows, cols, count)


def _cells(section: Section, rows: int, cols: int, count: int) -> Reals:
    check_box_count(section, rows * cols * count)
    return np.stack(np.meshgrid(np.arange(cols), np.arange(rows)), -1).reshape(-1, 1, 2) * 1.0


def _in_pixels(centres: Value, sizes: Value, scores: Value, cell: Reals) -> HeadOutput:
    middles, halves = centres * cell, sizes * (cell / 2)
    corners = (middles - halves).join(-1, middles + halves)
    return HeadOutput(corners.reshape(-1, 4), scores.reshape(-1, scores.shape[-1]))
