"""COCO's `segmentation`: polygons, or runs that are listed or packed into text."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from findling.core.masks import MaskPatch
from findling.data.masks import shapes
from findling.data.masks.mask import Bitmap, Corners, Excerpt, Mask, Polygons
from findling.data.masks.rle import Rle, coco_counts
from findling.data.parsing.values import numbers


def read(outline: Any, path: Path) -> Mask | None:
    if isinstance(outline, list):
        return _polygons(outline) if any(outline) else None
    height, width = numbers(outline["size"])
    return Bitmap(partial(_excerpt, outline), (0, 0, width, height), path)


def _polygons(outline: list[Any]) -> Polygons:
    rings = outline if isinstance(outline[0], list) else [outline]
    return shapes.polygons(map(numbers, filter(None, rings)))


def _columns(outline: dict[str, Any]) -> Rle:
    """COCO's runs go down the columns, so these are of the transposed picture."""
    counts, (height, width) = outline["counts"], map(int, outline["size"])
    counts = coco_counts(counts) if isinstance(counts, str) else counts
    return Rle(np.fromiter(counts, np.int64), height, width)


def _excerpt(outline: dict[str, Any]) -> Excerpt:
    pixels, (y1, x1, y2, x2), height, width = _columns(outline).excerpt()
    return Excerpt(pixels.T, (x1, y1, x2, y2), width, height)


def bounds(outline: Any) -> Corners:
    if isinstance(outline, list):
        return _polygons(outline).bounds()
    y1, x1, y2, x2 = _columns(outline).bounds()
    return x1, y1, x2, y2


def fields(mask: Mask, width: int, height: int, as_runs: bool) -> dict[str, Any]:
    """An annotation's `segmentation`, and its `area`, which is that of the mask."""
    patch = mask.patch(width, height)
    if isinstance(mask, Polygons) and not as_runs:
        outline: object = [ring.round(6).ravel().tolist() for ring in mask.rings]
    else:
        outline = {"size": [height, width], "counts": _counts(patch, width, height)}
    return {"segmentation": outline, "area": int(np.count_nonzero(patch.foreground))}


def _counts(patch: MaskPatch, width: int, height: int) -> list[int]:
    """The pixels around the patch are only counted, since a picture may be vast."""
    cols, rows = np.nonzero(np.diff(patch.foreground.T, prepend=False, append=False))
    places = (cols + patch.cols.start) * height + rows + patch.rows.start
    edges, repeats = np.unique(places, return_counts=True)  # A run may go on in the next column.
    edges = edges[(repeats == 1) & (edges < width * height)]
    return list(np.diff(edges, prepend=0, append=width * height).tolist())
