"""Box geometry.

A box is `x1, y1, x2, y2` in continuous pixels of the upright picture, so the whole picture is
`0, 0, width, height`. Functions take arrays whose last axis is those four; no boxes is (0, 4).
"""

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Reals


def sizes(boxes: Reals) -> Reals:
    """The width and height of each box."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Reals) -> Reals:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def from_centres(centre: Reals, size: Reals) -> Reals:
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def areas(boxes: Reals) -> Reals:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def clip(boxes: Reals, width: float, height: float) -> Reals:
    """The boxes cut to the picture. One that lies wholly outside ends up with no area."""
    return np.clip(boxes, 0, np.array([width, height, width, height], boxes.dtype))


def resized(boxes: Reals, old: ArrayLike, new: ArrayLike) -> Reals:
    """The boxes once their picture has gone from one width and height to another."""
    moved: Reals = boxes * np.tile(np.divide(new, old), 2)
    return moved


def mirrored(boxes: Reals) -> Reals:
    """The boxes reflected about x = 0."""
    return boxes[..., [2, 1, 0, 3]] * np.array([-1, 1, -1, 1], boxes.dtype)


def intersections(first: Reals, second: Reals) -> Reals:
    """(N, M) areas of the intersections of N boxes with M boxes."""
    a, b = first.T[:, :, None], second.T[:, None, :]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    overlap: Reals = width.clip(min=0) * height.clip(min=0)
    return overlap


def iou(first: Reals, second: Reals) -> Reals:
    """(N, M) intersections over unions; 0 where both boxes are empty."""
    overlap = intersections(first, second)
    return _ratio(overlap, areas(first)[:, None] + areas(second) - overlap)


def coverage(first: Reals, second: Reals) -> Reals:
    """(N, M) intersections over the areas of the first boxes (IoA)."""
    return _ratio(intersections(first, second), areas(first)[:, None])


def fractions_inside(boxes: Reals, width: float, height: float) -> Reals:
    """How much of each box lies in the picture."""
    return _ratio(areas(clip(boxes, width, height)), areas(boxes))


def _ratio(part: Reals, whole: Reals) -> Reals:
    ratio: Reals = np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)
    return ratio
