"""COCO's `segmentation`: polygons, or runs that are listed or packed into text."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from findling.arrays import Flags
from findling.core.masks import MaskPatch
from findling.data.masks import shapes
from findling.data.masks.mask import Bitmap, Corners, Mask, Polygons
from findling.data.masks.rle import Rle, coco_counts, count_runs
from findling.data.parsing.values import numbers


def read(outline: Any, path: Path) -> Mask | None:
    if isinstance(outline, list):
        return _polygons(outline) if any(outline) else None
    height, width = numbers(outline["size"])
    return Bitmap(partial(_pixels, outline), (0, 0, width, height), path)


def _polygons(outline: list[Any]) -> Polygons:
    rings = outline if isinstance(outline[0], list) else [outline]
    return shapes.polygons(map(numbers, filter(None, rings)))


def _columns(outline: dict[str, Any]) -> Rle:
    """COCO's runs go down the columns, so these are of the transposed picture."""
    counts, (height, width) = outline["counts"], map(int, outline["size"])
    counts = coco_counts(counts) if isinstance(counts, str) else counts
    return Rle(np.fromiter(counts, np.int64), height, width)


def _pixels(outline: dict[str, Any]) -> Flags:
    return _columns(outline).pixels().T


def bounds(outline: Any) -> Corners:
    if isinstance(outline, list):
        return _polygons(outline).bounds()
    y1, x1, y2, x2 = _columns(outline).bounds()
    return x1, y1, x2, y2


def fields(mask: Mask, width: int, height: int, as_runs: bool) -> dict[str, Any]:
    """An annotation's `segmentation`, and its `area`, which is that of the mask."""
    if isinstance(mask, Bitmap):
        patch = mask.patch(width, height)
    else:
        patch = MaskPatch(slice(0, height), slice(0, width), mask.pixels(width, height))
    if isinstance(mask, Polygons) and not as_runs:
        outline: object = [ring.round(6).ravel().tolist() for ring in mask.rings]
    else:
        outline = {"size": [height, width], "counts": _counts(patch, width, height)}
    return {"segmentation": outline, "area": int(np.count_nonzero(patch.foreground))}


def _counts(patch: MaskPatch, width: int, height: int) -> list[int]:
    """The columns to either side of the patch are only counted, since a picture may be vast."""
    columns = np.zeros((patch.foreground.shape[1], height), np.bool_)
    columns[:, patch.rows] = patch.foreground.T
    counts = count_runs(columns)
    counts[0] += int(patch.cols.start) * height
    if rest := width * height - sum(counts):
        counts.append(rest + (counts.pop() if len(counts) % 2 else 0))
    return counts
