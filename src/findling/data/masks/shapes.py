"""From the shapes that labelling tools draw to boxes with masks, and back."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags
from findling.core.masks import MaskPatch
from findling.data.masks.mask import Corners, Mask, Polygons
from findling.data.reading.records import Annotation

_ELLIPSE_CORNERS = 48
_SAME_EDGE = 0.05


def polygons(rings: Iterable[Sequence[float]]) -> Polygons:
    """Each ring is x, y, x, y..."""
    arrays = tuple(np.array(ring, np.float64) for ring in rings)
    if not arrays or any(len(ring) % 2 or not len(ring) for ring in arrays):
        raise ValueError("a polygon's points are not pairs of x and y")
    return Polygons(tuple(ring.reshape(-1, 2) for ring in arrays))


def polygon(coordinates: Sequence[float]) -> tuple[Corners, Mask | None]:
    """Two points give a box, but enclose nothing."""
    mask = polygons([coordinates])
    return mask.bounds(), mask if len(coordinates) >= 6 else None


def with_holes(rings: Sequence[Doubles]) -> Doubles:
    """One ring that encloses what an odd number of these do.

    It goes to each further ring and back along the same upright and level lines, which cancel.
    """
    first, *others = rings
    path = [first]
    for ring in others:
        turn = np.array([[ring[0, 0], first[0, 1]]])
        path += [first[:1], turn, ring, ring[:1], turn]
    return np.concatenate(path)


def ellipse(
    x: float, y: float, across: float, down: float, radians: float = 0
) -> tuple[Corners, Mask]:
    """From its centre and its two radii."""
    cos, sin = math.cos(radians), math.sin(radians)
    turns = np.linspace(0, 2 * math.pi, _ELLIPSE_CORNERS, endpoint=False)
    ring = np.column_stack([across * np.cos(turns), down * np.sin(turns)])
    ring = ring @ np.array([[cos, sin], [-sin, cos]]) + [x, y]
    wide, high = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return (x - wide, y - high, x + wide, y + high), Polygons((ring,))


def around_rotated(x: float, y: float, width: float, height: float, radians: float = 0) -> Corners:
    """The box around a rectangle with its centre at x, y."""
    cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - across, y - down, x + across, y + down


def rotated(box: Corners, degrees: float) -> Corners:
    """The box around one that is turned about its centre."""
    x1, y1, x2, y2 = box
    centre = (x1 + x2) / 2, (y1 + y2) / 2
    return around_rotated(*centre, x2 - x1, y2 - y1, math.radians(degrees)) if degrees else box


def rectangle(x: float, y: float, width: float, height: float, degrees: float = 0) -> Corners:
    """From the top left corner, as it was before any turn about the centre."""
    return rotated((x, y, x + width, y + height), degrees)


def dragged(x1: float, y1: float, x2: float, y2: float) -> Corners:
    """From where a drag began and where it ended, which may be any two opposite corners."""
    return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)


def whole_pixels(box: Corners, width: int, height: int, min_side: int) -> tuple[int, int, int, int]:
    """Rounded, and grown within the picture to `min_side` pixels a side."""
    x1 = max(min(round(box[0]), width - min_side), 0)
    y1 = max(min(round(box[1]), height - min_side), 0)
    return x1, y1, max(round(box[2]), x1 + min_side), max(round(box[3]), y1 + min_side)


def join_groups(grouped: Iterable[tuple[Hashable | None, Annotation]]) -> list[Annotation]:
    """Shapes of one class and group are one object: its parts, and perhaps a box around them."""
    groups: dict[Hashable, list[Annotation]] = {}
    for at, (group, ann) in enumerate(grouped):
        groups.setdefault(at if group is None else (group, ann.label), []).append(ann)
    return [ann for anns in groups.values() for ann in _joined(anns)]


def _joined(anns: list[Annotation]) -> list[Annotation]:
    boxed = [ann for ann in anns if ann.mask is None]
    masks = [ann.mask for ann in anns if ann.mask is not None]
    if len(anns) == 1 or len(boxed) > 1:
        return anns
    if len(masks) == 1:
        return [boxed[0]._replace(mask=masks[0])]
    parts = [mask for mask in masks if isinstance(mask, Polygons)]
    if len(parts) < len(masks):
        return anns
    whole = Polygons(tuple(ring for part in parts for ring in part.rings))
    return [(boxed[0] if boxed else anns[0]._replace(box=whole.bounds()))._replace(mask=whole)]


class Cutout(NamedTuple):
    """The pixels of a painted mask, cut down to those around the object."""

    left: int
    top: int
    pixels: Flags

    def bounds(self) -> Corners:
        height, width = self.pixels.shape
        return self.left, self.top, self.left + width, self.top + height


class ToolShapes(NamedTuple):
    """The shapes from which a tool, and `join_groups`, get an object back."""

    box: Corners | None
    rings: Sequence[Doubles] = ()
    cutout: Cutout | None = None

    @staticmethod
    def of(ann: Annotation, width: int, height: int) -> "ToolShapes":
        """There is no box where the mask implies it."""
        if isinstance(ann.mask, Polygons):
            drawn, implied = ToolShapes(None, ann.mask.rings), ann.mask.bounds()
        elif ann.mask and (cutout := _cutout_of(ann.mask.patch(width, height))):
            drawn, implied = ToolShapes(None, cutout=cutout), cutout.bounds()
        else:
            return ToolShapes(ann.box)
        gap = np.abs(np.clip(implied, 0, [width, height] * 2) - ann.box).max()
        return drawn if gap <= _SAME_EDGE else drawn._replace(box=ann.box)

    @property
    def is_group(self) -> bool:
        return (self.box is not None) + len(self.rings) + (self.cutout is not None) > 1

    @property
    def lone_ring(self) -> Doubles | None:
        """The one polygon that says it all, for formats that cannot group shapes."""
        return self.rings[0] if self.rings and not self.is_group else None


def _cutout_of(patch: MaskPatch) -> Cutout | None:
    if (cutout := cut_out(patch.foreground)) is None:
        return None
    left, top = int(patch.cols.start), int(patch.rows.start)
    return Cutout(left + cutout.left, top + cutout.top, cutout.pixels)


def cut_out(pixels: Flags) -> Cutout | None:
    """The painted part of a mask, or None if nothing is painted."""
    rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
    if not len(rows):
        return None
    inside = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return Cutout(int(columns[0]), int(rows[0]), inside)
