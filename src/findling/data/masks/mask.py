"""The shape of an object within its box, kept as its file gave it until pixels are asked for."""

import base64
import io
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from findling.arrays import Bytes, Doubles, Flags, Ints
from findling.core.masks import MaskPatch, first_centre
from findling.data.reading.diagnostics import MALFORMED, malformed
from findling.media.pictures.orientation import Orientation
from findling.media.pictures.raster import MAX_PIXELS

Corners: TypeAlias = tuple[float, float, float, float]


class LabelTransform(NamedTuple):
    """The map from a label file's coordinates to those of the upright picture of this size."""

    width: int
    height: int
    scale: tuple[float, float] = (1.0, 1.0)
    orientation: Orientation = Orientation()

    def move(self, boxes: Doubles) -> Doubles:
        scaled = boxes * np.array(self.scale * 2)
        return self.orientation.upright_boxes(scaled, self.width, self.height)


@dataclass(frozen=True, eq=False)
class Polygons:
    """One (K, 2) ring of x, y for each separate piece of an object."""

    rings: tuple[Doubles, ...]

    def bounds(self) -> Corners:
        points = np.concatenate(self.rings)
        (x1, y1), (x2, y2) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return x1, y1, x2, y2

    def transformed(self, transform: LabelTransform) -> "Polygons":
        return Polygons(tuple(transform.move(np.tile(ring, 2))[:, :2] for ring in self.rings))

    def pixels(self, width: int, height: int) -> Flags:
        return self.patch(width, height).pasted(width, height)

    def patch(self, width: int, height: int) -> MaskPatch:
        """The pixels whose centres are inside."""
        bounds = self.bounds()
        top, bottom = first_centre(bounds[1::2], height).tolist()
        left, right = first_centre(bounds[::2], width).tolist()
        rows, columns = slice(top, bottom), slice(left, right)
        inside = np.zeros((bottom - top, right - left), np.bool_)
        for ring in self.rings:
            inside |= _filled(ring, rows, columns)
        return MaskPatch(rows, columns, inside)


class Excerpt(NamedTuple):
    """The `pixels` within `bounds` of a mask of that size, whose other pixels are background."""

    pixels: Flags
    bounds: Corners
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Bitmap:
    """A painted mask.

    Attributes:
        decode: gives its pixels, or just those around the object.
        region: the part of the picture that the whole mask covers.
        origin: the label file.
    """

    decode: Callable[[], Flags | Excerpt] = field(repr=False)
    region: Corners
    origin: Path
    orientation: Orientation = field(default_factory=Orientation)

    @staticmethod
    def of(pixels: Flags, left: int, top: int, origin: Path) -> "Bitmap":
        """A mask of pixels that are at hand, which it keeps at a bit each."""
        height, width = pixels.shape
        decode = partial(_unpacked, np.packbits(pixels, axis=1), width)
        return Bitmap(decode, (left, top, left + width, top + height), origin)

    def transformed(self, transform: LabelTransform) -> "Bitmap":
        x1, y1, x2, y2 = transform.move(np.array([self.region], np.float64))[0].tolist()
        return replace(self, region=(x1, y1, x2, y2), orientation=transform.orientation)

    def pixels(self, width: int, height: int) -> Flags:
        return self.patch(width, height).pasted(width, height)

    def patch(self, width: int, height: int) -> MaskPatch:
        try:
            decoded = self.decode()
        except MALFORMED as error:
            raise malformed(self.origin, "a mask", error) from error
        if not isinstance(decoded, Excerpt):
            down, across = decoded.shape
            decoded = Excerpt(decoded, (0, 0, across, down), across, down)
        painted = self.orientation.upright_pixels(decoded.pixels)
        across, down = self.orientation.upright_size(decoded.width, decoded.height)
        [bounds] = self.orientation.upright_boxes(np.array([decoded.bounds], float), across, down)
        x1, y1, x2, y2 = self.region
        rows, from_rows = _nearest(y1, y2, down, height, bounds[1::2])
        columns, from_columns = _nearest(x1, x2, across, width, bounds[::2])
        return MaskPatch(rows, columns, painted[from_rows][:, from_columns])


Mask: TypeAlias = Polygons | Bitmap


def png_pixels(text: str) -> Flags:
    """The mask in a base64 PNG: what is opaque or, if all of it is, what is not black."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"a mask of {image.width} x {image.height} pixels fits no picture")
            pixels = np.asarray(image.convert("RGBA"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("the mask is not a PNG of a picture's size") from error
    opaque = pixels[..., 3] > 0
    return np.asarray(pixels[..., :3].any(axis=2)) if opaque.all() else opaque


def _unpacked(bits: Bytes, width: int) -> Flags:
    return np.unpackbits(bits, axis=1, count=width).view(np.bool_)


def _filled(ring: Doubles, rows: slice, columns: slice) -> Flags:
    """Along each row, every edge that is crossed swaps inside and outside."""
    top, left = rows.start, columns.start
    swaps = np.zeros((rows.stop - top, columns.stop - left + 1), np.bool_)
    for (x1, y1), (x2, y2) in zip(ring.tolist(), np.roll(ring, 1, axis=0).tolist(), strict=True):
        low, high = (math.ceil(y - 0.5) for y in sorted((y1, y2)))
        if len(ys := np.arange(max(low, top), min(high, rows.stop))):
            crossings = x1 + (ys + 0.5 - y1) / (y2 - y1) * (x2 - x1)
            swaps[ys - top, first_centre(crossings - left, columns.stop - left)] ^= True
    return np.logical_xor.accumulate(swaps, axis=1)[:, :-1]


def _nearest(
    start: float, end: float, count: int, length: int, kept: Doubles
) -> tuple[slice, Ints]:
    """The pixels in the `kept` span of `count` cells from `start` to `end`, and their cells."""
    first, last = first_centre(start + kept * (end - start) / max(count, 1), length)
    cells = (np.arange(first, last) + 0.5 - start) * count / (end - start)
    return slice(first, last), (cells - kept[0]).astype(np.intp).clip(0, int(kept[1] - kept[0]) - 1)
