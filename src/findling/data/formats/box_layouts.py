"""What four numbers mean: a corner and a size, two corners, or a centre and a size."""

from typing import Literal, TypeAlias

import numpy as np

from findling.arrays import Doubles, Flags
from findling.core import boxes as geometry
from findling.data.masks.mask import Corners

BoxLayout: TypeAlias = Literal["xywh", "xyxy", "cxcywh", "yxyx"]

MEANINGS: dict[BoxLayout, str] = {
    "xywh": "a corner and a size",
    "xyxy": "two corners",
    "cxcywh": "a centre and a size",
    "yxyx": "two corners with y first",
}


def as_corners(values: list[float], layout: BoxLayout) -> Corners:
    a, b, c, d = values
    if layout == "xywh":
        return a, b, a + c, b + d
    if layout == "cxcywh":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a, b, c, d) if layout == "xyxy" else (b, a, d, c)


def all_as_corners(rows: list[list[float]], layout: BoxLayout) -> Doubles:
    return np.array([as_corners(row, layout) for row in rows], np.float64).reshape(-1, 4)


def fit(rows: list[list[float]], sizes: Doubles, layout: BoxLayout) -> Flags:
    """The boxes that, read so, have an area and lie within a pixel of their (N, 2) pictures."""
    boxes = all_as_corners(rows, layout)
    inside = (boxes[:, :2] >= -1) & (boxes[:, 2:] <= sizes + 1) & (geometry.sizes(boxes) > 0)
    return np.asarray(inside.all(axis=1))


def better_fit(rows: list[list[float]], sizes: Doubles) -> BoxLayout | None:
    """A layout in which every box fits its picture, where many do not as a corner and a size."""
    if np.count_nonzero(~fit(rows, sizes, "xywh")) <= max(2, len(rows) / 5):
        return None
    return next((layout for layout in MEANINGS if fit(rows, sizes, layout).all()), None)
