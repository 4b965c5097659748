"""Overlaps among very many boxes: greedy non-maximum suppression, and clashes with others."""

import numpy as np

from findling.arrays import Flags, Floats, Ints, Reals
from findling.core.boxes import sizes
from findling.core.detections import Detections
from findling.runtime.kernels.jit import inline, kernel

_END = -1
_FEW = 100  # Comparing all pairs of so many is quicker than laying a grid.
_ONE_SQUARE = np.array([0, 0, 1, 1], np.int32)


def survivors(
    boxes: Reals,
    most_iou: float = 1.0,
    most_covered: float = 1.0,
    allies: Ints | None = None,
    of_smaller: bool = False,
) -> Flags:
    """Which of `boxes`, given best first, no earlier survivor suppresses.

    A box is suppressed when its IoU with a survivor exceeds `most_iou`, or when the share of its
    own area inside one exceeds `most_covered`. Boxes with equal `allies` spare each other.
    With `of_smaller`, that share is of the smaller of the two boxes.
    """
    if len(boxes) < 2:
        return np.ones(len(boxes), bool)
    boxes = np.ascontiguousarray(boxes, np.float32)
    squares = _squares(boxes) if len(boxes) > _FEW else np.tile(_ONE_SQUARE, (len(boxes), 1))
    cols, rows = squares[:, 2:].max(axis=0)
    heads = np.full((rows, cols), _END, np.int64)
    entries = np.empty(((squares[:, 2:] - squares[:, :2]).prod(axis=1).sum(), 2), np.int64)
    kept = np.zeros(len(boxes), bool)
    allies = np.arange(len(boxes)) if allies is None else allies
    limits = float(most_iou), float(most_covered)
    _sweep(boxes, allies, squares, heads, entries, *limits, of_smaller, kept)
    return kept


def _squares(boxes: Floats) -> Ints:
    """Where each lies on a grid of about one box a square, which keeps the work linear."""
    shifted = boxes - np.tile(boxes[:, :2].min(axis=0), 2)
    square = max(np.median(sizes(boxes)), shifted.max() / np.sqrt(len(boxes)), 1.0)
    squares: Ints = (shifted / square).astype(np.int32) + _ONE_SQUARE
    return squares


def class_survivors(boxes: Reals, classes: Ints, most_iou: float, most_covered: float) -> Flags:
    """The `survivors` of each class among its own boxes."""
    kept = np.zeros(len(boxes), bool)
    for kind in np.unique(classes):
        own = classes == kind
        kept[own] = survivors(boxes[own], most_iou, most_covered)
    return kept


def demote_rivals(found: Detections, most_iou: float, threshold: float) -> Detections:
    """An object's other labels fall below the threshold, but stay in the ranked list."""
    _, classes = np.unique(found.labels, return_inverse=True)
    demoted = ~survivors(found.boxes, most_iou, allies=classes)
    found.scores[demoted] *= threshold * (1 - 1e-6)
    return found.best_first()


def clashes(boxes: Reals, others: Reals, most_iou: float = 1.0, most_covered: float = 1.0) -> Flags:
    """Which of `boxes` one of the `others` would suppress."""
    joined = np.concatenate([others, boxes], dtype=np.float32)
    return _clashes(joined, len(others), float(most_iou), float(most_covered))


@kernel
def _clashes(boxes: Floats, others: int, most_iou: float, most_covered: float) -> Flags:
    found = np.zeros(len(boxes) - others, np.bool_)
    for box in range(len(found)):
        for other in range(others):
            found[box] |= _suppresses(boxes, other, others + box, most_iou, most_covered)
    return found


@kernel
def _sweep(
    boxes: Floats,
    allies: Ints,
    squares: Ints,
    heads: Ints,
    entries: Ints,
    most_iou: float,
    most_covered: float,
    of_smaller: bool,
    kept: Flags,
) -> None:
    """For each square, `heads` starts a linked list in `entries` of the survivors on it."""
    used = 0
    for box in range(len(boxes)):
        left, top, right, bottom = squares[box]
        alive = True
        for square in range((bottom - top) * (right - left)):
            entry = heads[top + square // (right - left), left + square % (right - left)]
            while alive and entry != _END:
                other, entry = entries[entry, 0], entries[entry, 1]
                if allies[other] != allies[box]:
                    alive = not _suppresses(boxes, other, box, most_iou, most_covered)
                    if alive and of_smaller:
                        alive = not _suppresses(boxes, box, other, most_iou, most_covered)
            if not alive:
                break
        kept[box] = alive
        for y in range(top, bottom if alive else top):
            for x in range(left, right):
                entries[used, 0], entries[used, 1] = box, heads[y, x]
                heads[y, x] = used
                used += 1


@inline
def _suppresses(boxes: Floats, a: int, b: int, most_iou: float, most_covered: float) -> bool:
    width = min(boxes[a, 2], boxes[b, 2]) - max(boxes[a, 0], boxes[b, 0])
    height = min(boxes[a, 3], boxes[b, 3]) - max(boxes[a, 1], boxes[b, 1])
    if width <= 0 or height <= 0:
        return False
    area_a = (boxes[a, 2] - boxes[a, 0]) * (boxes[a, 3] - boxes[a, 1])
    area_b = (boxes[b, 2] - boxes[b, 0]) * (boxes[b, 3] - boxes[b, 1])
    shared = width * height
    return bool(shared > min(most_covered * area_b, most_iou * (area_a + area_b - shared)))
